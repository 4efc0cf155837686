//! The pure core. It is given samples and the time, and gives the verdict and what to sample next.

mod schedule;
#[cfg(test)]
pub mod tests;
mod verdict;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::cluster::{ClusterView, RestartOrder, SplitWatch};
use crate::findings::Warning;
use crate::health::{Assessment, History, Limit, State, View};
use crate::model::*;
pub use schedule::{SamplingPlan, TICK};
use schedule::{Schedule, Situation};
pub use verdict::Verdict;

/// A recording begins with this, serialised. Give a new field a default, and rename or retype none.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Engine {
    policy: Policy,
    local: History,
    /// Stamped with the time when it began.
    snapshot: Option<Stamped<Arc<ClusterSnapshot>>>,
    split: SplitWatch,
    restart_order: RestartOrder,
    expiries: BTreeMap<Certificate, SystemTime>,
    notices: BTreeMap<Topic, String>,
    #[serde(skip)]
    cluster: OnceCell<Arc<ClusterView>>,
    /// No verdict depends on it but through the samples, so a replay needs none.
    #[serde(skip)]
    schedule: Schedule,
}

impl Engine {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn evidence(&self) -> View<'_> {
        self.local.view(&self.policy)
    }

    /// Moves time on to `now`, takes in the sample if there is one, and decides.
    pub fn step(&mut self, sample: Option<&Sample>, now: Time) -> Verdict {
        self.local.advance(now, &self.policy);
        if let Some(sample) = sample {
            self.record(sample, now);
        }
        let reads = self.local.classify(&self.policy);
        let cluster = self.fresh_cluster(now);
        match (reads.limit(), &cluster) {
            (Limit::None, _) => self.restart_order = RestartOrder::default(),
            (Limit::Stall | Limit::Unproven, Some(cluster)) => self.restart_order.record(&cluster.value),
            _ => {}
        }
        let ahead = |overdue| {
            self.restart_order.waiting_for(&cluster.as_ref()?.value, overdue, self.policy.stall_timeout)
        };
        let health = self.local.assess(reads, ahead, &self.policy);
        self.schedule.follow(&health);
        let split = self.split.lasting.clone().filter(|_| cluster.is_some());
        Verdict {
            warnings: self.warnings(&health).chain(split.clone().map(Warning::Split)).collect(),
            uses_http_fallback: self.local.denial().is_some(),
            restarts: self.local.restarts(),
            expiries: self.expiries.clone(),
            at: now,
            health,
            cluster,
            split,
        }
    }

    /// What to sample now, and when to step again at the latest. Call it after each step.
    pub fn plan(&mut self, now: Time) -> SamplingPlan {
        let situation = Situation {
            policy: &self.policy,
            evidence: self.local.view(&self.policy),
            denied: Call::ALL.map(|call| self.local.is_denied(call)),
            cluster_interval: self.cluster_interval(),
            last_snapshot: self.snapshot.as_ref().map(|snapshot| &snapshot.value),
            now,
        };
        self.schedule.plan(&situation)
    }

    /// Brings the next snapshot of the cluster forward.
    pub fn refresh_peers(&mut self) {
        self.schedule.refresh_peers();
    }

    fn record(&mut self, sample: &Sample, now: Time) {
        self.schedule.record(sample);
        match &sample.observation {
            Observation::Cluster(snapshot) if now - sample.began <= self.policy.longest_snapshot() => {
                let cluster = ClusterView::new(snapshot);
                self.split.record(cluster.split_brain(), now, self.policy.stall_timeout);
                self.local.record_peers(cluster.witnesses(), sample.began);
                self.cluster = Arc::new(cluster).into();
                self.snapshot = Some(Stamped { at: sample.began, value: snapshot.clone() });
            }
            Observation::Expiry(certificate, at) => drop(self.expiries.insert(*certificate, *at)),
            Observation::Notice(topic, Some(notice)) => drop(self.notices.insert(*topic, notice.clone())),
            Observation::Notice(topic, None) => drop(self.notices.remove(topic)),
            _ => self.local.record(sample, &self.policy),
        }
    }

    /// While all is well here. Every sidecar samples every member, so a larger cluster is sampled less
    /// often, and each member's cost stays the same.
    fn cluster_interval(&self) -> Duration {
        let peers = self.snapshot.as_ref().map_or(0, |snapshot| snapshot.value.peers().count());
        // Sooner for a split, to see whether it lasts.
        self.policy.interval * if self.split.suspects_one() { 10 } else { 20 * (peers as u32 + 1) }
    }

    fn fresh_cluster(&self, now: Time) -> Option<Stamped<Arc<ClusterView>>> {
        let Stamped { at, value } = self.snapshot.as_ref()?;
        (now - *at <= self.cluster_interval() + self.policy.longest_snapshot() * 2).then(|| Stamped {
            at: *at,
            value: self.cluster.get_or_init(|| ClusterView::new(value).into()).clone(),
        })
    }

    fn warnings(&self, health: &Assessment) -> impl Iterator<Item = Warning> {
        let no_space = health.alarms.iter().flatten().filter(|alarm| alarm.kind == AlarmKind::NoSpace);
        // In any other state the reason says so, if it matters.
        let no_metrics = self.evidence().scrape_error().filter(|_| health.reason.state() == State::Serving);
        no_space
            .map(|alarm| Warning::NoSpace(alarm.member_id))
            .chain(self.local.denial().cloned().map(Warning::HttpFallback))
            .chain(no_metrics.map(|(url, error)| Warning::NoMetrics(url, error)))
            .chain(self.notices.values().cloned().map(Warning::Credentials))
    }
}
