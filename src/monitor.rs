//! Feeds events to the decision, and keeps what the routes answer from.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use tokio::sync::{mpsc, watch};

use crate::health::{self, Health, Observation, Policy, Sample, State, TICK, Verdict};
use crate::metrics::Metrics;
use crate::observe::{Certificate, Event, Topic};

const MAX_TRANSITIONS: usize = 100;

#[derive(Clone)]
pub struct Transition {
    pub at: SystemTime,
    pub from: Option<State>,
    pub to: State,
    pub reason: String,
}

/// The verdict with all that stands around it.
pub struct Report {
    pub verdict: Arc<Verdict>,
    pub warnings: Vec<String>,
    pub expiries: BTreeMap<Certificate, SystemTime>,
    /// Oldest first, and never empty.
    pub transitions: Vec<Transition>,
}

pub struct Monitor {
    inner: Mutex<Inner>,
    pub metrics: Metrics,
    pub policy: Policy,
    /// Told of each new survey.
    surveyed: watch::Sender<()>,
}

struct Inner {
    health: Health,
    verdict: Arc<Verdict>,
    decided_at: Instant,
    transitions: VecDeque<Transition>,
    expiries: BTreeMap<Certificate, SystemTime>,
    notices: BTreeMap<Topic, String>,
    logged_warnings: Vec<String>,
    /// When to log why the state is still `unknown`. Cleared by that, or by the first transition.
    explain_at: Option<Instant>,
}

impl Monitor {
    pub fn new(policy: Policy) -> prometheus::Result<Self> {
        let now = Instant::now();
        let mut health = Health::new(policy.clone(), now);
        let verdict = health.step(None, now);
        let first = Transition {
            at: SystemTime::now(),
            from: None,
            to: verdict.state,
            reason: verdict.reason.clone(),
        };
        let inner = Inner {
            health,
            verdict: Arc::new(verdict),
            decided_at: now,
            transitions: [first].into(),
            expiries: BTreeMap::new(),
            notices: BTreeMap::new(),
            logged_warnings: Vec::new(),
            explain_at: Some(now + policy.freshness()),
        };
        Ok(Self {
            inner: Mutex::new(inner),
            metrics: Metrics::new()?,
            policy,
            surveyed: watch::Sender::default(),
        })
    }

    pub async fn run(self: Arc<Self>, events: mpsc::Receiver<Event>) {
        self.run_until(events, |_| false).await;
    }

    pub async fn run_until(&self, mut events: mpsc::Receiver<Event>, done: impl Fn(State) -> bool) {
        while !done(self.lock().verdict.state) {
            let pace =
                if self.lock().verdict.state == State::Serving { self.policy.freshness() } else { TICK };
            match tokio::time::timeout(pace, events.recv()).await {
                Ok(Some(event)) => self.take(event),
                Ok(None) => return,
                Err(_) => self.step(&mut self.lock(), None),
            }
        }
    }

    pub fn verdict(&self) -> Arc<Verdict> {
        self.current().verdict.clone()
    }

    /// Waits for a survey that began after `asked`: a peer may have stopped since the last one.
    pub async fn safe_to_stop(&self, asked: Instant) -> (bool, String) {
        let mut surveyed = self.surveyed.subscribe();
        let fresh = async {
            loop {
                if let Some(survey) = self.lock().health.survey_since(asked) {
                    return survey.safe_to_stop();
                }
                let _ = surveyed.changed().await;
            }
        };
        // The survey under way, and then ours.
        let limit = self.policy.longest_survey() * 2 + self.policy.interval;
        tokio::time::timeout(limit, fresh)
            .await
            .unwrap_or((false, "no fresh look at the peers could be had".into()))
    }

    pub fn report(&self) -> Report {
        let inner = self.current();
        Report {
            verdict: inner.verdict.clone(),
            warnings: inner.warnings(),
            expiries: inner.expiries.clone(),
            transitions: inner.transitions.iter().cloned().collect(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Decides anew if need be, so that evidence decays even when every other task is dead.
    fn current(&self) -> MutexGuard<'_, Inner> {
        let mut inner = self.lock();
        if inner.decided_at.elapsed() > TICK {
            self.step(&mut inner, None);
        }
        inner
    }

    fn take(&self, event: Event) {
        let mut inner = self.lock();
        match event {
            Event::Sample(sample) => {
                let is_survey = matches!(sample.observation, Observation::Survey(_));
                self.step(&mut inner, Some(sample));
                self.surveyed.send_if_modified(|()| is_survey);
            }
            Event::Call(source, duration, error) => self.metrics.count_call(source, duration, error),
            Event::Expiry(certificate, at) => drop(inner.expiries.insert(certificate, at)),
            Event::Notice(topic, Some(notice)) => drop(inner.notices.insert(topic, notice)),
            Event::Notice(topic, None) => drop(inner.notices.remove(&topic)),
        }
    }

    fn step(&self, inner: &mut Inner, sample: Option<Sample>) {
        inner.decided_at = Instant::now();
        let verdict = inner.health.step(sample, inner.decided_at);
        let (from, to) = (inner.verdict.state, verdict.state);
        if from != to {
            if matches!(to, State::Down | State::Wedged | State::Stalled | State::Corrupt) {
                tracing::warn!(
                    from = from.name(),
                    state = to.name(),
                    reason = verdict.reason,
                    "state changed"
                );
            } else {
                tracing::info!(
                    from = from.name(),
                    state = to.name(),
                    reason = verdict.reason,
                    "state changed"
                );
            }
            if inner.transitions.len() == MAX_TRANSITIONS {
                inner.transitions.pop_front();
            }
            let reason = verdict.reason.clone();
            inner.transitions.push_back(Transition { at: SystemTime::now(), from: Some(from), to, reason });
            self.metrics.count_transition(to);
            inner.explain_at = None;
        } else if inner.explain_at.take_if(|at| *at <= inner.decided_at).is_some() {
            tracing::warn!(state = to.name(), reason = verdict.reason, "no verdict since the start");
        }
        inner.verdict = Arc::new(verdict);
        let warnings = inner.warnings();
        for warning in warnings.iter().filter(|warning| !inner.logged_warnings.contains(warning)) {
            tracing::warn!("{warning}");
        }
        inner.logged_warnings = warnings;
    }
}

impl Inner {
    fn warnings(&self) -> Vec<String> {
        let now = SystemTime::now();
        let expiring =
            self.expiries.iter().filter_map(|(which, at)| health::about_certificate(which.name(), *at, now));
        self.verdict.warnings.iter().chain(self.notices.values()).cloned().chain(expiring).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::health::{Read, Status};

    #[test]
    fn a_verdict_decays_when_every_task_has_died() {
        let timeout = Duration::from_millis(500);
        let monitor = Monitor::new(Policy {
            interval: timeout,
            timeout,
            stall_timeout: timeout,
            busy_timeout: timeout,
            client_address: "client".into(),
            metrics_address: None,
            peer_address: None,
        })
        .unwrap();
        let began = Instant::now();
        let until = |state, each_turn: &dyn Fn()| {
            while monitor.verdict().state != state {
                assert!(began.elapsed() < Duration::from_secs(45), "never {state:?}");
                each_turn();
                std::thread::sleep(TICK);
            }
        };
        until(State::Serving, &|| {
            let status = Observation::Status(Status { leader_id: 1, ..Status::default() });
            for observation in
                [status, Observation::Serializable(Read::Ok), Observation::Linearizable(Read::Ok)]
            {
                monitor.take(Event::Sample(Sample { began: Instant::now(), observation }));
            }
        });
        until(State::Unknown, &|| ());
    }
}
