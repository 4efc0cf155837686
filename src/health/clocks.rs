//! How long the trouble has lasted, counting only time that the sidecar observed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::activity::BUSY_CORES;
use super::reason::Limit;
use crate::model::Policy;

/// A longer gap between steps is time in which the sidecar did not run, and no clock counts it.
const LONGEST_STEP: Duration = Duration::from_millis(500);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clocks {
    limit: Limit,
    stall: Option<Stall>,
    /// Also runs while stalled, so a member that alternates between the two is wedged in the end.
    busy_for: Duration,
}

#[derive(Serialize, Deserialize)]
struct Stall {
    lasted: Duration,
    /// etcd's CPU seconds when it began.
    cpu_before: Option<i64>,
}

impl Clocks {
    pub fn advance(&mut self, elapsed: Duration, policy: &Policy) {
        if elapsed > policy.freshness() {
            // The member may have recovered and failed anew while we were away.
            self.zero();
        } else if elapsed <= LONGEST_STEP && self.limit != Limit::None {
            self.busy_for = self.busy_for.saturating_add(elapsed);
            if let Some(stall) = &mut self.stall {
                stall.lasted = stall.lasted.saturating_add(elapsed);
            }
        }
    }

    /// Starts, keeps or zeroes the clocks, for a reason with this limit.
    pub fn follow(&mut self, limit: Limit, cpu_millis: Option<i64>, policy: &Policy) {
        self.limit = limit;
        match limit {
            Limit::None => self.zero(),
            Limit::Busy => self.stall = None,
            Limit::Cpu => self.stall = self.stall.take().filter(|stall| stall.is_idle(cpu_millis, policy)),
            Limit::Stall => {
                self.stall.get_or_insert(Stall { lasted: Duration::ZERO, cpu_before: cpu_millis });
            }
        }
    }

    pub fn zero(&mut self) {
        (self.stall, self.busy_for) = (None, Duration::ZERO);
    }

    pub fn stall_is_overdue(&self, policy: &Policy) -> bool {
        self.limit == Limit::Stall
            && self.stall.as_ref().is_some_and(|stall| stall.lasted >= policy.stall_timeout)
    }

    pub fn work_is_overdue(&self, policy: &Policy) -> bool {
        self.busy_for >= policy.busy_timeout
    }
}

impl Stall {
    /// On average. A stuck etcd has bursts too: Go forces a collection every two minutes.
    fn is_idle(&self, cpu_millis: Option<i64>, policy: &Policy) -> bool {
        let allowed = BUSY_CORES * self.lasted.max(policy.stall_timeout).as_millis() as f64;
        self.cpu_before
            .zip(cpu_millis)
            .is_some_and(|(before, now)| now.saturating_sub(before) as f64 <= allowed)
    }
}
