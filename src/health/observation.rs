//! What the samplers can tell the decision.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::cluster::Survey;

/// One observation, and when the call that made it began.
#[derive(Clone, Debug)]
pub struct Sample {
    pub began: Instant,
    pub observation: Observation,
}

#[derive(Clone, Debug)]
pub enum Observation {
    Port(Port, Contact),
    /// The connection held to the client port broke, so etcd may be a new process.
    Break,
    Serializable(Read),
    Linearizable(Read),
    Status(Status),
    /// Alarms read from etcd's `/health`, when Status is refused.
    Alarms(Vec<Alarm>),
    Scrape(Scrape),
    ScrapeFailed(String),
    /// Why gRPC refuses us, or `None` once it no longer does.
    Denied(Option<String>),
    Survey(Arc<Survey>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Client,
    Metrics,
    Peer,
}

/// How far a new connection got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contact {
    /// We could not find out: no such name, no route, no file descriptor.
    Unreachable(String),
    /// Neither taken nor refused.
    TimedOut,
    Refused,
    /// Connected a moment ago, and still waiting.
    Bound,
    /// Connected, and heard nothing within the timeout.
    Silent,
    /// Said something and then no more, as a TLS peer port does while etcd loads.
    Greeted,
    /// Turned us away, which only a live process does.
    Rejected(String),
    Answered,
}

pub const TIMED_OUT: &str = "it takes no connection: packets are lost, or its listen queue is full";

impl Contact {
    pub fn is_bound(&self) -> bool {
        !matches!(self, Self::Unreachable(_) | Self::TimedOut | Self::Refused)
    }

    /// What kept us from finding out whether the port is open.
    pub fn obstacle(&self) -> Option<&str> {
        match self {
            Self::Unreachable(why) => Some(why),
            Self::TimedOut => Some(TIMED_OUT),
            _ => None,
        }
    }

    pub fn shows_life(&self) -> bool {
        matches!(self, Self::Greeted | Self::Rejected(_) | Self::Answered)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Ok,
    /// No reply in time, or etcd itself gave up waiting.
    Hang,
    /// Refused because the member is a learner.
    Learner,
}

#[derive(Clone, Debug, Default)]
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
#[derive(Clone, Debug, Default, PartialEq)]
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
    pub cpu_seconds: Option<f64>,
    /// How often the page has been served, to anyone.
    pub scrapes: u64,
    pub start_time: Option<f64>,
    pub db_size: Option<u64>,
    pub db_in_use: Option<u64>,
    pub db_quota: Option<u64>,
    pub version: Option<String>,
}

impl Scrape {
    /// The long work that etcd's gauges report, if any.
    pub fn work(&self) -> Option<&'static str> {
        let work = [
            (self.defragmenting == Some(true), "defragmenting; reads wait until it is done"),
            (self.applying_snapshot, "applying a snapshot from the leader"),
            (self.receiving_snapshot, "receiving a snapshot from the leader"),
        ];
        work.into_iter().find_map(|(active, what)| active.then_some(what))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub kind: AlarmKind,
    /// etcd's `/health` does not say whose alarm it is.
    pub member_id: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlarmKind {
    NoSpace,
    Corrupt,
}

impl AlarmKind {
    pub const ALL: [Self; 2] = [Self::NoSpace, Self::Corrupt];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoSpace => "NOSPACE",
            Self::Corrupt => "CORRUPT",
        }
    }
}
