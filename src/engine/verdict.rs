//! The result of one step of the engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use crate::cluster::{ClusterView, Split};
use crate::findings::{Observed, Warning};
use crate::health::{Assessment, Probe, State};
use crate::model::{Alarm, Certificate, Stamped, Time};

#[derive(Clone, Debug)]
pub struct Verdict {
    pub at: Time,
    pub health: Assessment,
    pub warnings: Vec<Warning>,
    /// gRPC refuses us, so this rests on etcd's own HTTP checks and metrics.
    pub uses_http_fallback: bool,
    pub restarts: u64,
    pub expiries: BTreeMap<Certificate, SystemTime>,
    /// The last snapshot with the time when it began, unless it is stale.
    pub cluster: Option<Stamped<Arc<ClusterView>>>,
    /// Only one that has lasted.
    pub split: Option<Split>,
    pub observed: Observed,
    pub leader_changes: u64,
}

impl Verdict {
    pub fn state(&self) -> State {
        self.health.reason.state()
    }

    pub fn passes(&self, probe: Probe) -> bool {
        self.health.checks.pass(probe)
    }

    pub fn alarms(&self) -> &[Alarm] {
        self.health.alarms.as_deref().unwrap_or_default()
    }
}
