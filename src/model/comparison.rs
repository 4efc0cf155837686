//! The members side by side, by ID: how fast each is, and what data each has.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Timing, Traffic};

/// All members, timed in the same moments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Timings {
    pub members: BTreeMap<u64, MemberTimings>,
    /// By how many microseconds we ourselves were late for each call.
    pub own_delays: Vec<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MemberTimings {
    /// Which its kernel answers.
    pub connect: Option<Duration>,
    /// In microseconds, of calls that touch neither raft nor the db.
    pub calls: Vec<u32>,
    /// Before and after those.
    pub counters: Option<[Counters; 2]>,
    /// From our network to its ports meanwhile, etcd's own traffic included.
    pub traffic: Traffic,
}

/// From one scrape.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub start_time: Option<u64>,
    pub wal_syncs: Timing,
    pub backend_commits: Timing,
    pub round_trips: BTreeMap<u64, Timing>,
    pub slow_watchers: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    /// Each round has the revisions after a linearizable read, and begins when the one before has ended.
    pub rounds: Vec<BTreeMap<u64, i64>>,
    pub hashes: BTreeMap<u64, Hash>,
}

/// Of all keys and values at `revision`, and of their history since `compact_revision`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hash {
    pub value: u32,
    pub revision: i64,
    pub compact_revision: i64,
    /// etcd's major and minor version, since nothing promises that the next computes it alike.
    pub version: String,
}

/// Which hashes a comparison asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hashing {
    None,
    /// Where the compaction to `revision` ended after that second since 1970, and so left its hash in the cache.
    Cached {
        revision: i64,
        ended_after: u64,
    },
    /// Of the current revision, for which each member reads its whole db.
    Full,
}

super::named!(
    /// The part of the canary's round that got no answer.
    CanaryStep { Write = "write", Lease = "lease", Watch = "watch" }
);

/// What shows that a member's data differs from its peers'.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    Revision { own: i64, theirs: i64 },
    Hash { revision: i64 },
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Revision { own, theirs } => {
                write!(f, "after the same entries it is at revision {own}, against {theirs}")
            }
            Self::Hash { revision } => write!(f, "its hash at revision {revision} is another"),
        }
    }
}
