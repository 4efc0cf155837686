//! The decision. It is given samples and the time, and does no I/O and reads no clock.

mod activity;
mod checks;
mod clocks;
pub mod cluster;
mod diagnosis;
pub mod doctor;
mod evidence;
mod exclusions;
mod observation;
mod one_look;
mod policy;
#[cfg(test)]
mod tests;
mod verdict;
mod warnings;

use std::sync::Arc;
use std::time::{Duration, Instant};

use clocks::Clocks;
use cluster::{SplitWatch, Survey, Turns};
use diagnosis::{Finding, Limit};
use evidence::{Evidence, View};
pub use exclusions::{Exclusions, Outcome};
use humantime::format_duration;
pub use observation::*;
pub use one_look::is_alive;
pub use policy::Policy;
pub use verdict::{Check, Probe, State, Verdict};
pub use warnings::about_certificate;

/// How often the caller must step while the member is not serving.
pub const TICK: Duration = Duration::from_millis(100);

pub struct Health {
    policy: Policy,
    evidence: Evidence,
    /// Samples begun before this are about an earlier process.
    run_began: Instant,
    last_step: Instant,
    clocks: Clocks,
    denied: Option<String>,
    restarts: Restarts,
    /// With the time when it began.
    survey: Option<(Instant, Arc<Survey>)>,
    split: SplitWatch,
    turns: Turns,
}

impl Health {
    pub fn new(policy: Policy, now: Instant) -> Self {
        Self {
            policy,
            evidence: Evidence::default(),
            run_began: now,
            last_step: now,
            clocks: Clocks::default(),
            denied: None,
            restarts: Restarts::default(),
            survey: None,
            split: SplitWatch::default(),
            turns: Turns::default(),
        }
    }

    /// Moves time on to `now`, takes in the sample if there is one, and decides.
    pub fn step(&mut self, sample: Option<Sample>, now: Instant) -> Verdict {
        self.clocks.advance(now.saturating_duration_since(self.last_step), &self.policy);
        self.last_step = now;
        if let Some(sample) = sample {
            self.record(sample, now);
        }
        self.evidence.froze =
            diagnosis::two_ports_froze(View { evidence: &self.evidence, policy: &self.policy, now });
        let view = View { evidence: &self.evidence, policy: &self.policy, now };
        let finding = diagnosis::reads(view);
        self.clocks.follow(finding.limit, self.evidence.activity.cpu_seconds(), &self.policy);
        if finding.limit == Limit::None {
            self.turns = Turns::default();
        }
        if finding.limit == Limit::Stall
            && let Some(survey) = self.fresh_survey()
        {
            self.turns.record(&survey);
        }
        self.verdict(view, self.apply_timeouts(finding))
    }

    /// The last survey, if it began at `since` or later.
    pub fn survey_since(&self, since: Instant) -> Option<Arc<Survey>> {
        self.survey.as_ref().filter(|(began, _)| *began >= since).map(|(_, survey)| survey.clone())
    }

    fn fresh_survey(&self) -> Option<Arc<Survey>> {
        let (began, survey) = self.survey.as_ref()?;
        let limit = self.policy.survey_interval(survey) + self.policy.longest_survey() * 2;
        (self.last_step - *began <= limit).then(|| survey.clone())
    }

    fn record(&mut self, sample: Sample, now: Instant) {
        if let Observation::Denied(why) = sample.observation {
            self.denied = why;
            return;
        }
        if let Observation::Survey(survey) = sample.observation {
            if now - sample.began <= self.policy.longest_survey() {
                self.split.record(&survey, now, self.policy.stall_timeout);
                self.survey = Some((sample.began, survey));
            }
            return;
        }
        if sample.began < self.run_began {
            return;
        }
        self.restarts.record(&sample.observation);
        if self.shows_new_run(&sample.observation) {
            self.evidence = self.evidence.for_next_run();
            self.run_began = now;
            self.clocks.zero();
        }
        let before = (self.evidence.progress_at, self.evidence.started);
        self.evidence.record(sample, now, &self.policy);
        if before != (self.evidence.progress_at, self.evidence.started) {
            self.clocks.zero();
        }
    }

    fn shows_new_run(&self, observation: &Observation) -> bool {
        match observation {
            Observation::Break => true,
            Observation::Port(port, contact) => match self.evidence.last_contact(*port) {
                // We held no connection meanwhile, so none could break.
                Some(Contact::TimedOut) => contact.obstacle().is_none(),
                Some(Contact::Unreachable(_)) => *port == Port::Client && contact.obstacle().is_none(),
                last => *contact == Contact::Refused && last.is_some_and(Contact::is_bound),
            },
            Observation::Scrape(scrape) => {
                self.evidence.activity.last().is_some_and(|(_, last)| last.start_time != scrape.start_time)
            }
            _ => false,
        }
    }

    fn apply_timeouts(&self, finding: Finding) -> Finding {
        let ahead = || self.turns.waiting_for(&*self.fresh_survey()?);
        let is_overdue = self.clocks.work_is_overdue(&self.policy);
        let (flag, timeout) = if self.clocks.stall_is_overdue(&self.policy) {
            if let Some(ahead) = ahead().filter(|_| !is_overdue) {
                let reason = format!(
                    "most voters stalled together, so this one waits until a restart has cured {ahead}: {}",
                    finding.reason
                );
                return Finding { reason, ..finding };
            }
            ("--stall-timeout", self.policy.stall_timeout)
        } else if is_overdue {
            ("--busy-timeout", self.policy.busy_timeout)
        } else {
            return finding;
        };
        let reason = format!(
            "no progress for {} ({flag}), so restart it: {}",
            format_duration(timeout),
            finding.reason
        );
        Finding { state: State::Wedged, reason, ..finding }
    }

    fn verdict(&self, view: View, mut reads: Finding) -> Verdict {
        if let (State::Unknown, Some(why)) = (reads.state, &self.denied)
            && !reads.reason.contains(why.as_str())
        {
            reads.reason = format!("{}; gRPC fails: {why}", reads.reason);
        }
        let failures = checks::failures(view, &reads);
        let Finding { state, reason, .. } = diagnosis::standing(view, &reads).unwrap_or(reads);
        let cluster = self.fresh_survey();
        let split = self.split.lasting.clone().filter(|_| cluster.is_some());
        Verdict {
            split_brain: split.is_some(),
            cluster,
            cluster_age: self.survey.as_ref().map_or(Duration::ZERO, |(began, _)| view.now - *began),
            state,
            reason,
            failures,
            alarms: self.evidence.alarms.clone().unwrap_or_default(),
            warnings: warnings::about_member(view, state, self.denied.as_deref())
                .into_iter()
                .chain(split)
                .collect(),
            second_hand: self.denied.is_some(),
            role: view.role(),
            facts: self.evidence.facts.clone(),
            restarts: self.restarts.count,
        }
    }
}

/// Counts only certain restarts, each once. A broken connection clears the clocks but proves nothing.
#[derive(Default)]
struct Restarts {
    count: u64,
    was_bound: bool,
    closed_since: bool,
    start_time: Option<f64>,
}

impl Restarts {
    fn record(&mut self, observation: &Observation) {
        match observation {
            Observation::Port(Port::Client, Contact::Refused) => self.closed_since = self.was_bound,
            Observation::Port(Port::Client, contact) if contact.is_bound() => {
                self.was_bound = true;
                if std::mem::take(&mut self.closed_since) {
                    self.count += 1;
                    self.start_time = None;
                }
            }
            Observation::Scrape(Scrape { start_time: Some(time), .. }) if !self.closed_since => {
                self.count += u64::from(self.start_time.replace(*time).is_some_and(|before| before != *time));
            }
            _ => {}
        }
    }
}
