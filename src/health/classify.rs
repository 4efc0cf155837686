//! The one classifier: what the evidence says at one moment, without the clocks.

use super::own_fault::{self, declared_work, slow_or_stuck, visible_work};
use super::reason::{Limit, Reason, State, Symptom};
use super::replies::Read;
use super::view::View;
use super::work::Work;
use crate::model::{AlarmKind, Contact, HttpError, Port, Process};

/// Whether reads work, and if not, why. [`complete`] completes it.
pub fn reads(view: View) -> Reason {
    let ports = || view.policy.ports();
    if ports().next().is_some() && ports().all(|port| view.is(port, Contact::Refused)) {
        return nothing_listens(view);
    }
    if view.is(Port::Client, Contact::Refused) {
        return unknown(view);
    }
    if is_frozen(view) {
        // A starved or thrashing etcd is silent too.
        return match view.process() {
            Some(_) => slow_or_stuck(view, Symptom::Silent),
            None => declared_work(view).unwrap_or(Reason::Stuck(Symptom::Silent)),
        };
    }
    // A firewall, or a full queue. What hangs on the connection that we held says nothing about etcd.
    if view.is(Port::Client, Contact::TimedOut) && !view.shows_life() {
        return unknown(view);
    }
    if only_refuses_connections(view) {
        return Reason::TakesNoConnection;
    }
    match (view.evidence.started, view.evidence.served) {
        (false, _) => before_start(view),
        (true, false) => before_first_quorum(view),
        (true, true) => once_serving(view),
    }
}

/// A CORRUPT alarm and being a learner outrank `no_quorum`, `serving` and `unknown`, and `unfit` outranks `serving`.
pub fn complete(view: View, reads: Reason) -> Reason {
    if reads.limit() != Limit::None || reads.state() == State::Down || !view.evidence.started {
        return reads;
    }
    let other_cluster = view.evidence.is_in_other_cluster.then_some(Reason::OtherCluster);
    let unfit = other_cluster.or(new_connections(view)).filter(|_| reads.state() == State::Serving);
    view.role()
        .and(corruption(view))
        .or(view.is_learner().then_some(Reason::Learner))
        .or(unfit)
        .unwrap_or(reads)
}

/// What keeps new clients out. One connection that fails may be bad luck.
pub fn new_connections(view: View) -> Option<Reason> {
    let certificate = view.evidence.server_certificate.map(Reason::ServerCertificate);
    certificate.or((view.evidence.failed_connections >= 2).then_some(Reason::TakesNoConnection))
}

fn nothing_listens(view: View) -> Reason {
    let addresses =
        view.policy.ports().filter_map(|port| view.policy.address(port)).map(Into::into).collect();
    match &view.evidence.process {
        Some(Process::NotListening(id)) => {
            Reason::NotListening { pid: id.pid, addresses, was_bound: view.evidence.was_bound }
        }
        // The search is under way, or was made while the ports were open.
        None | Some(Process::Found(_)) if !view.evidence.is_single_sample => Reason::Disconnected,
        _ => Reason::NothingListens(addresses),
    }
}

/// Even a stuck backend completes a handshake. So reads that wait for one say nothing about the backend.
fn only_refuses_connections(view: View) -> bool {
    let evidence = view.evidence;
    let scrape = view.scrape();
    let has_served = evidence.served || scrape.is_some_and(|it| it.has_leader && it.is_at_connection_limit());
    let is_also_stuck = view.has_held_thread()
        || scrape.is_some() && own_fault::is_behind_its_log(view) && !view.just_now(evidence.progress_at)
        || view.policy.metrics_address.is_some() && evidence.scrape_error == Some(HttpError::Silent);
    is_silent_or_full(view)
        && seems_alive(view)
        && has_served
        && !is_also_stuck
        && declared_work(view).is_none()
}

pub fn corruption(view: View) -> Option<Reason> {
    let alarm = view.evidence.alarms.iter().flatten().find(|alarm| alarm.kind == AlarmKind::Corrupt);
    alarm.map(|alarm| Reason::Corrupt(alarm.member_id)).or(view.evidence.diverged.map(Reason::Diverged))
}

/// Until first quorum a sound etcd's client port is silent too, so then another port must be.
fn is_frozen(view: View) -> bool {
    view.evidence.froze
        || two_ports_froze(view)
        || view.evidence.served && view.is(Port::Client, Contact::Silent) && !seems_alive(view)
}

/// With no other port to ask, a silent client port may only be at its limit of connections.
fn seems_alive(view: View) -> bool {
    let was_at_limit =
        view.evidence.activity.last().is_some_and(|(_, scrape)| scrape.is_at_connection_limit());
    view.shows_life()
        || view.evidence.threads.has_run_lately(view.now, view.policy.timeout)
        || was_at_limit && view.process().is_none()
}

/// A loading etcd has not bound its metrics listener, and has never answered on its peer port.
///
/// Clients that redial a frozen one fill its listen queues, which then look like a firewall. A port
/// that still connects, or did when the silence began, rules the firewall out.
pub fn two_ports_froze(view: View) -> bool {
    let froze =
        |port| view.is(port, Contact::Silent) || view.evidence.froze && view.is(port, Contact::TimedOut);
    is_silent_or_full(view)
        && !view.shows_life()
        && (froze(Port::Metrics) || view.evidence.started && froze(Port::Peer))
}

fn is_silent_or_full(view: View) -> bool {
    view.is(Port::Client, Contact::Silent) || view.is(Port::Client, Contact::TimedOut)
}

/// A member publishes its client URLs at first quorum, so one without any has none that answers.
fn client_is_silent(view: View) -> bool {
    view.is(Port::Client, Contact::Silent) || view.policy.client_address.is_none()
}

fn before_start(view: View) -> Reason {
    let metrics_unbound = view.is(Port::Metrics, Contact::Refused);
    // A sidecar takes this for a load, since its `stalled` starts a clock. A single sample starts none.
    if view.evidence.is_single_sample
        && is_silent_or_full(view)
        && view.is(Port::Peer, Contact::Silent)
        && !metrics_unbound
    {
        return view
            .work()
            .filter(|work| *work != Work::None)
            .map_or(Reason::FrozenOrLoading, |_| Reason::Loading);
    }
    let not_started = match view.policy.metrics_address {
        Some(_) => metrics_unbound,
        None => view.is(Port::Peer, Contact::Silent) || view.is(Port::Peer, Contact::HandshakeOnly),
    };
    let is_waiting = view.is(Port::Client, Contact::Bound) || view.is(Port::Client, Contact::Silent);
    if is_waiting && not_started { Reason::Loading } else { unknown(view) }
}

fn before_first_quorum(view: View) -> Reason {
    let answers = view.is(Port::Peer, Contact::Answered) || view.is(Port::Metrics, Contact::Answered);
    match view.role() {
        Some(role) if !role.has_leader => Reason::FirstQuorum,
        // Never a stall: this process is new, so another restart would end the same way.
        Some(_) if client_is_silent(view) => visible_work(view)
            .or(own_fault::symptom(view).map(Reason::Joining))
            .unwrap_or(Reason::NoEntries(None)),
        None if client_is_silent(view) && answers => Reason::FirstQuorum,
        _ => unknown(view),
    }
}

fn once_serving(view: View) -> Reason {
    if view.serializable() == Some(Read::Hang) {
        return slow_or_stuck(view, Symptom::BackendHangs);
    }
    let Some(role) = view.role() else { return unknown(view) };
    // Before 3.4.29 the one check open to a rejected client passes right through a defrag.
    let reads_may_miss_it = matches!(view.contact(Port::Client), Some(Contact::Rejected(_)));
    if let Some(work) = declared_work(view).filter(|_| reads_may_miss_it || view.evidence.is_single_sample) {
        return work;
    }
    if !role.has_leader {
        return own_fault::without_a_leader(view)
            .map_or(Reason::NoLeader, |symptom| slow_or_stuck(view, symptom));
    }
    match (view.serializable(), view.linearizable()) {
        (_, Some(Read::Hang)) => without_linearizable_reads(view),
        (Some(Read::Ok), Some(_)) if view.evidence.alarms.is_some() => Reason::ReadsWork,
        _ => unknown(view),
    }
}

fn without_linearizable_reads(view: View) -> Reason {
    if view.is_learner() {
        return Reason::NoEntries(None);
    }
    if view.just_now(view.evidence.election_at) {
        return Reason::LeaderChanged;
    }
    if reads_are_only_slow(view) {
        return Reason::SlowReads;
    }
    match own_fault::symptom(view) {
        Some(symptom) => slow_or_stuck(view, symptom),
        None => visible_work(view).unwrap_or_else(|| Reason::NoEntries(view.scrape_error())),
    }
}

/// By default for 7 s, which is as long as etcd's own `/readyz` waits for a read.
fn reads_are_only_slow(view: View) -> bool {
    let patience = view.policy.timeout * 2 + view.policy.interval;
    view.evidence.reads_worked_at.is_some_and(|at| view.now - at <= patience)
        && view.serializable() == Some(Read::Ok)
        && view.evidence.alarms.is_some()
        && view.just_now(view.evidence.progress_at)
        && declared_work(view).is_none()
}

fn unknown(view: View) -> Reason {
    let about =
        |port| Some(Reason::ClientPort(view.policy.address(port)?.into(), view.contact(port)?.clone()));
    let is_new_run = view.evidence.follows_another_run && view.evidence.last_contact(Port::Client).is_none();
    match view.policy.client_address {
        Some(_) => about(Port::Client),
        None => about(Port::Peer),
    }
    .unwrap_or(if is_new_run { Reason::Disconnected } else { Reason::NoEvidence })
}
