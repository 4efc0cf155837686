//! Members that are away, and what that costs the cluster. What cannot be asked is never called broken.

use super::case::Case;
use super::catalogue::{Finding, Problem, advice, step};
use crate::cluster::MemberView;
use crate::health::State;
use crate::model::Contact;

/// etcd promotes a learner that has 90% of the log; one this close also keeps up under load.
const CAUGHT_UP_ENTRIES: u64 = 1000;

/// With `local_is_explained`, the local member is not reported a second time.
pub fn findings(case: &Case, local_is_explained: bool) -> Vec<Finding> {
    let cluster = case.cluster;
    let is_own = |view: &MemberView| cluster.is_local(view) || view.member.has_any(&case.identity.peer_urls);
    let mut findings = Vec::new();
    let has_quorum = cluster.members.iter().any(|view| view.health.reads_work);
    // A stranger's own list has no quorum, and that is no news while its peers serve.
    let peers_serve = cluster.peers().any(|view| view.health.has_quorum);
    if !(has_quorum || local_is_explained && peers_serve) {
        findings.push(no_quorum(case));
    }
    for view in cluster.members.iter().filter(|view| !(local_is_explained && is_own(view))) {
        findings.extend(about_member(case, view, has_quorum));
    }
    findings
}

/// It runs or may run, and the fault that keeps us from knowing more may be ours.
fn is_unheard(view: &MemberView) -> bool {
    let turns_us_away = matches!(view.sample.client(), Some(Contact::Rejected(_)));
    view.state() == State::Unknown
        && (turns_us_away
            || view.sample.client().is_some_and(|it| !it.is_bound()) && view.sample.member_list.is_some())
}

fn cannot_ask(member_id: Option<u64>, cause: String) -> Finding {
    let cure = "Give the scheme, --cacert, --cert and --key that etcdctl needs here, and check that each member advertises a client URL of its own. Change nothing in the cluster for this.";
    Finding { problem: Problem::CannotAsk, member_id, cause, steps: vec![advice(cure)] }
}

fn no_quorum(case: &Case) -> Finding {
    let cluster = case.cluster;
    let known: Vec<_> =
        if cluster.members.is_empty() { cluster.others.iter().collect() } else { cluster.voters().collect() };
    let unheard: Vec<_> = known
        .iter()
        .filter(|view| is_unheard(view) && !cluster.is_foreign(view))
        .map(|view| view.describe())
        .collect();
    let runs = |view: &&MemberView| {
        matches!(view.state(), State::NoQuorum | State::Serving | State::Unfit | State::Corrupt)
    };
    let (running, missing): (Vec<&MemberView>, Vec<&MemberView>) = known.iter().copied().partition(runs);
    let missing: Vec<_> = missing
        .iter()
        .map(|view| format!("{} at {}", view.describe(), view.member.peer_urls.join(",")))
        .collect();
    if cluster.members.is_empty() {
        let local = format!("this member ({})", cluster.local.health.reason.brief());
        let tried = [vec![local], missing].concat().join("; ");
        let shows_life = |view: &MemberView| view.sample.ports.values().any(Contact::shows_life);
        if known.iter().copied().chain([&cluster.local]).any(shows_life) {
            return cannot_ask(None, format!("etcd runs, and no member can be asked: {tried}."));
        }
        let cure = "Check these addresses first, and give --etcd-config or --endpoint if they are wrong. If they are right, see whether etcd runs there.";
        let cause = format!("No member answers: {tried}.");
        return Finding {
            problem: Problem::NothingAnswers,
            member_id: None,
            cause,
            steps: vec![advice(cure)],
        };
    }
    // A member that says it has no leader is proof, whoever else cannot be asked.
    let lacks_leader = |view: &&MemberView| view.health.role.is_some_and(|role| !role.has_leader);
    let is_away = |view: &&&MemberView| {
        matches!(view.state(), State::Down | State::Loading | State::Stalled) || lacks_leader(view)
    };
    let may_have_quorum = known.len() - known.iter().filter(is_away).count() >= cluster.quorum();
    let is_out_of_reach = |view: &&MemberView| {
        view.state() == State::Unknown && !view.sample.client().is_some_and(Contact::is_bound)
    };
    if may_have_quorum && (!unheard.is_empty() || running.is_empty() && known.iter().any(is_out_of_reach)) {
        return cannot_ask(
            None,
            format!(
                "Whether there is quorum is not known, since these cannot be asked: {}.",
                missing.join("; ")
            ),
        );
    }
    let (cause, cure) = match cluster.quorum().saturating_sub(running.len()) {
        0 => (
            "Enough voters run, and they have no working leader.".into(),
            "Check that the members reach each other's peer URLs, and their disks.",
        ),
        needed => (
            format!(
                "Waiting for quorum: {} of {} voters run, and {needed} more must. Missing: {}.",
                running.len(),
                known.len(),
                missing.join("; ")
            ),
            "Start the members that are down, or mend their names and network. Restarting the running ones does not help.",
        ),
    };
    Finding { problem: Problem::NoQuorum, member_id: None, cause, steps: vec![advice(cure)] }
}

fn about_member(case: &Case, view: &MemberView, has_quorum: bool) -> Option<Finding> {
    let (cluster, member) = (case.cluster, &view.member);
    let (id, label) = (format!("{:x}", member.id), member.label());
    let margin = match cluster.failures_tolerated() {
        Some(spare) => format!("the cluster can take {spare} more failures"),
        None if has_quorum => "the cluster may have no member to spare".into(),
        None => "the cluster has no quorum".into(),
    };
    let state = view.state();
    if member.name.is_empty() && view.sample.member_list.is_none() {
        let effect = if member.is_learner {
            "As a learner it does not count toward quorum.".into()
        } else {
            format!(
                "It counts as a voter, so quorum is {} of {} and {margin}.",
                cluster.quorum(),
                cluster.voters().count()
            )
        };
        let cause =
            format!("Member {id} at {} was added and never started. {effect}", member.peer_urls.join(","));
        let remove = step(
            "Start it with the state `existing`, or if it is not wanted:",
            case.etcdctl(Some(member.id), &["member", "remove", &id]),
        );
        let steps = vec![if has_quorum {
            remove
        } else {
            advice("Start it with the state `existing`: without quorum it cannot be removed.")
        }];
        return Some(Finding { problem: Problem::NeverStarted, member_id: Some(member.id), cause, steps });
    }
    match state {
        _ if !has_quorum => None,
        State::Serving | State::Corrupt => None,
        _ if is_unheard(view) && !cluster.is_foreign(view) => {
            Some(cannot_ask(Some(member.id), format!("{} cannot be asked.", view.describe())))
        }
        State::Learner
            if view.health.role.is_some_and(|role| role.has_leader)
                && view.lag.is_some_and(|lag| lag <= CAUGHT_UP_ENTRIES) =>
        {
            Some(Finding {
                problem: Problem::LearnerCaughtUp,
                member_id: Some(member.id),
                cause: format!(
                    "{label} is a learner that has caught up, and adds no fault tolerance until it is promoted."
                ),
                steps: vec![step("Promote it:", case.etcdctl(None, &["member", "promote", &id]))],
            })
        }
        _ => {
            let mut steps = vec![advice(match state {
                State::Down => format!("Start etcd on {label}. If it exits, read its log."),
                _ => format!(
                    "Read the log of {label}, and ask its sidecar's /livez whether a restart would help."
                ),
            })];
            if !member.has_any(&case.identity.peer_urls) {
                steps.push(advice(format!("Run this command on {label}, with its configuration.")));
            }
            let cause = format!("{} is not serving, and {margin}.", view.describe());
            Some(Finding { problem: Problem::MemberNotServing, member_id: Some(member.id), cause, steps })
        }
    }
}
