//! What a series of scrapes says that no single one can: is etcd computing, and is raft sending?

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::{Policy, Scrape};

/// A stuck etcd uses about 0.02 cores. One at work uses all it gets, even under a limit of 0.1.
pub const BUSY_CORES: f64 = 0.07;
/// A scrape, ours or anyone's, costs etcd 6 to 12 ms, which must not pass for work.
const SCRAPE_CPU_SECONDS: f64 = 0.015;
/// Each peer has two streams, which send a keepalive of up to 30 bytes every 5/3 s, raft or no raft.
const KEEPALIVE_BYTES_PER_SECOND: f64 = 38.0;
const KEEPALIVE_BURST_BYTES: f64 = 70.0;

#[derive(Debug, Default)]
pub struct Activity {
    last: Option<(Instant, Scrape)>,
    /// CPU totals less the cost of scrapes, reaching one timeout back.
    cpu: VecDeque<(Instant, f64)>,
    /// By peer, the bytes that keepalives do not account for. They add up until they overflow, so
    /// raft is noticed however slow its heartbeat.
    surplus: BTreeMap<u64, f64>,
    quiet_since: Option<Instant>,
}

impl Activity {
    pub fn record(&mut self, scrape: Scrape, now: Instant, policy: &Policy) {
        match self.last.take().filter(|(at, _)| now - *at <= policy.freshness()) {
            Some((at, before)) => {
                if self.raft_sent(&before, &scrape, now - at) {
                    self.quiet_since = Some(now);
                }
            }
            None => *self = Self { quiet_since: Some(now), ..Self::default() },
        }
        let overhead = SCRAPE_CPU_SECONDS * scrape.scrapes as f64;
        self.cpu.extend(scrape.cpu_seconds.map(|total| (now, total - overhead)));
        while self.cpu.get(1).is_some_and(|(at, _)| now - *at >= policy.timeout) {
            self.cpu.pop_front();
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
            *surplus =
                (*surplus + bytes as f64 - KEEPALIVE_BYTES_PER_SECOND * elapsed.as_secs_f64()).max(0.0);
            if *surplus > KEEPALIVE_BURST_BYTES {
                *surplus = 0.0;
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
    pub fn last(&self) -> Option<(Instant, &Scrape)> {
        self.last.as_ref().map(|(at, scrape)| (*at, scrape))
    }

    /// Since etcd started, less the cost of scrapes.
    pub fn cpu_seconds(&self) -> Option<f64> {
        self.cpu.back().map(|(_, total)| *total)
    }

    /// Whether etcd uses far more CPU than a stuck one, once enough scrapes tell.
    pub fn is_computing(&self, policy: &Policy) -> Option<bool> {
        let ((from, before), (to, after)) = (self.cpu.front()?, self.cpu.back()?);
        let span = *to - *from;

        (span >= policy.timeout / 2).then(|| after - before > BUSY_CORES * span.as_secs_f64())
    }

    /// Whether scrapes up to now show raft sending nothing for a while.
    pub fn raft_is_quiet(&self, now: Instant, policy: &Policy) -> bool {
        let (Some((at, _)), Some(since)) = (self.last(), self.quiet_since) else { return false };
        now - at <= policy.freshness() && at - since >= policy.timeout / 2
    }
}
