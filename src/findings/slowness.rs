//! A slow member, with its figure beside its peers'.

use std::time::Duration;

use super::case::Case;
use super::catalogue::{Finding, Problem, advice, step};
use crate::cluster::{Figures, MemberView, Slow};
use crate::model::Traffic;

pub fn findings(case: &Case) -> Vec<Finding> {
    let slow = |view| Some(finding(case, view, *case.observed.slow.get(&view.member.id)?));
    case.cluster.members.iter().filter_map(slow).collect()
}

fn finding(case: &Case, view: &MemberView, slow: Slow) -> Finding {
    const DISK: &str = "Stop what else uses its disk, raise the disk's IOPS limit, or give it a faster one.";
    const LINK: &str = "Check its network interface and its route for errors, drops and saturation.";
    const CPU: &str = "Raise or remove its CPU limit, or take other work off its node.";
    let millis = |time: Duration| format!("{:.1} ms", time.as_secs_f64() * 1e3);
    let times = |Figures { own, peers }| (millis(own), peers.map(millis));
    let share = |it: Traffic| format!("{} of {}", it.resent, it.sent.max(it.resent));
    let (problem, what, (own, peers), cure) = match slow {
        Slow::Wal(figures) => (Problem::SlowDisk, "a slow disk: a WAL sync takes", times(figures), DISK),
        Slow::Db(figures) => (Problem::SlowDisk, "a slow disk: a db commit takes", times(figures), DISK),
        Slow::Delay(figures) => (Problem::SlowLink, "a slow link: a round trip takes", times(figures), LINK),
        Slow::Loss { own, peers } => (
            Problem::SlowLink,
            "a link that loses packets: the segments sent again are",
            (share(own), peers.map(share)),
            LINK,
        ),
        Slow::Cpu(figures) => {
            (Problem::CpuStarved, "too little CPU: a quarter of its answers wait over", times(figures), CPU)
        }
    };
    let peers = peers.map(|peers| format!(", against {peers} for its peers")).unwrap_or_default();
    let effect = if view.is_leader() { " It is the leader, so every write waits for it." } else { "" };
    let is_fit =
        |other: &&MemberView| case.is_sound(other) && !case.observed.slow.contains_key(&other.member.id);
    let successor = case.cluster.voters().filter(is_fit).max_by_key(|other| other.applied());
    let handover =
        successor.zip(view.sample.client_url.as_ref()).filter(|_| view.is_leader()).map(|(next, url)| {
            let words = ["move-leader", &format!("{:x}", next.member.id), "--command-timeout=30s"];
            step(format!("Make {} the leader:", next.member.label()), case.etcdctl_at(url, &words))
        });
    Finding {
        problem,
        member_id: Some(view.member.id),
        cause: format!("{} has {what} {own}{peers}.{effect}", view.member.label()),
        steps: handover.into_iter().chain([advice(format!("{cure} A restart does not help."))]).collect(),
    }
}
