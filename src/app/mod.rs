//! The sidecar's loop: it gives the collectors the engine's plan, and the engine their samples.

mod journal;
mod log;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use tokio::sync::{Notify, watch};

use crate::clock::now;
use crate::collect::Collectors;
use crate::config::Connection;
use crate::engine::{Engine, TICK, Verdict};
use crate::findings;
use crate::health::State;
use crate::model::{Observation, Policy, Sample, Time};
use crate::output::Counters;
use crate::recording::Recorder;
use crate::report::Report;
use journal::Journal;

/// Holds what the routes answer from.
pub struct App {
    inner: Mutex<Inner>,
    pub counters: Counters,
    pub policy: Policy,
    /// Told of each new snapshot of the cluster.
    snapshots: watch::Sender<()>,
    plan_changed: Notify,
}

struct Inner {
    engine: Engine,
    recorder: Recorder,
    journal: Journal,
}

impl App {
    pub fn new(policy: Policy, connection: &Connection) -> prometheus::Result<Self> {
        let (mut engine, mut recorder) = (Engine::new(policy.clone()), Recorder::default());
        let journal = Journal::new(recorder.step(&mut engine, None, now()), &policy, connection);
        Ok(Self {
            inner: Mutex::new(Inner { engine, recorder, journal }),
            counters: Counters::new()?,
            policy,
            snapshots: watch::Sender::default(),
            plan_changed: Notify::new(),
        })
    }

    pub async fn run_until(&self, mut collectors: Collectors, done: impl Fn(State) -> bool) {
        while !done(self.lock().journal.verdict.state()) {
            let plan = self.lock().engine.plan(now());
            plan.tasks.into_iter().for_each(|task| collectors.spawn(task));
            if plan.redial {
                collectors.redial();
            }
            let sample = tokio::select! {
                sample = collectors.next_sample() => Some(sample),
                () = tokio::time::sleep(plan.next_step - now()) => None,
                () = self.plan_changed.notified() => continue,
            };
            self.step(&mut self.lock(), sample.as_ref());
        }
    }

    pub fn verdict(&self) -> Arc<Verdict> {
        self.current().journal.verdict.clone()
    }

    pub fn report(&self) -> Report {
        self.current().journal.report()
    }

    pub fn recording(&self) -> impl Iterator<Item = Vec<u8>> + use<> {
        self.current().recorder.chunks(SystemTime::now() - (now() - Time(0)))
    }

    /// Waits for a new snapshot: a peer may have stopped since the last one.
    pub async fn safe_to_stop(&self) -> (bool, String) {
        let (asked, mut snapshots) = (now(), self.snapshots.subscribe());
        self.lock().engine.refresh_peers();
        self.plan_changed.notify_one();
        let fresh = async {
            loop {
                let _ = snapshots.changed().await;
                let journal = &self.current().journal;
                if journal.verdict.cluster.as_ref().is_some_and(|cluster| cluster.at >= asked)
                    && let Some(answer) = journal.judge(findings::safe_to_stop)
                {
                    return answer;
                }
            }
        };
        // The snapshot under way, and then ours.
        let limit = self.policy.longest_snapshot() * 2 + self.policy.interval;
        tokio::time::timeout(limit, fresh)
            .await
            .unwrap_or((false, "the peers could not be sampled in time".into()))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Decides anew if need be, so that evidence decays even when every other task is dead.
    fn current(&self) -> MutexGuard<'_, Inner> {
        let mut inner = self.lock();
        if now() - inner.journal.verdict.at > TICK {
            self.step(&mut inner, None);
        }
        inner
    }

    fn step(&self, inner: &mut Inner, sample: Option<&Sample>) {
        let verdict = inner.recorder.step(&mut inner.engine, sample, now());
        if let Some(sample) = sample {
            self.counters.count_sample(sample, verdict.at);
            self.snapshots.send_if_modified(|()| matches!(sample.observation, Observation::Cluster(_)));
        }
        if let Some(state) = inner.journal.record(verdict) {
            self.counters.count_transition(state);
            if state == State::Wedged {
                log::evidence(inner.engine.evidence(), &inner.journal.verdict);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::config::Env;
    use crate::model::Status;

    #[test]
    fn a_verdict_decays_when_every_task_has_died() {
        let timeout = Duration::from_millis(500);
        let connection = Connection::resolve_alone(&Default::default(), &Env::new()).unwrap();
        let app = App::new(connection.policy(timeout, timeout, timeout, timeout), &connection).unwrap();
        let began = Instant::now();
        let until = |state, each_round: &dyn Fn()| {
            while app.verdict().state() != state {
                assert!(began.elapsed() < Duration::from_secs(45), "never {state:?}");
                each_round();
                std::thread::sleep(TICK);
            }
        };
        until(State::Serving, &|| {
            let status = Observation::Status(Ok(Status { leader_id: 1, ..Status::default() }));
            for observation in [status, Observation::Linearizable(Ok(()))] {
                app.step(&mut app.lock(), Some(&Sample { began: now(), observation }));
            }
        });
        until(State::Unknown, &|| ());
    }
}
