//! What is running out, or left half done.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::case::Case;
use super::catalogue::{Finding, Problem, advice, step};
use crate::cluster::MemberView;
use crate::model::AlarmKind;
use crate::text::{bytes, roughly};

const MEBIBYTE: u64 = 1 << 20;
/// etcd allocates the next WAL file ahead, and does not start without room for it.
const WAL_FILE: u64 = 64 * MEBIBYTE;
const SOON: Duration = Duration::from_secs(6 * 3600);
/// Longer than the usual periods of auto-compaction.
const LONG_WITHOUT_COMPACTION: Duration = Duration::from_secs(2 * 3600);

pub fn findings(case: &Case) -> Vec<Finding> {
    let is_full = case.cluster.alarms.iter().any(|alarm| alarm.kind == AlarmKind::NoSpace);
    let mut findings = Vec::from_iter(disk_space(case));
    let mut members: Vec<_> = case.cluster.members.iter().collect();
    members.sort_by_key(|view| view.is_leader());
    findings.extend(members.iter().filter(|_| !is_full).find_map(|view| compaction_stalled(case, view)));
    for view in members {
        // The alarm's own steps cover these.
        findings.extend(
            [quota_near(case, view), fragmented(case, view)].into_iter().flatten().filter(|_| !is_full),
        );
        findings.extend(descriptors(view));
    }
    findings.extend(version_skew(case));
    findings
}

pub fn obstacle(case: &Case) -> Option<String> {
    let space = case.observed.space.filter(|space| space.free < WAL_FILE)?;
    Some(format!("its disk has {} free", bytes(space.free)))
}

fn trend(left: Option<Duration>) -> String {
    left.map(|left| format!(" At the present rate it is full in {}.", roughly(left))).unwrap_or_default()
}

fn disk_space(case: &Case) -> Option<Finding> {
    let (space, left) = (case.observed.space?, case.observed.space_lasts);
    let for_defrag = case.cluster.local.health.facts.db_in_use.unwrap_or(0);
    (space.free < for_defrag.saturating_add(2 * WAL_FILE) || left.is_some_and(|left| left < SOON)).then(|| Finding {
        problem: Problem::DiskSpaceLow,
        member_id: case.cluster.local_id,
        cause: format!("The disk of {} has {} free of {}.{}", case.own_name(), bytes(space.free), bytes(space.total), trend(left)),
        steps: vec![advice(
            "Enlarge the disk, or free space outside etcd's folders. Delete no WAL or snapshot file, and do not defragment or restart it first: both need room.",
        )],
    })
}

fn quota_near(case: &Case, view: &MemberView) -> Option<Finding> {
    let (size, quota) = (view.health.facts.db_size?, view.health.facts.db_quota?);
    let left = case.observed.quota_lasts.filter(|_| case.cluster.is_local(view));
    let share = size as f64 / quota as f64;
    (share > 0.8 || share > 0.5 && left.is_some_and(|left| left < SOON)).then_some(())?;
    let label = view.member.label();
    let mut steps = vec![advice(
        "Check that auto-compaction is on. If the live data needs the room, delete keys or raise --quota-backend-bytes.",
    )];
    if view.health.facts.db_in_use.is_some_and(|in_use| in_use < size / 4 * 3) {
        steps.splice(..0, case.defragment([view].into_iter()));
    }
    let cause =
        format!("The db of {label} has {} of its quota of {}.{}", bytes(size), bytes(quota), trend(left));
    Some(Finding { problem: Problem::QuotaNear, member_id: Some(view.member.id), cause, steps })
}

/// Half of a db is free after any compaction, and is soon used again.
fn fragmented(case: &Case, view: &MemberView) -> Option<Finding> {
    let (size, in_use) = (view.health.facts.db_size?, view.health.facts.db_in_use?);
    (in_use > 0 && in_use < size / 4 && size - in_use >= 32 * MEBIBYTE).then(|| Finding {
        problem: Problem::Fragmented,
        member_id: Some(view.member.id),
        cause: format!(
            "The db of {} takes {}, and uses {} of it.",
            view.member.label(),
            bytes(size),
            bytes(in_use)
        ),
        steps: case.defragment([view].into_iter()),
    })
}

fn compaction_stalled(case: &Case, view: &MemberView) -> Option<Finding> {
    let (facts, upkeep) = (&view.health.facts, &view.health.facts.upkeep);
    let (revision, compacted) = (upkeep.revision?, upkeep.compact_revision.max(0));
    let history = revision.saturating_sub(compacted);
    let is_heavy =
        history as u64 >= upkeep.keys.saturating_mul(10).max(1000) && facts.db_in_use? >= facts.db_quota? / 4;
    let now = case.now.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    let idle = now.saturating_sub(Duration::from_secs(upkeep.compacted_at.max(facts.start_time? / 1000)));
    (is_heavy && (compacted == 0 || idle >= LONG_WITHOUT_COMPACTION)).then(|| Finding {
        problem: Problem::CompactionStalled,
        member_id: None,
        cause: format!(
            "{history} revisions of {} keys are kept, in {}: {}.",
            upkeep.keys,
            bytes(facts.db_in_use.unwrap_or(0)),
            if compacted == 0 { "there was never a compaction".into() } else { format!("no compaction for {}", roughly(idle)) }
        ),
        steps: vec![
            step("Unless a client needs it, discard the older nine tenths of that history:", case.compact(revision - history / 10)),
            advice("Set --auto-compaction-retention, or under Kubernetes check the API server's --etcd-compaction-interval."),
        ],
    })
}

fn descriptors(view: &MemberView) -> Option<Finding> {
    let (open, max) = view.health.facts.descriptors?;
    // etcd keeps 150 for itself.
    (open >= max.saturating_sub(150) / 5 * 4).then(|| Finding {
        problem: Problem::DescriptorsLow,
        member_id: Some(view.member.id),
        cause: format!("{} has {open} files open, and takes no client beyond {}.", view.member.label(), max.saturating_sub(150)),
        steps: vec![advice("Find the client that keeps opening connections, or raise etcd's limit on open files (LimitNOFILE).")],
    })
}

fn version_skew(case: &Case) -> Option<Finding> {
    let mut by_version = BTreeMap::<_, Vec<_>>::new();
    for view in case.cluster.members.iter().filter(|view| !case.cluster.is_foreign(view)) {
        if let Some(version) = &view.health.facts.version {
            by_version.entry(version).or_default().push(view.member.label());
        }
    }
    let groups: Vec<_> =
        by_version.iter().map(|(version, names)| format!("{version} on {}", names.join(", "))).collect();
    (groups.len() > 1).then(|| Finding {
        problem: Problem::VersionSkew,
        member_id: None,
        cause: format!("The members run different versions: {}.", groups.join("; ")),
        steps: vec![advice(
            "Finish the upgrade, one member and one minor version at a time, and the leader last.",
        )],
    })
}
