//! Two clusters where there should be one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::member_view::MemberView;
use crate::model::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Split {
    #[error("split brain: {peer} is in cluster {theirs:x}, and this member in {ours:x}")]
    OtherCluster { peer: String, ours: u64, theirs: u64 },
    #[error(
        "split brain: {peer} serves the same cluster ID with other members and another leader, as after --force-new-cluster"
    )]
    OtherMembers { peer: String },
}

pub fn between(own: &MemberView, other: &MemberView) -> Option<Split> {
    let (ours, theirs) = (own.sample.cluster_id()?, other.sample.cluster_id()?);
    if theirs != ours {
        return Some(Split::OtherCluster { peer: other.member.label(), ours, theirs });
    }
    let lists_differ = own.sample.member_list.as_ref()?.ids() != other.sample.member_list.as_ref()?.ids();
    // Without Status the leaders' IDs are not known, and the member lists must do.
    let statuses = own.sample.status().zip(other.sample.status());
    let leaders_differ = statuses.is_none_or(|(one, other)| one.leader_id != other.leader_id);
    // A member that merely lags has an old list and an old leader too, but its reads fail.
    (lists_differ && leaders_differ && own.health.reads_work && other.health.reads_work)
        .then(|| Split::OtherMembers { peer: other.member.label() })
}

/// Reports a split only once it has lasted: a snapshot can fall in the middle of a membership change.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SplitWatch {
    since: Option<Time>,
    pub lasting: Option<Split>,
}

impl SplitWatch {
    pub fn record(&mut self, split: Option<Split>, now: Time, patience: Duration) {
        self.since = split.as_ref().and(self.since.or(Some(now)));
        self.lasting = split.filter(|_| self.since.is_some_and(|since| now - since >= patience));
    }

    pub fn suspects_one(&self) -> bool {
        self.since.is_some()
    }
}
