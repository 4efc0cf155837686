//! What the evidence says at one moment: the rows of the state table, without the clocks.

use super::evidence::View;
use super::{AlarmKind, Contact, Port, Read, State, TIMED_OUT};

/// Which timeout a finding runs toward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Limit {
    #[default]
    None,
    Busy,
    /// The busy timeout, for work that only CPU use shows. It may be a blip in a stall.
    Cpu,
    Stall,
}

#[derive(Debug)]
pub struct Finding {
    pub state: State,
    pub limit: Limit,
    pub reason: String,
}

fn finding(state: State, reason: impl Into<String>) -> Finding {
    let limit = match state {
        State::Stalled => Limit::Stall,
        State::Loading | State::Busy => Limit::Busy,
        _ => Limit::None,
    };
    Finding { state, limit, reason: reason.into() }
}

const NO_LEADER: &str = "no leader: an election or lost quorum; bring back the other members or the network";
const FIRST_QUORUM: &str =
    "started, and waiting for quorum before it opens its client port; start the other members";
const NOT_FED: &str = "has a leader but is not fed by it; look at the leader and at the network to it";
pub const LEARNER: &str = "a learner, not a voter yet; run `etcdctl member promote` once it has caught up";

/// Whether reads work, and if not, why. Alarms and learners are laid over this by [`standing`].
pub fn reads(view: View) -> Finding {
    if view.ports().all(|(port, _)| view.contact(port) == Some(&Contact::Refused)) {
        let tried: Vec<_> = view.ports().map(|(_, address)| address).collect();
        let reason =
            format!("nothing listens on {}; start etcd, or correct these addresses", tried.join(", "));
        return finding(State::Down, reason);
    }
    if view.contact(Port::Client) == Some(&Contact::Refused) {
        return unknown(view);
    }
    if is_frozen(view) {
        return declared_work(view).unwrap_or_else(|| {
            finding(State::Stalled, "its ports are bound and none answers: the process is frozen")
        });
    }
    match (view.evidence.started, view.evidence.served) {
        (false, _) => before_start(view),
        (true, false) => before_first_quorum(view),
        (true, true) => once_serving(view),
    }
}

/// The rows of the table that outrank `no_quorum`, `serving` and `unknown`.
pub fn standing(view: View, reads: &Finding) -> Option<Finding> {
    if reads.limit != Limit::None || reads.state == State::Down || !view.evidence.started {
        return None;
    }
    let corrupt = view.role().and(corruption(view)).map(|reason| finding(State::Corrupt, reason));
    corrupt.or_else(|| view.is_learner().then(|| finding(State::Learner, LEARNER)))
}

pub fn corruption(view: View) -> Option<String> {
    let alarm = view.evidence.alarms.as_ref()?.iter().find(|alarm| alarm.kind == AlarmKind::Corrupt)?;
    let member = alarm.member_id.map_or("a member".into(), |id| format!("member {id:x}"));
    Some(format!(
        "CORRUPT alarm on {member}; replace its data and run `etcdctl alarm disarm`, or probe with ?exclude=CORRUPT"
    ))
}

/// Until first quorum a sound etcd's client port is silent too, so then another port must be.
fn is_frozen(view: View) -> bool {
    view.evidence.froze
        || view.evidence.served && view.contact(Port::Client) == Some(&Contact::Silent) && !shows_life(view)
}

/// A loading etcd has not bound its metrics listener, and has never answered on its peer port.
///
/// Clients that redial a frozen one fill its listen queues, which then look like a firewall. A port
/// that still connects, or did when the silence began, rules the firewall out.
pub fn two_ports_froze(view: View) -> bool {
    let silent = |port| view.contact(port) == Some(&Contact::Silent);
    let is_full = |port| view.evidence.froze && view.contact(port) == Some(&Contact::TimedOut);
    let froze = |port| silent(port) || is_full(port);
    matches!(view.contact(Port::Client), Some(Contact::Silent | Contact::TimedOut))
        && !shows_life(view)
        && (froze(Port::Metrics) || view.evidence.started && froze(Port::Peer))
}

fn shows_life(view: View) -> bool {
    view.ports().any(|(port, _)| view.contact(port).is_some_and(Contact::shows_life))
}

fn before_start(view: View) -> Finding {
    let waiting = matches!(view.contact(Port::Client), Some(Contact::Bound | Contact::Silent));
    let not_started = match view.policy.metrics_address {
        Some(_) => view.contact(Port::Metrics) == Some(&Contact::Refused),
        None => matches!(view.contact(Port::Peer), Some(Contact::Silent | Contact::Greeted)),
    };
    if waiting && not_started {
        return finding(
            State::Loading,
            "loading its data: the client port is bound, and raft has not started",
        );
    }
    unknown(view)
}

fn before_first_quorum(view: View) -> Finding {
    let silent = view.contact(Port::Client) == Some(&Contact::Silent);
    let answers = |port| view.contact(port) == Some(&Contact::Answered);
    match view.role() {
        Some(role) if !role.has_leader => finding(State::NoQuorum, FIRST_QUORUM),
        Some(_) if silent => declared_work(view).or_else(|| catching_up(view)).unwrap_or_else(|| {
            // Never a stall: this process is new, so another restart would end the same way.
            match holds_itself_up(view) {
                Some(symptom) => finding(State::Busy, format!("joining the cluster: {symptom}")),
                None => finding(State::NoQuorum, NOT_FED),
            }
        }),
        None if silent && (answers(Port::Peer) || answers(Port::Metrics)) => {
            finding(State::NoQuorum, FIRST_QUORUM)
        }
        _ => unknown(view),
    }
}

fn once_serving(view: View) -> Finding {
    if view.serializable() == Some(Read::Hang) {
        return own_fault(view, "serializable reads hang");
    }
    // Before 3.4.29 the one check open to a rejected client passes right through a defrag.
    if let (Some(Contact::Rejected(_)), Some(busy)) = (view.contact(Port::Client), declared_work(view))
        && view.role().is_some()
    {
        return busy;
    }
    let Some(role) = view.role() else { return unknown(view) };
    if !role.has_leader {
        return finding(State::NoQuorum, NO_LEADER);
    }
    match (view.serializable(), view.linearizable()) {
        (_, Some(Read::Hang)) => without_linearizable_reads(view),
        (Some(Read::Ok), Some(Read::Ok | Read::Learner)) if view.evidence.alarms.is_some() => {
            finding(State::Serving, "serializable and linearizable reads work")
        }
        _ => unknown(view),
    }
}

fn without_linearizable_reads(view: View) -> Finding {
    if view.is_learner() {
        return finding(State::NoQuorum, NOT_FED);
    }
    if view.just_now(view.evidence.election_at) {
        return finding(
            State::NoQuorum,
            "the leader has just changed, and linearizable reads do not work yet",
        );
    }
    if let Some(symptom) = holds_itself_up(view) {
        return own_fault(view, &format!("linearizable reads hang: {symptom}"));
    }
    declared_work(view).or_else(|| catching_up(view)).unwrap_or_else(|| match &view.evidence.scrape_error {
        Some(why) => {
            finding(State::NoQuorum, format!("{NOT_FED} (a stuck WAL looks the same without {why})"))
        }
        None => finding(State::NoQuorum, NOT_FED),
    })
}

/// The signs that the member, not its leader or the network, is what a linearizable read waits for.
fn holds_itself_up(view: View) -> Option<&'static str> {
    if view.evidence.facts.apply_lag().is_some_and(|lag| lag > 0) {
        Some("committed entries are not being applied")
    } else if view.evidence.activity.raft_is_quiet(view.now, view.policy) {
        Some("its raft loop has stopped sending")
    } else {
        None
    }
}

fn own_fault(view: View, symptom: &str) -> Finding {
    if let Some(busy) = declared_work(view).or_else(|| catching_up(view)) {
        return busy;
    }
    let activity = &view.evidence.activity;
    let is_current = activity.last().is_some_and(|(at, _)| view.now - at <= view.policy.freshness());
    // Only a scrape made during the trouble can rule out a defrag.
    let ruled_out = activity.last().is_some_and(|(at, scrape)| {
        scrape.defragmenting.is_some() && view.evidence.hanging_since.map_or(is_current, |since| at > since)
    });
    match activity.is_computing(view.policy).filter(|computing| ruled_out && (is_current || !computing)) {
        Some(true) => Finding {
            limit: Limit::Cpu,
            ..finding(State::Busy, format!("burning CPU, as on an expensive request; {symptom}"))
        },
        Some(false) => finding(
            State::Stalled,
            format!("{symptom}, and nothing explains it; look at its disk and its log output"),
        ),
        None => {
            let lacking = view.evidence.scrape_error.as_deref().unwrap_or("more of etcd's metrics");
            let reason = format!("{symptom}; cannot tell a defrag from a stall without {lacking}");
            // Whichever it is, it has lasted too long by the busy timeout.
            Finding { limit: Limit::Busy, ..finding(State::Unknown, reason) }
        }
    }
}

/// Work that etcd's own gauges report.
fn declared_work(view: View) -> Option<Finding> {
    let (_, scrape) = view.evidence.activity.last()?;
    scrape.work().map(|reason| finding(State::Busy, reason))
}

fn catching_up(view: View) -> Option<Finding> {
    view.just_now(view.evidence.progress_at)
        .then(|| finding(State::Busy, "behind, but still applying entries"))
}

/// Says what is missing.
fn unknown(view: View) -> Finding {
    let address = &view.policy.client_address;
    let reason = match view.contact(Port::Client) {
        None if view.evidence.follows_another_run && view.evidence.last_contact(Port::Client).is_none() => {
            "no fresh evidence: etcd may have just stopped or restarted".into()
        }
        None => "no fresh evidence: the sidecar has just started, or was paused or starved".into(),
        Some(Contact::Unreachable(why)) => format!("cannot reach {address}: {why}"),
        Some(Contact::TimedOut) => format!("cannot reach {address}: {TIMED_OUT}"),
        Some(Contact::Refused) => {
            format!(
                "nothing listens on {address}, but other ports may: etcd is stopping, or --endpoint is wrong"
            )
        }
        Some(Contact::Rejected(why)) => format!("cannot talk to {address}: {why}"),
        Some(Contact::Silent) => format!(
            "{address} is bound and silent; a working --metrics-url or --peer-url would tell a load from a wait for quorum"
        ),
        Some(_) => format!("waiting for the results of reads from {address}"),
    };
    finding(State::Unknown, reason)
}
