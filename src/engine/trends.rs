//! What only a history of the local member shows. It outlasts etcd's restarts.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::findings::{Observed, RECENT};
use crate::model::{CanaryStep, Hashing, Observation, Policy, Scrape, Space, Time};

const MAX_EVENTS: usize = 100;
/// One size every 60 intervals, so by default for an hour.
const MAX_SIZES: usize = 60;
const FEWEST_SIZES: usize = 6;
/// Watchers that start from an old revision are slow for a moment.
const SLOW_WATCHER_INTERVALS: u32 = 20;
/// A peer may take longer over a compaction than this member.
const HASH_ATTEMPTS: u8 = 4;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trends {
    pub leader_changes: u64,
    term: Option<u64>,
    elections: VecDeque<Time>,
    restarts: VecDeque<Time>,
    restarts_so_far: u64,
    canary: Option<(CanaryStep, bool)>,
    slow_watchers: Option<(Time, u64)>,
    space: Option<Space>,
    /// The bytes left below the quota, and on the disk.
    room: VecDeque<(Time, Option<u64>, Option<u64>)>,
    last_scrape: Option<LastScrape>,
    compaction: Option<Compaction>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct LastScrape {
    start_time: Option<u64>,
    leader_changes: u64,
    compact_revision: i64,
    compacted_at: u64,
}

/// One that began while we watched, and whose hashes have not been compared.
#[derive(Serialize, Deserialize)]
struct Compaction {
    revision: i64,
    /// When the one before it ended, in seconds since 1970.
    after: u64,
    ended_at: Option<u64>,
    attempts: u8,
}

impl Trends {
    pub fn record(&mut self, observation: &Observation, has_status: bool, now: Time, policy: &Policy) {
        match observation {
            Observation::Status(Ok(status)) if status.leader_id != 0 => {
                let last = self.term.replace(status.term);
                if last.is_some_and(|term| term != status.term) {
                    self.count_election(now);
                }
            }
            Observation::Scrape(Ok(scrape)) => self.record_scrape(scrape, has_status, now, policy),
            Observation::Space(space) => self.space = *space,
            Observation::Canary(stuck) => {
                self.canary = stuck.map(|step| (step, self.canary.is_some_and(|(last, _)| last == step)))
            }
            Observation::Disconnected => (self.canary, self.slow_watchers) = (None, None),
            _ => {}
        }
    }

    fn count_election(&mut self, now: Time) {
        self.leader_changes = self.leader_changes.saturating_add(1);
        self.elections.push_front(now);
        self.elections.truncate(MAX_EVENTS);
    }

    pub fn record_restarts(&mut self, so_far: u64, now: Time) {
        if std::mem::replace(&mut self.restarts_so_far, so_far) < so_far {
            self.restarts.push_front(now);
            self.restarts.truncate(MAX_EVENTS);
        }
    }

    fn record_scrape(&mut self, scrape: &Scrape, has_status: bool, now: Time, policy: &Policy) {
        let Scrape { start_time, leader_changes, ref upkeep, .. } = *scrape;
        let (compact_revision, compacted_at) = (upkeep.compact_revision, upkeep.compacted_at);
        let last = self.last_scrape.replace(LastScrape {
            start_time,
            leader_changes,
            compact_revision,
            compacted_at,
        });
        let last = last.filter(|last| last.start_time == start_time);
        if !has_status && last.is_some_and(|last| last.leader_changes < leader_changes) {
            self.count_election(now);
        }
        match last {
            None => self.compaction = None,
            Some(last) if last.compact_revision < compact_revision => {
                let (revision, after) = (compact_revision, last.compacted_at);
                self.compaction = Some(Compaction { revision, after, ended_at: None, attempts: 0 });
            }
            _ => {}
        }
        if let Some(compaction) = self.compaction.as_mut().filter(|it| compacted_at > it.after) {
            compaction.ended_at = Some(compacted_at);
        }
        let since = self.slow_watchers.map_or(now, |(since, _)| since);
        self.slow_watchers = (upkeep.slow_watchers > 0).then_some((since, upkeep.slow_watchers));
        if self.room.back().is_none_or(|(at, ..)| now - *at >= policy.interval * 59) {
            let below_quota =
                scrape.db_quota.zip(scrape.db_size).map(|(quota, size)| quota.saturating_sub(size));
            self.room.push_back((now, below_quota, self.space.map(|space| space.free)));
            self.room.drain(..self.room.len().saturating_sub(MAX_SIZES));
        }
    }

    /// A compaction runs, or watchers are slow, and only further scrapes show the end.
    pub fn awaits_a_scrape(&self) -> bool {
        self.slow_watchers.is_some() || self.compaction.as_ref().is_some_and(|it| it.ended_at.is_none())
    }

    pub fn hashing(&self) -> Hashing {
        match self.compaction {
            // The peers' clocks may differ from ours, but by less than half the time between two compactions.
            Some(Compaction { revision, after, ended_at: Some(ended), .. }) => Hashing::Cached {
                revision,
                ended_after: after.midpoint(ended).max(ended.saturating_sub(600)),
            },
            _ => Hashing::None,
        }
    }

    pub fn record_hashes(&mut self, are_complete: bool) {
        self.compaction.take_if(|it| {
            it.attempts = it.attempts.saturating_add(it.ended_at.is_some().into());
            it.ended_at.is_some() && are_complete || it.attempts >= HASH_ATTEMPTS
        });
    }

    pub fn observed(&self, now: Time, policy: &Policy) -> Observed {
        let recent = |events: &VecDeque<Time>| events.iter().take_while(|at| now - **at <= RECENT).count();
        let has_lasted = |(since, _): &(Time, u64)| now - *since >= policy.interval * SLOW_WATCHER_INTERVALS;
        Observed {
            elections: recent(&self.elections),
            restarts: recent(&self.restarts),
            canary: self.canary.filter(|(_, is_repeated)| *is_repeated).map(|(step, _)| step),
            slow_watchers: self.slow_watchers.filter(has_lasted).map(|(_, count)| count),
            space: self.space,
            quota_lasts: time_left(self.room.iter().filter_map(|(at, room, _)| Some((*at, (*room)?)))),
            space_lasts: time_left(self.room.iter().filter_map(|(at, _, room)| Some((*at, (*room)?)))),
            ..Observed::default()
        }
    }
}

/// By the slower of the two halves, so that a single step is no trend.
fn time_left(room: impl Iterator<Item = (Time, u64)> + Clone) -> Option<Duration> {
    let count = Some(room.clone().count()).filter(|count| *count >= FEWEST_SIZES)?;
    let [first, middle, last] = [0, count / 2, count - 1].map(|index| room.clone().nth(index));
    let rate = |(from, before): (Time, u64), (to, after): (Time, u64)| {
        before.saturating_sub(after) as f64 / (to - from).as_secs_f64()
    };
    Duration::try_from_secs_f64(last?.1 as f64 / rate(first?, middle?).min(rate(middle?, last?))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_has_a_time_left_and_a_step_or_a_defrag_has_none() {
        let left =
            |room: &[u64]| time_left((0..).map(|minute| Time(minute * 60_000)).zip(room.iter().copied()));
        assert_eq!(left(&[660, 600, 540, 480, 420, 360]), Some(Duration::from_secs(360)));
        for room in [&[660, 600, 540][..], &[660, 660, 660, 660, 100, 100], &[660, 600, 540, 480, 420, 900]] {
            assert_eq!(left(room), None);
        }
    }
}
