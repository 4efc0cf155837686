//! etcd's own alarms.

use super::case::Case;
use super::catalogue::{Finding, Problem, advice, step};
use crate::model::AlarmKind;

pub fn findings(case: &Case) -> Vec<Finding> {
    let of = |kind| case.cluster.alarms.iter().filter(move |alarm| alarm.kind == kind);
    let corrupt = of(AlarmKind::Corrupt).map(|alarm| corrupt(case, alarm.member_id));
    corrupt.chain(of(AlarmKind::NoSpace).next().map(|_| no_space(case))).collect()
}

fn no_space(case: &Case) -> Finding {
    let members = &case.cluster.members;
    let sound = members.iter().filter(|view| case.is_sound(view));
    let mut steps = vec![match sound.filter_map(|view| Some(view.sample.status()?.revision)).max() {
        Some(revision) if members.iter().any(|it| it.health.facts.upkeep.compact_revision >= revision) => {
            advice("The history is compacted already.")
        }
        Some(revision) => step("Discard the history before now:", case.compact(revision)),
        None => advice(
            "Run this again as etcd's root user, whom these steps need, for the command that compacts.",
        ),
    }];
    steps.extend(case.defragment(members.iter()));
    steps.push(if case.cluster.alarms.iter().any(|alarm| alarm.kind == AlarmKind::Corrupt) {
        advice("Cure the corrupt member before you disarm: `etcdctl alarm disarm` clears every alarm.")
    } else {
        step("Clear the alarm:", case.etcdctl(None, &["alarm", "disarm"]))
    });
    steps.push(advice(
        "If it returns, the live data is too large: delete keys, or raise --quota-backend-bytes.",
    ));
    let cause = "The NOSPACE alarm is active, so the cluster refuses writes.".into();
    Finding { problem: Problem::NoSpace, member_id: None, cause, steps }
}

/// etcd's periodic check blames whoever differs from the leader, and the leader may be the corrupt one.
fn corrupt(case: &Case, id: Option<u64>) -> Finding {
    let agreement = &case.observed.agreement;
    let named = case.cluster.members.iter().map(|view| &view.member).find(|member| Some(member.id) == id);
    let steps = vec![if !agreement.diverged.is_empty() || agreement.undecided.is_some() {
        advice("Follow the steps of `diverged`, and then run `etcd-vitals doctor --deep` again.")
    } else if agreement.hashes_match(case.cluster) && case.observed.is_deep {
        step(
            "Every member has the same hash now, so clear the alarm:",
            case.etcdctl(None, &["alarm", "disarm"]),
        )
    } else {
        advice(
            "Replace nobody yet: the alarm can name a sound member. With every member up, `etcd-vitals doctor --deep` finds the odd one out.",
        )
    }];
    let cause = format!(
        "A CORRUPT alarm is active, and names {}.",
        named.map_or("no current member".into(), |member| member.label())
    );
    Finding { problem: Problem::Corrupt, member_id: named.map(|member| member.id), cause, steps }
}
