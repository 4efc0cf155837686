//! What etcd replies, over gRPC and over HTTP.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Contact;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrpcError {
    /// The connection went, or there is none.
    NoConnection,
    /// No reply in time, or etcd itself gave up waiting.
    Hang,
    /// A new leader cancelled the read, which is worth trying again at once.
    LeaderChanged,
    Learner,
    /// etcd does not know who we are. It says so without touching its backend.
    NotLoggedIn(String),
    /// etcd looked up our permissions, which takes the backend's lock.
    Forbidden(String),
    /// The user or the password is wrong.
    BadLogin(String),
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum HttpError {
    /// With a contact that is not bound.
    #[error("{0}")]
    NoConnection(Contact),
    #[error("no reply in time")]
    Silent,
    #[error("{0}")]
    Failed(String),
}

/// The reply of one of etcd's own HTTP checks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HttpCheck {
    Passed,
    /// The read works, and `non_learner` fails.
    Learner,
    TimedOut,
    /// Before 3.4.29 and 3.5.11.
    NoSuchRoute,
    Unclear,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub member_id: u64,
    pub cluster_id: u64,
    pub version: String,
    /// 0 when there is none.
    pub leader_id: u64,
    pub is_learner: bool,
    pub term: u64,
    pub revision: i64,
    pub committed: u64,
    pub applied: u64,
    pub db_size: u64,
    pub db_in_use: u64,
    pub alarms: Vec<Alarm>,
}

/// The series of etcd's `/metrics` that we use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scrape {
    pub member_id: Option<u64>,
    pub has_leader: bool,
    pub is_leader: bool,
    pub is_learner: bool,
    pub leader_changes: u64,
    pub committed: u64,
    pub applied: u64,
    /// `None` on an etcd too old to say.
    pub defragmenting: Option<bool>,
    pub receiving_snapshot: bool,
    pub applying_snapshot: bool,
    /// Bytes sent so far, by peer.
    pub sent_bytes: BTreeMap<u64, u64>,
    pub send_failures: u64,
    pub wal_syncs: Timing,
    pub backend_commits: Timing,
    /// Of raft's own messages, from all peers.
    pub received_bytes: u64,
    pub open_descriptors: Option<u64>,
    pub max_descriptors: Option<u64>,
    /// In milliseconds since 1970.
    pub start_time: Option<u64>,
    pub db_size: Option<u64>,
    pub db_in_use: Option<u64>,
    pub db_quota: Option<u64>,
    pub version: Option<String>,
    /// By peer, as etcd's own prober measures them.
    pub round_trips: BTreeMap<u64, Timing>,
    pub upkeep: Upkeep,
}

/// The series about the history of keys, and the cluster's version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upkeep {
    pub revision: Option<i64>,
    /// It moves when a compaction begins.
    pub compact_revision: i64,
    /// When the last one of this run ended, in seconds since 1970.
    pub compacted_at: u64,
    pub keys: u64,
    pub slow_watchers: u64,
    pub cluster_version: Option<String>,
}

/// A histogram's totals since etcd started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub count: u64,
    pub micros: u64,
}

impl Timing {
    pub fn mean_since(self, earlier: Self) -> Option<Duration> {
        let count = self.count.saturating_sub(earlier.count);
        self.micros.saturating_sub(earlier.micros).checked_div(count).map(Duration::from_micros)
    }
}

/// Long work that etcd's own gauges report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeclaredWork {
    Defrag,
    ApplyingSnapshot,
    ReceivingSnapshot,
}

impl Scrape {
    /// etcd keeps 150 descriptors for itself, and accepts no client beyond that.
    pub fn is_at_connection_limit(&self) -> bool {
        self.open_descriptors
            .zip(self.max_descriptors)
            .is_some_and(|(open, max)| max.saturating_sub(open) <= 150)
    }

    pub fn work(&self) -> Option<DeclaredWork> {
        let work = [
            (self.defragmenting == Some(true), DeclaredWork::Defrag),
            (self.applying_snapshot, DeclaredWork::ApplyingSnapshot),
            (self.receiving_snapshot, DeclaredWork::ReceivingSnapshot),
        ];
        work.into_iter().find_map(|(active, work)| active.then_some(work))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarm {
    pub kind: AlarmKind,
    /// etcd's `/health` does not say whose alarm it is.
    pub member_id: Option<u64>,
}

super::named!(AlarmKind { NoSpace = "NOSPACE", Corrupt = "CORRUPT" });

/// What the head of a data folder's write-ahead log says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataDir {
    /// The sidecar does not mount it.
    NotRead,
    Unreadable,
    Absent,
    /// `is_blank` if it has a log that was never written to, and `has_served` unless it surely never had quorum.
    Present {
        member_id: u64,
        cluster_id: u64,
        is_blank: bool,
        has_served: bool,
    },
}
