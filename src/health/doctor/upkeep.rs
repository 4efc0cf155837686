//! What can be wrong with a cluster whose members all belong to it.

use super::{Case, Finding, advice, step};
use crate::health::cluster::Seen;
use crate::health::{AlarmKind, Contact, State};

/// etcd promotes a learner that has 90% of the log; one this close also keeps up under load.
const CAUGHT_UP_ENTRIES: u64 = 1000;

/// With `local_is_explained`, the local member is not reported a second time.
pub fn findings(case: &Case, local_is_explained: bool) -> Vec<Finding> {
    let survey = case.survey;
    let is_own = |seen: &Seen| survey.is_local(seen) || seen.member.has_any(&case.identity.peer_urls);
    let mut findings = Vec::new();
    let has_quorum = survey.members.iter().any(|seen| seen.look.reads_work());
    if let Some(cause) = survey.split_brain().filter(|_| !local_is_explained) {
        let steps = vec![advice(
            "Decide which side has the data that you want. Stop the other side's members, empty them, and add them to it.",
        )];
        findings.push(Finding { problem: "split_brain", cause, steps });
    }
    // A stranger's own list has no quorum, and that is no news while its peers serve.
    let peers_serve = survey.peers().any(|seen| seen.look.has_quorum());
    if !(has_quorum || local_is_explained && peers_serve) {
        findings.push(no_quorum(case));
    }
    for seen in survey.members.iter().filter(|seen| !(local_is_explained && is_own(seen))) {
        findings.extend(about_member(case, seen, has_quorum));
    }

    findings.extend(
        survey
            .alarms()
            .iter()
            .filter(|alarm| alarm.kind == AlarmKind::Corrupt)
            .map(|alarm| corrupt(case, alarm.member_id)),
    );
    if survey.alarms().iter().any(|alarm| alarm.kind == AlarmKind::NoSpace) {
        findings.push(no_space(case));
    }
    findings.extend(case.expiring.iter().map(|warning| Finding {
        problem: "certificate_expiring",
        cause: warning.clone(),
        steps: vec![
            step("Issue a new one and write it over the old. Under kubeadm, for all but the CA:", "for name in server healthcheck-client; do kubeadm certs renew etcd-$name; done".into()),
            advice("etcd and the sidecar pick up new certificates by themselves; for a new CA, restart one member at a time."),
        ],
    }));
    findings
}

fn no_quorum(case: &Case) -> Finding {
    let survey = case.survey;
    let known: Vec<_> =
        if survey.members.is_empty() { survey.others.iter().collect() } else { survey.voters().collect() };
    let turns_us_away =
        |seen: &&&Seen| matches!(seen.look.client, Some(Contact::Rejected(_))) && !survey.is_foreign(seen);
    let unheard: Vec<_> = known.iter().filter(turns_us_away).map(|seen| seen.describe()).collect();
    let runs = |seen: &&Seen| matches!(seen.standing().0, State::NoQuorum | State::Serving | State::Corrupt);
    let (running, missing): (Vec<&Seen>, Vec<&Seen>) = known.iter().copied().partition(runs);
    let missing: Vec<_> = missing
        .iter()
        .map(|seen| format!("{} at {}", seen.describe(), seen.member.peer_urls.join(",")))
        .collect();
    if survey.members.is_empty() {
        let local = format!("this member ({})", survey.local.standing(false).1);
        let cause = format!("No member answers: {}.", [vec![local], missing].concat().join("; "));
        return Finding {
            problem: "nothing_answers",
            cause,
            steps: vec![advice("Start the members, or correct the addresses and certificates.")],
        };
    }
    if !unheard.is_empty() && running.len() + unheard.len() >= survey.quorum() {
        return Finding {
            problem: "cannot_ask",
            cause: format!(
                "Whether there is quorum is not known, since these turn us away: {}.",
                unheard.join("; ")
            ),
            steps: vec![advice("Give the scheme, --cacert, --cert and --key that etcdctl needs here.")],
        };
    }
    let (cause, cure) = match survey.quorum().saturating_sub(running.len()) {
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
    Finding { problem: "no_quorum", cause, steps: vec![advice(cure)] }
}

fn about_member(case: &Case, seen: &Seen, has_quorum: bool) -> Option<Finding> {
    let (survey, member) = (case.survey, &seen.member);
    let (id, label) = (format!("{:x}", member.id), member.label());
    let margin = match survey.failures_tolerated() {
        Some(spare) => format!("the cluster can take {spare} more failures"),
        None => "the cluster has no quorum".into(),
    };
    let state = seen.standing().0;
    if member.name.is_empty() && seen.look.roster.is_none() {
        let effect = if member.is_learner {
            "As a learner it does not count toward quorum.".into()
        } else {
            format!(
                "It counts as a voter, so quorum is {} of {} and {margin}.",
                survey.quorum(),
                survey.voters().count()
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
        return Some(Finding { problem: "never_started", cause, steps });
    }
    match state {
        _ if !has_quorum => None,
        State::Serving | State::Corrupt => None,
        State::Learner if survey.lag(seen).is_some_and(|lag| lag <= CAUGHT_UP_ENTRIES) => Some(Finding {
            problem: "learner_caught_up",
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
            let cause = format!("{} is not serving, and {margin}.", seen.describe());
            Some(Finding { problem: "member_not_serving", cause, steps })
        }
    }
}

fn no_space(case: &Case) -> Finding {
    let members = &case.survey.members;
    let revision = members.iter().filter_map(|seen| Some(seen.look.status.as_ref()?.revision)).max();
    let mut steps = vec![match revision {
        Some(revision) => step(
            "Discard the history before now:",
            case.etcdctl(None, &["compact", "--physical", &revision.to_string()]),
        ),
        None => advice(
            "Run this again as etcd's root user, whom these steps need, for the command that compacts.",
        ),
    }];
    steps.extend(members.iter().filter(|seen| !seen.member.is_learner).filter_map(|seen| {
        let command = case.etcdctl_at(seen.look.client_url.as_ref()?, &["defrag", "--command-timeout=30m"]);
        Some(step(format!("Defragment {}, which blocks it meanwhile:", seen.member.label()), command))
    }));
    steps.push(if case.survey.alarms().iter().any(|alarm| alarm.kind == AlarmKind::Corrupt) {
        advice("Cure the corrupt member before you disarm: `etcdctl alarm disarm` clears every alarm.")
    } else {
        step("Clear the alarm:", case.etcdctl(None, &["alarm", "disarm"]))
    });
    steps.push(advice(
        "If it returns, the live data is too large: delete keys, or raise --quota-backend-bytes.",
    ));
    Finding {
        problem: "nospace",
        cause: "The NOSPACE alarm is active, so the cluster refuses writes.".into(),
        steps,
    }
}

/// etcd's periodic check blames whoever differs from the leader, and the leader may be the corrupt one.
fn corrupt(case: &Case, id: Option<u64>) -> Finding {
    let survey = case.survey;
    let named = survey.members.iter().map(|seen| &seen.member).find(|member| Some(member.id) == id);
    let others = survey.voters().filter(|seen| Some(seen.member.id) != id && seen.look.reads_work()).count();
    let revision = survey.members.iter().filter_map(|seen| Some(seen.look.status.as_ref()?.revision)).min();
    let at = format!("--rev={}", revision.unwrap_or(0));
    let mut steps = vec![step(
        "Compare the members' hashes:",
        case.etcdctl(id, &["endpoint", "hashkv", "--cluster", &at]),
    )];
    match named {
        Some(member) if others >= survey.quorum() => {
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
    Finding { problem: "corrupt", cause, steps }
}
