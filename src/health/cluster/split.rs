//! Two clusters where there should be one.

use std::time::{Duration, Instant};

use super::{Look, Seen, Survey};

pub fn find(survey: &Survey) -> Option<String> {
    survey.peers().find_map(|seen| between(&survey.local, seen))
}

pub fn between(own: &Look, seen: &Seen) -> Option<String> {
    let (name, ours, theirs) = (seen.member.label(), own.cluster_id()?, seen.look.cluster_id()?);
    if theirs != ours {
        return Some(format!("split brain: {name} is in cluster {theirs:x}, and this member in {ours:x}"));
    }
    // A member that merely lags has an old list and an old leader too, but its reads fail.
    let differs =
        own.roster.as_ref()?.ids() != seen.look.roster.as_ref()?.ids() && other_leaders(own, &seen.look);
    (differs && own.reads_work() && seen.look.reads_work()).then(|| {
        format!("split brain: {name} serves the same cluster ID with other members and another leader, as after --force-new-cluster")
    })
}

/// Without Status the leaders' IDs are not known, and the member lists must do.
fn other_leaders(one: &Look, other: &Look) -> bool {
    one.status.as_ref().zip(other.status.as_ref()).is_none_or(|(one, other)| one.leader_id != other.leader_id)
}

/// Reports a split only once it has lasted: a look can fall in the middle of a membership change.
#[derive(Default)]
pub struct SplitWatch {
    since: Option<Instant>,
    pub lasting: Option<String>,
}

impl SplitWatch {
    pub fn record(&mut self, survey: &Survey, now: Instant, patience: Duration) {
        let split = find(survey);
        self.since = split.as_ref().and(self.since.or(Some(now)));
        self.lasting = split.filter(|_| self.since.is_some_and(|since| now - since >= patience));
    }
}
