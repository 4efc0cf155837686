//! The latest verdict, and by the wall clock when each state and finding began.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::log;
use crate::cluster::ClusterView;
use crate::config::Connection;
use crate::engine::Verdict;
use crate::findings::{self, Case, Finding, Problem, Warning};
use crate::health::State;
use crate::model::{DataDir, Identity, Policy, Time};
use crate::report::{Report, Transition};

const MAX_TRANSITIONS: usize = 100;

pub struct Journal {
    pub verdict: Arc<Verdict>,
    transitions: VecDeque<Transition>,
    warnings: Vec<Warning>,
    findings: Vec<(Finding, SystemTime)>,
    /// When to log why the state is still `unknown`. Cleared by that, or by the first transition.
    explain_at: Option<Time>,
    /// Findings are drawn anew once an interval, and on news.
    found_at: Time,
    interval: Duration,
    identity: Identity,
    etcdctl_flags: Vec<String>,
}

impl Journal {
    pub fn new(verdict: Verdict, policy: &Policy, connection: &Connection) -> Self {
        let first = Transition { at: SystemTime::now(), from: None, reason: verdict.health.reason.clone() };
        Self {
            explain_at: Some(verdict.at + policy.freshness()),
            found_at: verdict.at,
            interval: policy.interval,
            verdict: Arc::new(verdict),
            transitions: [first].into(),
            warnings: Vec::new(),
            findings: Vec::new(),
            identity: connection.identity.clone(),
            etcdctl_flags: connection.etcdctl_flags(),
        }
    }

    /// Gives the new state, if it is one.
    pub fn record(&mut self, verdict: Verdict) -> Option<State> {
        let last = std::mem::replace(&mut self.verdict, Arc::new(verdict));
        let (verdict, now) = (self.verdict.clone(), SystemTime::now());
        let (from, reason) = (last.state(), &verdict.health.reason);
        let entered = Some(verdict.state()).filter(|state| *state != from);
        if entered.is_some() {
            log::transition(from, reason);
            if self.transitions.len() == MAX_TRANSITIONS {
                self.transitions.pop_front();
            }
            self.transitions.push_back(Transition { at: now, from: Some(from), reason: reason.clone() });
            self.explain_at = None;
        } else if self.explain_at.take_if(|at| *at <= verdict.at).is_some() {
            tracing::warn!(state = from.name(), reason = reason.to_string(), "no verdict since the start");
        }

        let warnings: Vec<_> =
            verdict.warnings.iter().cloned().chain(findings::expiring(&verdict.expiries, now)).collect();
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            tracing::warn!("{warning}");
        }
        let sampled_at = |verdict: &Verdict| verdict.cluster.as_ref().map(|cluster| cluster.at);
        let is_news =
            sampled_at(&verdict) != sampled_at(&last) || verdict.observed.slow != last.observed.slow;
        if entered.is_some() || is_news || verdict.at - self.found_at >= self.interval {
            (self.findings, self.found_at) = (self.find(now), verdict.at);
        }
        self.warnings = warnings;
        entered
    }

    pub fn report(&self) -> Report {
        let age = self.verdict.cluster.as_ref().map(|cluster| self.verdict.at - cluster.at);
        Report {
            verdict: self.verdict.clone(),
            warnings: self.warnings.clone(),
            cluster: self.cluster().zip(age),
            findings: self.findings.clone(),
            transitions: self.transitions.iter().cloned().collect(),
        }
    }

    fn cluster(&self) -> Option<ClusterView> {
        Some(self.verdict.cluster.as_ref()?.value.with_local(&self.verdict.health))
    }

    pub fn judge<T>(&self, by: impl FnOnce(&Case) -> T) -> Option<T> {
        let now = SystemTime::now();
        Some(by(&Case {
            cluster: &self.cluster()?,
            split: self.verdict.split.clone(),
            identity: &self.identity,
            data: DataDir::NotRead,
            etcdctl_flags: &self.etcdctl_flags,
            etcdctl_variables: Vec::new(),
            expiring: findings::expiring(&self.verdict.expiries, now).collect(),
            observed: &self.verdict.observed,
            now,
        }))
    }

    fn find(&self, now: SystemTime) -> Vec<(Finding, SystemTime)> {
        let with_start = |new: Finding| {
            let is_same = |old: &Finding| (old.problem, old.member_id) == (new.problem, new.member_id);
            let since = self.findings.iter().find(|(old, _)| is_same(old)).map(|(_, since)| *since);
            // These come and go with every election, and the log has the states.
            let is_passing =
                [Problem::MemberNotServing, Problem::NoQuorum, Problem::CannotAsk, Problem::NothingAnswers];
            if since.is_none() && !is_passing.contains(&new.problem) {
                tracing::warn!(problem = new.problem.name(), cause = new.cause, "finding");
            }
            (new, since.unwrap_or(now))
        };
        self.judge(findings::find).into_iter().flatten().map(with_start).collect()
    }
}
