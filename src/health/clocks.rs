//! How long the trouble has lasted, counting only time that the sidecar observed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::reason::Limit;
use super::work::Tally;
use crate::model::Policy;

/// A longer gap between steps is time in which the sidecar did not run, and no clock counts it.
const LONGEST_STEP: Duration = Duration::from_millis(500);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clocks {
    limit: Limit,
    stall: Option<Stall>,
    /// Runs while the member is stalled or may be.
    suspect_for: Duration,
    /// Also runs while stalled, so a member that alternates between the two is wedged in the end.
    busy_for: Duration,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stall {
    lasted: Duration,
    /// The threads' readings when it began.
    before: Tally,
    /// How long the threads have been at work without a break.
    burst: Duration,
}

impl Clocks {
    pub fn advance(&mut self, elapsed: Duration, policy: &Policy) {
        if elapsed > policy.freshness() {
            // The member may have recovered and failed anew while we were away.
            self.zero();
        } else if elapsed <= LONGEST_STEP && self.limit != Limit::None {
            let stall = self.stall.iter_mut().flat_map(|stall| [&mut stall.lasted, &mut stall.burst]);
            for clock in stall.chain([&mut self.busy_for, &mut self.suspect_for]) {
                *clock = clock.saturating_add(elapsed);
            }
        }
    }

    /// Starts, keeps or zeroes the clocks, for a reason with this limit.
    pub fn follow(&mut self, limit: Limit, tally: Tally, policy: &Policy) {
        self.limit = limit;
        match limit {
            Limit::None => self.zero(),
            Limit::Busy | Limit::Unproven => self.stall = None,
            // A stuck etcd has bursts too: it collects garbage, and clients come in waves.
            Limit::Work => drop(self.stall.take_if(|stall| {
                stall.burst >= policy.stall_timeout / 4 || tally.shows_work_since(stall.before)
            })),
            Limit::Stall => {
                self.stall.get_or_insert(Stall { before: tally, ..Stall::default() }).burst = Duration::ZERO
            }
        }
        if !matches!(limit, Limit::Stall | Limit::Unproven) {
            self.suspect_for = Duration::ZERO;
        }
    }

    pub fn zero(&mut self) {
        *self = Self { limit: self.limit, ..Self::default() };
    }

    /// By how much the stall has outlasted its timeout.
    pub fn stall_overdue(&self, policy: &Policy) -> Option<Duration> {
        self.stall.as_ref().filter(|_| self.limit == Limit::Stall)?.lasted.checked_sub(policy.stall_timeout)
    }

    /// The same, had it been a stall whenever it may have been.
    pub fn suspicion_overdue(&self, policy: &Policy) -> Option<Duration> {
        self.suspect_for.checked_sub(policy.stall_timeout)
    }

    pub fn work_is_overdue(&self, policy: &Policy) -> bool {
        self.busy_for >= policy.busy_timeout
    }
}
