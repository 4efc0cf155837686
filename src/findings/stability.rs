//! Elections and restarts that keep coming, and the parts of etcd that can stop while reads work.

use std::time::{Duration, SystemTime};

use super::case::{Case, RECENT};
use super::catalogue::{Finding, Problem, advice};
use crate::model::CanaryStep;
use crate::text::roughly;

/// A rolling restart of three members takes up to three elections, and of one member a restart or two.
const MANY_ELECTIONS: usize = 5;
const MANY_RESTARTS: usize = 3;

pub fn findings(case: &Case) -> Vec<Finding> {
    let (observed, local_id, name) = (&case.observed, case.cluster.local_id, case.own_name());
    let finding = |problem, member_id, cause, cure: &str| Finding {
        problem,
        member_id,
        cause,
        steps: vec![advice(cure)],
    };
    let mut findings = Vec::new();
    if let Some((count, within)) = elections(case).filter(|(count, _)| *count >= MANY_ELECTIONS) {
        findings.push(finding(
            Problem::LeaderChurn,
            None,
            format!("There were {count} elections within {}.", roughly(within)),
            "Cure any slow member first. Then check the network between members, that --pre-vote is on, and that --election-timeout is ten round trips or more.",
        ));
    }
    if observed.restarts >= MANY_RESTARTS {
        findings.push(finding(
            Problem::CrashLoop,
            local_id,
            format!("etcd on {name} started {} times within {}.", observed.restarts, roughly(RECENT)),
            "Read the end of its last log (kubectl logs --previous), and the kernel's log for an OOM kill. Leave its data as it is.",
        ));
    }
    if let Some(count) = observed.slow_watchers {
        findings.push(finding(
            Problem::SlowWatchers,
            local_id,
            format!("{count} watchers on {name} stay behind the present revision."),
            "Find the clients that read their watches too slowly, or watch too much.",
        ));
    }
    // Without a leader no write works, and `no_quorum` says so.
    let role = case.cluster.local.health.role.filter(|role| role.has_leader);
    findings.extend(observed.canary.filter(|_| role.is_some()).map(|step| match step {
        CanaryStep::Write => finding(
            Problem::WriteStuck,
            local_id,
            format!("The canary's writes through {name} get no answer."),
            "Look at its disk and at the leader's. /livez says whether a restart would help.",
        ),
        CanaryStep::Watch => finding(
            Problem::WatchStuck,
            local_id,
            format!("The canary's watch on {name} gets no event, though its writes work."),
            "Restart this member once `etcd-vitals probe safe-to-stop` passes.",
        ),
        // Only the leader renews leases.
        CanaryStep::Lease => finding(
            Problem::LeaseStuck,
            None,
            format!("The canary's lease is not renewed through {name}, though its writes work."),
            "Hand over the leadership with `etcdctl move-leader`, and restart the old leader once `etcd-vitals probe safe-to-stop` passes there.",
        ),
    }));
    findings
}

/// From the sidecar's history, or else from the count of a member that started lately.
fn elections(case: &Case) -> Option<(usize, Duration)> {
    let now = case.now.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    let counted = case.cluster.members.iter().filter_map(|view| {
        let facts = &view.health.facts;
        let uptime = now.saturating_sub(Duration::from_millis(facts.start_time?));
        // The first leader that it meets counts as a change.
        (uptime <= RECENT).then_some((facts.leader_changes.saturating_sub(1) as usize, uptime))
    });
    counted.chain([(case.observed.elections, RECENT)]).max_by_key(|(count, _)| *count)
}
