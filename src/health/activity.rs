//! What a series of scrapes says that no single one can: is raft sending and hearing, and how slow is the disk?

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Policy, Scrape, Stamped, Time, Timing};

/// Each peer has two streams, which send a keepalive of up to 30 bytes every 5/3 s, raft or no raft.
const KEEPALIVE_BYTES_PER_SECOND: u64 = 38;
const KEEPALIVE_BURST_BYTES: u64 = 70;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    last: Option<(Time, Scrape)>,
    /// The time spent in WAL syncs so far, reaching one timeout back.
    wal_micros: VecDeque<(Time, u64)>,
    /// When a raft message last arrived.
    heard_at: Option<Time>,
    /// By peer, the bytes that keepalives do not account for. They add up until they overflow, so
    /// raft is noticed however slow its heartbeat.
    surplus: BTreeMap<u64, u64>,
    quiet_since: Option<Time>,
    /// The mean of the last ones that were seen to finish, and when they were seen.
    pub wal_sync: Option<Stamped<Duration>>,
    pub backend_commit: Option<Stamped<Duration>>,
    slow_sync_at: Option<Time>,
}

impl Activity {
    pub fn record(&mut self, scrape: Scrape, now: Time, policy: &Policy) {
        let mean = |of: fn(&Scrape) -> Timing| {
            let before = self.last.as_ref().map(|(_, last)| of(last)).unwrap_or_default();
            Some(Stamped { at: now, value: of(&scrape).mean_since(before)? })
        };
        (self.wal_sync, self.backend_commit) = (
            mean(|scrape| scrape.wal_syncs).or(self.wal_sync.clone()),
            mean(|scrape| scrape.backend_commits).or(self.backend_commit.clone()),
        );
        let is_slow = |sync: &Stamped<Duration>| sync.at == now && sync.value >= policy.timeout / 3;
        if self.wal_sync.iter().chain(&self.backend_commit).any(is_slow) {
            self.slow_sync_at = Some(now);
        }
        match self.last.take().filter(|(at, _)| now - *at <= policy.freshness()) {
            Some((at, before)) => {
                if self.raft_sent(&before, &scrape, now - at) {
                    self.quiet_since = Some(now);
                }
                self.heard_at =
                    (scrape.received_bytes > before.received_bytes).then_some(now).or(self.heard_at);
            }
            None => {
                (self.quiet_since, self.wal_micros, self.surplus) =
                    (Some(now), VecDeque::new(), BTreeMap::new())
            }
        }
        self.wal_micros.push_back((now, scrape.wal_syncs.micros));
        while self.wal_micros.get(1).is_some_and(|(at, _)| now - *at >= policy.timeout) {
            self.wal_micros.pop_front();
        }
        self.last = Some((now, scrape));
    }

    fn raft_sent(&mut self, before: &Scrape, after: &Scrape, elapsed: Duration) -> bool {
        // A message that could not be delivered still came from a turning raft loop.
        let mut sent = after.send_failures > before.send_failures;
        self.surplus.retain(|peer, _| after.sent_bytes.contains_key(peer));
        for (peer, total) in &after.sent_bytes {
            let bytes = total.saturating_sub(before.sent_bytes.get(peer).copied().unwrap_or(0));
            let surplus = self.surplus.entry(*peer).or_default();
            let keepalives = (KEEPALIVE_BYTES_PER_SECOND * elapsed.as_millis() as u64 + 500) / 1000;
            *surplus = surplus.saturating_add(bytes).saturating_sub(keepalives);
            if *surplus > KEEPALIVE_BURST_BYTES {
                *surplus = 0;
                sent = true;
            }
        }
        sent
    }

    /// The backend has answered, so a defrag or snapshot in the last scrape can excuse nothing more.
    pub fn forget_blocking_work(&mut self) {
        if let Some((_, scrape)) = &mut self.last {
            scrape.defragmenting.take_if(|active| *active);
            scrape.applying_snapshot = false;
        }
    }

    /// The latest scrape of this run, however old: `/metrics` can hang in the very defrag it reported.
    pub fn last(&self) -> Option<(Time, &Scrape)> {
        self.last.as_ref().map(|(at, scrape)| (*at, scrape))
    }

    /// The share of the last timeout that went into WAL syncs that finished. 0 without recent scrapes.
    pub fn wal_share(&self, now: Time, policy: &Policy) -> f64 {
        match (self.wal_micros.front(), self.wal_micros.back()) {
            (Some((from, before)), Some((to, after))) if from < to && now - *to <= policy.timeout => {
                (after.saturating_sub(*before) as f64 / (*to - *from).as_micros() as f64).min(1.0)
            }
            _ => 0.0,
        }
    }

    /// Whether a sync was slow since shortly before that time.
    pub fn was_slow_since(&self, time: Option<Time>, policy: &Policy) -> bool {
        self.slow_sync_at.is_some_and(|at| time.is_none_or(|time| time - at <= policy.stall_timeout))
    }

    /// Whether raft messages have gone on arriving while it sent none.
    pub fn hears_and_is_silent(&self, now: Time, policy: &Policy) -> bool {
        let (Some(heard), Some(since)) = (self.heard_at, self.quiet_since) else { return false };
        now - heard < policy.timeout && heard - since >= policy.timeout / 2
    }

    /// Whether scrapes up to now show raft sending nothing for a while.
    pub fn raft_is_quiet(&self, now: Time, policy: &Policy) -> bool {
        let (Some((at, _)), Some(since)) = (self.last(), self.quiet_since) else { return false };
        now - at <= policy.freshness() && at - since >= policy.timeout / 2
    }
}
