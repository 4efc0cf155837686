//! Members whose data is not the cluster's.

use super::case::Case;
use super::catalogue::{Finding, Problem, advice, step};
use super::rejoin::Rejoin;
use crate::cluster::MemberView;
use crate::model::Difference;

/// With `local_is_explained`, another finding already says how the local member is to rejoin.
pub fn findings(case: &Case, local_is_explained: bool) -> Vec<Finding> {
    let (cluster, agreement) = (case.cluster, &case.observed.agreement);
    let view = |id: u64| cluster.members.iter().find(|view| view.member.id == id);
    let mut findings: Vec<_> =
        agreement.diverged.iter().filter_map(|(id, it)| Some(diverged(case, view(*id)?, *it))).collect();
    if let Some((one, other, difference)) = agreement.undecided
        && let Some((one, other)) = view(one).zip(view(other))
    {
        findings.push(Finding {
            problem: Problem::Diverged,
            member_id: None,
            cause: format!(
                "The data of {} differs from that of {}, and no majority says which is right: {difference}.",
                one.member.label(),
                other.member.label()
            ),
            steps: vec![advice("Replace nobody yet. Save a snapshot of each member, bring back any that is away, and run `etcd-vitals doctor --deep`.")],
        });
    }
    if let Some(split) = case.split.as_ref().filter(|_| !local_is_explained) {
        let steps = vec![advice(
            "Save a snapshot of each side, and decide which has the data that you want. Stop the other side's members, move their data aside, and run `etcd-vitals doctor` on each.",
        )];
        findings.push(Finding {
            problem: Problem::SplitBrain,
            member_id: None,
            cause: split.to_string(),
            steps,
        });
    }
    findings.extend(case.observed.is_in_other_cluster.then(|| other_cluster(case)));
    findings
}

fn diverged(case: &Case, view: &MemberView, difference: Difference) -> Finding {
    let label = view.member.label();
    let witness =
        case.cluster.members.iter().find(|other| case.is_sound(other) && other.sample.member_list.is_some());
    let rejoin =
        witness.filter(|_| case.cluster.is_local(view)).and_then(|witness| Rejoin::new(case, witness));
    let steps = match rejoin.filter(|it| it.listed.is_some_and(|listed| listed.id == view.member.id)) {
        Some(rejoin) => rejoin.join_anew(),
        None => vec![advice(format!(
            "Send no client to {label}, and take no backup from it. A restart does not cure it: run `etcd-vitals doctor --deep` there, with its configuration, for the steps that replace its data."
        ))],
    };
    let cause = format!("The data of {label} differs from that of a majority that agrees: {difference}.");
    Finding { problem: Problem::Diverged, member_id: Some(view.member.id), cause, steps }
}

fn other_cluster(case: &Case) -> Finding {
    let (name, url) = (case.own_name(), case.cluster.local.sample.client_url.as_deref().unwrap_or_default());
    Finding {
        problem: Problem::OtherCluster,
        member_id: case.cluster.local_id,
        cause: format!(
            "{name} serves another cluster, while a majority of its peers serve as one without it."
        ),
        steps: vec![
            step(
                "Save what it holds, since clients may have written to it:",
                case.etcdctl_at(url, &["snapshot", "save", "other-cluster.db"]),
            ),
            advice(format!(
                "If the peers have the data that you want, stop etcd on {name}, drop any --force-new-cluster, move its data aside, and run `etcd-vitals doctor` there."
            )),
        ],
    }
}
