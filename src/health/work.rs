//! Slow or stuck: what a series of readings of etcd's threads says.
//!
//! A member at work is never idle: at every instant a thread is runnable, however little CPU it is granted,
//! or waits for I/O that completes. One that only turns clients away is idle in between.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Threads, Time, Written, named};

/// In one timeout. Not 30, which by default would keep step with the 100 ms period of a CPU limit.
pub const READINGS: u32 = 32;
const FEWEST_READINGS: usize = 12;
/// A reading can miss a goroutine that moves between threads, so one in this many may find none at work.
const ONE_IDLE_IN: usize = 16;
/// The WAL of a stuck member goes on syncing. Beside that, work takes at least this share of the time.
const SHARE_BESIDE_WAL: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Cpu,
    Disk,
    /// A thread has woken from a long wait, or the device that it waits for has written something.
    SlowDisk,
    None,
}

named!(
    /// The file that a blocked thread may be syncing.
    Suspect { Db = "db", Wal = "wal", Either = "either", Neither = "neither",
        /// Either, on a disk known to be slow. One reading of its device may fall between two writes.
        Slow = "slow" }
);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Reading {
    at: Time,
    computes: bool,
    /// Threads in I/O that is not known to be stuck.
    in_io: u32,
}

impl Reading {
    fn is_busy(&self) -> bool {
        self.computes || self.in_io > 0
    }
}

/// Of all readings so far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    readings: u64,
    busy: u64,
}

impl Tally {
    /// Over a long time, a lower share than in one timeout rules out chance.
    pub fn shows_work_since(self, earlier: Self) -> bool {
        self.busy.saturating_sub(earlier.busy) as f64
            >= 0.9 * self.readings.saturating_sub(earlier.readings) as f64
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadHistory {
    /// Reaching one timeout back, or two where the sidecar is too starved to take enough in one.
    readings: VecDeque<Reading>,
    /// By blocked thread: its context switches, and since when they stand still.
    blocked: BTreeMap<i32, (u64, Time)>,
    woke_at: Option<Time>,
    cpu_ticks: u64,
    pub ran_at: Option<Time>,
    /// At the last reading, a thread had long been in state `D`.
    waits_in_kernel: bool,
    written: Option<(Time, Written)>,
    db_moved_at: Option<Time>,
    wal_moved_at: Option<Time>,
    pub tally: Tally,
}

impl ThreadHistory {
    pub fn record(&mut self, threads: &Threads, now: Time, timeout: Duration) {
        let last = self.readings.back().map(|reading| reading.at).filter(|last| now - *last <= timeout);
        let has_run = std::mem::replace(&mut self.cpu_ticks, threads.cpu_ticks) != threads.cpu_ticks;
        self.ran_at = last.and(has_run.then_some(now).or(self.ran_at));
        let mut before = std::mem::take(&mut self.blocked);
        before.retain(|_, _| last.is_some());
        let (mut in_io, mut is_held) = (0, false);
        self.waits_in_kernel = false;
        for thread in &threads.blocked {
            let same_wait =
                before.get(&thread.id).filter(|(switches, _)| *switches == thread.context_switches);
            let since = same_wait.map(|(_, since)| *since);
            match since {
                Some(since) if now - since >= timeout / 2 => {
                    is_held = true;
                    self.waits_in_kernel |= !thread.is_traced;
                }
                // A tracer stops every system call for an instant.
                None if thread.is_traced => {}
                _ => in_io += 1,
            }
            self.blocked.insert(thread.id, (thread.context_switches, since.unwrap_or(now)));
        }
        let has_woken = |(id, wait): (&i32, &(u64, Time))| {
            last.is_some_and(|last| last - wait.1 >= timeout / 2) && self.blocked.get(id) != Some(wait)
        };
        self.woke_at = before.iter().any(has_woken).then_some(now).or(self.woke_at);

        // Beside a thread that never wakes, CPU goes only to clients that cannot be served.
        let reading = Reading { at: now, computes: threads.runnable && !is_held, in_io };
        self.tally.readings = self.tally.readings.saturating_add(1);
        self.tally.busy = self.tally.busy.saturating_add(reading.is_busy().into());
        self.readings.push_back(reading);
        while self.readings.front().is_some_and(|first| {
            now - first.at > timeout * if self.readings.len() > FEWEST_READINGS { 1 } else { 2 }
        }) || self.readings.len() > 2 * READINGS as usize
        {
            self.readings.pop_front();
        }
    }

    /// Even an idle etcd uses a tick every second or two, and a frozen one none.
    pub fn has_run_lately(&self, now: Time, timeout: Duration) -> bool {
        self.ran_at.is_some_and(|at| now - at <= timeout * 4)
    }

    pub fn record_devices(&mut self, written: Written, now: Time, timeout: Duration) {
        let Some((at, before)) = self.written.replace((now, written)) else { return };
        let is_news = |grew: bool| (grew && now - at <= timeout).then_some(now);
        self.db_moved_at = is_news(written.db != before.db).or(self.db_moved_at);
        self.wal_moved_at = is_news(written.wal != before.wal).or(self.wal_moved_at);
    }

    /// For how long a thread has been blocked without waking, once that is more than a moment.
    pub fn held_for(&self, now: Time, timeout: Duration) -> Option<Duration> {
        let last = self.readings.back().filter(|last| now - last.at <= timeout)?;
        self.blocked.values().map(|(_, since)| last.at - *since).max().filter(|held| *held >= timeout / 2)
    }

    /// How many of the last timeout's readings found a thread at work, and how many there are.
    pub fn busy_readings(&self) -> (usize, usize) {
        (self.readings.iter().filter(|reading| reading.is_busy()).count(), self.readings.len())
    }

    /// `None` on too few readings. `wal_share` is the share of the time that went into WAL syncs that finished.
    pub fn work(&self, now: Time, timeout: Duration, wal_share: f64, suspect: Suspect) -> Option<Work> {
        // Others may be writing to that device. But then it works, and a sync on it will end.
        let moved_at = match suspect {
            Suspect::Db => self.db_moved_at,
            Suspect::Wal => self.wal_moved_at,
            Suspect::Either => self.db_moved_at.max(self.wal_moved_at),
            Suspect::Neither => None,
            Suspect::Slow => Some(now),
        };
        if self.woke_at.max(moved_at.filter(|_| self.waits_in_kernel)).is_some_and(|at| now - at <= timeout) {
            return Some(Work::SlowDisk);
        }
        let recent = || self.readings.iter().filter(|reading| now - reading.at <= timeout * 2);
        self.readings.back().filter(|last| now - last.at <= timeout)?;
        let count = Some(recent().count()).filter(|count| *count >= FEWEST_READINGS)?;
        let share =
            |of: fn(&Reading) -> u32| recent().map(|it| f64::from(of(it))).sum::<f64>() / count as f64;
        let (cpu, disk) = (share(|it| it.computes.into()), (share(|it| it.in_io) - wal_share).max(0.0));
        let idle = recent().filter(|reading| !reading.is_busy()).count();
        Some(match idle <= count / ONE_IDLE_IN && cpu + disk >= SHARE_BESIDE_WAL {
            true if cpu >= disk => Work::Cpu,
            true => Work::Disk,
            false => Work::None,
        })
    }
}
