//! The decision's result: a state, and the checks behind each probe.

use std::sync::Arc;
use std::time::Duration;

use super::cluster::Survey;
use super::evidence::{Facts, Role};
use super::{Alarm, AlarmKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Down,
    Wedged,
    Loading,
    Busy,
    Stalled,
    Corrupt,
    Learner,
    NoQuorum,
    Serving,
    Unknown,
}

impl State {
    pub const ALL: [Self; 10] = [
        Self::Down,
        Self::Wedged,
        Self::Loading,
        Self::Busy,
        Self::Stalled,
        Self::Corrupt,
        Self::Learner,
        Self::NoQuorum,
        Self::Serving,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Wedged => "wedged",
            Self::Loading => "loading",
            Self::Busy => "busy",
            Self::Stalled => "stalled",
            Self::Corrupt => "corrupt",
            Self::Learner => "learner",
            Self::NoQuorum => "no_quorum",
            Self::Serving => "serving",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Livez,
    Readyz,
    Startupz,
}

impl Probe {
    pub const ALL: [Self; 3] = [Self::Livez, Self::Readyz, Self::Startupz];

    pub fn name(self) -> &'static str {
        match self {
            Self::Livez => "livez",
            Self::Readyz => "readyz",
            Self::Startupz => "startupz",
        }
    }

    pub fn checks(self) -> &'static [Check] {
        use Check::*;
        match self {
            Self::Livez => &[Listening, NotWedged],
            Self::Startupz => &[Listening, NotWedged, Loaded],
            Self::Readyz => &[SerializableRead, LinearizableRead, DataCorruption, NonLearner, Leader],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Listening,
    NotWedged,
    Loaded,
    SerializableRead,
    LinearizableRead,
    DataCorruption,
    NonLearner,
    Leader,
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::Listening => "listening",
            Self::NotWedged => "not_wedged",
            Self::Loaded => "loaded",
            Self::SerializableRead => "serializable_read",
            Self::LinearizableRead => "linearizable_read",
            Self::DataCorruption => "data_corruption",
            Self::NonLearner => "non_learner",
            Self::Leader => "leader",
        }
    }
}

/// Why a check fails, which decides what can excuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoLeader,
    Learner,
    Other,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub check: Check,
    pub cause: Cause,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub state: State,
    pub reason: String,
    pub failures: Vec<Failure>,
    pub alarms: Vec<Alarm>,
    pub warnings: Vec<String>,
    /// gRPC refuses us, so this rests on etcd's own HTTP checks and metrics.
    pub second_hand: bool,
    pub role: Option<Role>,
    pub facts: Facts,
    pub restarts: u64,
    /// The last survey, unless it is stale.
    pub cluster: Option<Arc<Survey>>,
    pub cluster_age: Duration,
    pub split_brain: bool,
}

impl Verdict {
    pub fn failure(&self, check: Check) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.check == check)
    }

    pub fn passes(&self, probe: Probe) -> bool {
        probe.checks().iter().all(|check| self.failure(*check).is_none())
    }

    pub fn summary(&self) -> String {
        format!("{}: {}", self.state.name(), self.reason)
    }

    pub fn has_alarm(&self, kind: AlarmKind) -> bool {
        self.alarms.iter().any(|alarm| alarm.kind == kind)
    }
}
