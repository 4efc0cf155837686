//! What can be wrong with a cluster whose members all belong to it.

use super::case::Case;
use super::catalogue::{Finding, Problem, advice, step};
use crate::cluster::MemberView;
use crate::health::State;
use crate::model::{AlarmKind, Contact};

/// etcd promotes a learner that has 90% of the log; one this close also keeps up under load.
const CAUGHT_UP_ENTRIES: u64 = 1000;

/// With `local_is_explained`, the local member is not reported a second time.
pub fn findings(case: &Case, local_is_explained: bool) -> Vec<Finding> {
    let cluster = case.cluster;
    let is_own = |view: &MemberView| cluster.is_local(view) || view.member.has_any(&case.identity.peer_urls);
    let mut findings = Vec::new();
    let has_quorum = cluster.members.iter().any(|view| view.health.reads_work);
    if let Some(split) = case.split.as_ref().filter(|_| !local_is_explained) {
        let steps = vec![advice(
            "Decide which side has the data that you want. Stop the other side's members, empty them, and add them to it.",
        )];
        findings.push(Finding {
            problem: Problem::SplitBrain,
            member_id: None,
            cause: split.to_string(),
            steps,
        });
    }
    // A stranger's own list has no quorum, and that is no news while its peers serve.
    let peers_serve = cluster.peers().any(|view| view.health.has_quorum);
    if !(has_quorum || local_is_explained && peers_serve) {
        findings.push(no_quorum(case));
    }
    for view in cluster.members.iter().filter(|view| !(local_is_explained && is_own(view))) {
        findings.extend(about_member(case, view, has_quorum));
    }

    findings.extend(
        cluster
            .alarms
            .iter()
            .filter(|alarm| alarm.kind == AlarmKind::Corrupt)
            .map(|alarm| corrupt(case, alarm.member_id)),
    );
    if cluster.alarms.iter().any(|alarm| alarm.kind == AlarmKind::NoSpace) {
        findings.push(no_space(case));
    }
    findings.extend(case.expiring.iter().map(|warning| Finding {
        problem: Problem::CertificateExpiring, member_id: cluster.local_id,
        cause: warning.to_string(),
        steps: vec![
            step("Issue a new one and write it over the old. Under kubeadm, for all but the CA:", "for name in server healthcheck-client; do kubeadm certs renew etcd-$name; done".into()),
            advice("etcd and the sidecar pick up new certificates by themselves; for a new CA, restart one member at a time."),
        ],
    }));
    findings
}

fn no_quorum(case: &Case) -> Finding {
    let cluster = case.cluster;
    let known: Vec<_> =
        if cluster.members.is_empty() { cluster.others.iter().collect() } else { cluster.voters().collect() };
    let turns_us_away = |view: &&&MemberView| {
        matches!(view.sample.client(), Some(Contact::Rejected(_))) && !cluster.is_foreign(view)
    };
    let unheard: Vec<_> = known.iter().filter(turns_us_away).map(|view| view.describe()).collect();
    let runs = |view: &&MemberView| matches!(view.state(), State::NoQuorum | State::Serving | State::Corrupt);
    let (running, missing): (Vec<&MemberView>, Vec<&MemberView>) = known.iter().copied().partition(runs);
    let missing: Vec<_> = missing
        .iter()
        .map(|view| format!("{} at {}", view.describe(), view.member.peer_urls.join(",")))
        .collect();
    if cluster.members.is_empty() {
        let local = format!("this member ({})", cluster.local.health.reason.brief());
        let cause = format!("No member answers: {}.", [vec![local], missing].concat().join("; "));
        return Finding {
            problem: Problem::NothingAnswers,
            member_id: None,
            cause,
            steps: vec![advice("Start the members, or correct the addresses and certificates.")],
        };
    }
    if !unheard.is_empty() && running.len() + unheard.len() >= cluster.quorum() {
        return Finding {
            problem: Problem::CannotAsk,
            member_id: None,
            cause: format!(
                "Whether there is quorum is not known, since these turn us away: {}.",
                unheard.join("; ")
            ),
            steps: vec![advice("Give the scheme, --cacert, --cert and --key that etcdctl needs here.")],
        };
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
            "Start the missing members, or mend their names and network. Restarting the running ones does not help.",
        ),
    };
    Finding { problem: Problem::NoQuorum, member_id: None, cause, steps: vec![advice(cure)] }
}

fn about_member(case: &Case, view: &MemberView, has_quorum: bool) -> Option<Finding> {
    let (cluster, member) = (case.cluster, &view.member);
    let (id, label) = (format!("{:x}", member.id), member.label());
    let margin = match cluster.failures_tolerated() {
        Some(spare) => format!("the cluster can take {spare} more failures"),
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
        State::Learner if view.lag.is_some_and(|lag| lag <= CAUGHT_UP_ENTRIES) => Some(Finding {
            problem: Problem::LearnerCaughtUp,
            member_id: Some(member.id),
            cause: format!(
                "{label} is a learner that has caught up, and adds no fault tolerance until it is promoted."
            ),
            steps: vec![step("Promote it:", case.etcdctl(None, &["member", "promote", &id]))],
        }),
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

fn no_space(case: &Case) -> Finding {
    let members = &case.cluster.members;
    let revision = members.iter().filter_map(|view| Some(view.sample.status()?.revision)).max();
    let mut steps = vec![match revision {
        Some(revision) => step(
            "Discard the history before now:",
            case.etcdctl(None, &["compact", "--physical", &revision.to_string()]),
        ),
        None => advice(
            "Run this again as etcd's root user, whom these steps need, for the command that compacts.",
        ),
    }];
    steps.extend(members.iter().filter(|view| !view.member.is_learner).filter_map(|view| {
        let command = case.etcdctl_at(view.sample.client_url.as_ref()?, &["defrag", "--command-timeout=30m"]);
        Some(step(format!("Defragment {}, which blocks it meanwhile:", view.member.label()), command))
    }));
    steps.push(if case.cluster.alarms.iter().any(|alarm| alarm.kind == AlarmKind::Corrupt) {
        advice("Cure the corrupt member before you disarm: `etcdctl alarm disarm` clears every alarm.")
    } else {
        step("Clear the alarm:", case.etcdctl(None, &["alarm", "disarm"]))
    });
    steps.push(advice(
        "If it returns, the live data is too large: delete keys, or raise --quota-backend-bytes.",
    ));
    Finding {
        problem: Problem::NoSpace,
        member_id: None,
        cause: "The NOSPACE alarm is active, so the cluster refuses writes.".into(),
        steps,
    }
}

/// etcd's periodic check blames whoever differs from the leader, and the leader may be the corrupt one.
fn corrupt(case: &Case, id: Option<u64>) -> Finding {
    let cluster = case.cluster;
    let named = cluster.members.iter().map(|view| &view.member).find(|member| Some(member.id) == id);
    let others = cluster.voters().filter(|view| Some(view.member.id) != id && view.health.reads_work).count();
    let revision = cluster.members.iter().filter_map(|view| Some(view.sample.status()?.revision)).min();
    let at = format!("--rev={}", revision.unwrap_or(0));
    let mut steps = vec![step(
        "Compare the members' hashes:",
        case.etcdctl(id, &["endpoint", "hashkv", "--cluster", &at]),
    )];
    match named {
        Some(member) if others >= cluster.quorum() => {
            let (label, urls) = (member.label(), format!("--peer-urls={}", member.peer_urls.join(",")));
            steps.extend([
                advice(format!(
                    "Go on only if {label} is the odd one out; if another is, do the same for that one."
                )),
                advice(format!("Stop etcd on {label}, and move its data folder aside.")),
                step("Remove it:", case.etcdctl(id, &["member", "remove", &format!("{:x}", member.id)])),
                step("Add it again:", case.etcdctl(id, &["member", "add", &label, &urls])),
                advice("Start it with the settings which that prints."),
            ]);
        }
        _ => steps.push(advice(
            "Replace the odd one out once a quorum of the others serves. Failing that, restore a snapshot.",
        )),
    }
    steps.push(step("Clear the alarm:", case.etcdctl(id, &["alarm", "disarm"])));
    let cause = format!(
        "A CORRUPT alarm is active, and names {}.",
        named.map_or("no current member".into(), |member| member.label())
    );
    Finding { problem: Problem::Corrupt, member_id: named.map(|member| member.id), cause, steps }
}
