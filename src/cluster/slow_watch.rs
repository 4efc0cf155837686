//! When the members are worth timing, and which have been slow twice in a row.
//!
//! A timing costs each member two scrapes, so it waits for a sign that costs nothing: later reads, longer
//! syncs or more lost segments than at the last timing that found nobody slow.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::slowness::{Slow, saw_syncs, slow_members};
use crate::model::{Policy, Stamped, Time, Timings};

const RECENT_READS: usize = 5;
/// A finding about a disk outlasts this many timings without a sync.
const IDLE_TIMINGS: u8 = 6;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SlowWatch {
    reads: VecDeque<u64>,
    resent_so_far: Option<u64>,
    /// In milliseconds, microseconds and segments.
    read: Sign,
    sync: Sign,
    loss: Sign,
    last: Option<Stamped<Timings>>,
    suspects: BTreeMap<u64, Suspect>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Sign {
    usual: u64,
    /// The value that raised it. A later one may come from a fault that began during the timing.
    raised_by: u64,
    is_raised: bool,
}

impl Sign {
    fn record(&mut self, value: u64, margin: u64) {
        // What is usual follows a fall slowly, and the end of an outage at once.
        let floor = if value < self.usual / 10 { value * 2 } else { self.usual - self.usual.div_ceil(32) };
        self.usual = self.usual.min(value.max(floor));
        if !self.is_raised {
            self.raised_by = value;
        }
        self.is_raised |= value >= self.usual.saturating_mul(2).saturating_add(margin);
    }

    fn settle(&mut self, is_harmless: bool) {
        (self.usual, self.is_raised) =
            (if is_harmless { self.usual.max(self.raised_by) } else { self.usual }, false);
    }
}

#[derive(Serialize, Deserialize)]
struct Suspect {
    slow: Slow,
    is_confirmed: bool,
    misses: u8,
}

impl SlowWatch {
    pub fn record_read(&mut self, took: Duration) {
        self.reads.push_front(took.as_millis() as u64);
        self.reads.truncate(RECENT_READS);
        let mut sorted = Vec::from(self.reads.clone());
        sorted.sort_by(|a, b| b.cmp(a));
        // One late read is chance, unless it is far later.
        let second = sorted.get(1).copied().unwrap_or(0);
        self.read.record(second.max(self.reads[0] / 8), 3);
    }

    pub fn record_sync(&mut self, mean: Duration) {
        self.sync.record(mean.as_micros() as u64, 2000);
    }

    pub fn record_resent(&mut self, so_far: u64) {
        let before = self.resent_so_far.replace(so_far).unwrap_or(so_far);
        self.loss.record(so_far.saturating_sub(before), 2);
    }

    pub fn record(&mut self, timings: &Timings, local_id: Option<u64>, now: Time, policy: &Policy) {
        let earlier = self.last.as_ref().filter(|last| now - last.at <= policy.interval * 30);
        let mut found = slow_members(timings, earlier.map(|last| &last.value), local_id);
        let is_harmless = found.is_empty();
        self.read.settle(is_harmless);
        self.loss.settle(is_harmless);
        self.sync.settle(is_harmless && local_id.is_some_and(|id| saw_syncs(timings, id)));
        self.suspects.retain(|id, suspect| match found.get(id) {
            Some(slow) if slow.has_cause_of(suspect.slow) => {
                *suspect = Suspect { slow: *slow, is_confirmed: true, misses: 0 };
                found.remove(id).is_some()
            }
            other => {
                let is_idle =
                    other.is_none() && matches!(suspect.slow, Slow::Wal(_)) && !saw_syncs(timings, *id);
                suspect.misses = suspect.misses.saturating_add(1);
                suspect.misses <= if is_idle { IDLE_TIMINGS } else { suspect.is_confirmed.into() }
            }
        });
        for (id, slow) in found {
            // The quickest of twenty answers is no chance, and on such a link a second timing takes long.
            let is_confirmed = matches!(slow, Slow::Delay(figures) if figures.own >= policy.timeout / 30);
            self.suspects.entry(id).or_insert(Suspect { slow, is_confirmed, misses: 0 });
        }
        self.last = Some(Stamped { at: now, value: timings.clone() });
    }

    /// In intervals from the start of one timing to the next. `None` while none is wanted.
    pub fn pace(&self) -> Option<u32> {
        if self
            .suspects
            .values()
            .any(|it| !it.is_confirmed && it.misses == 0 || it.is_confirmed && it.misses == 1)
        {
            Some(1)
        } else if !self.suspects.is_empty() {
            Some(10)
        } else {
            // The first read also waits for its connection.
            let is_settled = self.reads.len() == RECENT_READS;
            (is_settled && [&self.read, &self.sync, &self.loss].iter().any(|sign| sign.is_raised))
                .then_some(4)
        }
    }

    pub fn slow(&self) -> BTreeMap<u64, Slow> {
        self.suspects.iter().filter(|(_, it)| it.is_confirmed).map(|(id, it)| (*id, it.slow)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_that_begins_during_a_timing_is_not_taken_for_the_usual() {
        let mut sign = Sign::default();
        [4, 300].into_iter().for_each(|value| sign.record(value, 3));
        for is_raised_again in [true, false] {
            sign.settle(true);
            sign.record(300, 3);
            assert_eq!(sign.is_raised, is_raised_again);
        }
    }
}
