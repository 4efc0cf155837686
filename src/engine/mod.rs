//! The pure core. It is given samples and the time, and gives the verdict and what to sample next.

mod schedule;
#[cfg(test)]
pub mod tests;
mod trends;
mod verdict;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::cluster::{Agreement, ClusterView, DivergenceWatch, RestartOrder, SlowWatch, SplitWatch};
use crate::findings::{Observed, Warning};
use crate::health::{Assessment, History, Limit, State, View};
use crate::model::*;
pub use schedule::{SamplingPlan, TICK};
use schedule::{Schedule, Situation};
use trends::Trends;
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
    slow: SlowWatch,
    divergence: DivergenceWatch,
    /// In how many snapshots in a row the local member served another cluster.
    strayed: u8,
    trends: Trends,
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
        let cluster = self.fresh_cluster(now);
        let diverged = self.view().map(|view| self.divergence.diverged(view)).unwrap_or_default();
        // One snapshot can fall in the middle of a membership change.
        let is_in_other_cluster = self.strayed > 1 && cluster.is_some();
        self.local.record_comparison(&diverged, is_in_other_cluster);
        let reads = self.local.classify(&self.policy);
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
            observed: Observed {
                slow: self.slow.slow(),
                agreement: Agreement { diverged, ..Agreement::default() },
                is_in_other_cluster,
                ..self.trends.observed(now, &self.policy)
            },
            leader_changes: self.trends.leader_changes,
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
            timings_pace: self.slow.pace(),
            comparison_pace: self.comparison_pace(),
            hashing: self.trends.hashing(),
            awaits_a_scrape: self.trends.awaits_a_scrape(),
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
                self.divergence.forget_removed(&cluster);
                self.strayed = if cluster.local_is_stray() { self.strayed.saturating_add(1) } else { 0 };
                self.cluster.take();
                self.snapshot = Some(Stamped { at: sample.began, value: snapshot.clone() });
            }
            Observation::Timings(timings) => {
                self.slow.record(timings, self.view().and_then(|it| it.local_id), now, &self.policy)
            }
            Observation::Comparison(comparison) => {
                let Some(cluster) = self.view().cloned() else { return };
                self.divergence.record(comparison, &cluster);
                self.trends.record_hashes(comparison.hashes.len() == cluster.members.len());
                self.cluster.take();
            }
            Observation::Expiry(certificate, at) => drop(self.expiries.insert(*certificate, *at)),
            Observation::Notice(topic, Some(notice)) => drop(self.notices.insert(*topic, notice.clone())),
            Observation::Notice(topic, None) => drop(self.notices.remove(topic)),
            _ => self.record_local(sample, now),
        }
    }

    fn record_local(&mut self, sample: &Sample, now: Time) {
        self.local.record(sample, &self.policy);
        self.trends.record(&sample.observation, !self.local.is_denied(Call::Status), now, &self.policy);
        self.trends.record_restarts(self.local.restarts(), now);
        let sync = self.evidence().evidence.activity.wal_sync.clone().filter(|sync| sync.at == now);
        match (&sample.observation, sync) {
            (Observation::Linearizable(_) | Observation::HttpLinearizable(_), _) => {
                self.slow.record_read(now - sample.began)
            }
            (Observation::Scrape(_), Some(sync)) => self.slow.record_sync(sync.value),
            (Observation::Sockets(sockets), _) => self.slow.record_resent(sockets.resent),
            _ => {}
        }
    }

    /// In intervals. It takes two members to outvote a third.
    fn comparison_pace(&self) -> Option<u32> {
        let (differ, at_one_entry) = self.view().filter(|view| view.members.len() > 2)?.revisions_differ();
        let for_hashes = (self.trends.hashing() != Hashing::None).then_some(15);
        [self.divergence.pace(), for_hashes, at_one_entry.then_some(10), differ.then_some(60)]
            .into_iter()
            .flatten()
            .min()
    }

    /// While all is well here. Every sidecar samples every member, so a larger cluster is sampled less
    /// often, and each member's cost stays the same.
    fn cluster_interval(&self) -> Duration {
        let peers = self.snapshot.as_ref().map_or(0, |snapshot| snapshot.value.peers().count());
        let intervals = match self.strayed {
            1 => 1,
            // Sooner for a split, to see whether it lasts.
            _ if self.split.suspects_one() => 10,
            // A difference in revisions must show within two minutes.
            _ => (20 * (peers as u32 + 1)).min(100),
        };
        self.policy.interval * intervals
    }

    /// Of the last snapshot, however old.
    fn view(&self) -> Option<&Arc<ClusterView>> {
        let snapshot = &self.snapshot.as_ref()?.value;
        Some(self.cluster.get_or_init(|| {
            let view = ClusterView::new(snapshot);
            let diverged = self.divergence.diverged(&view);
            view.with_diverged(&diverged).into()
        }))
    }

    fn fresh_cluster(&self, now: Time) -> Option<Stamped<Arc<ClusterView>>> {
        let at = self.snapshot.as_ref()?.at;
        let is_fresh = now - at <= self.cluster_interval() + self.policy.longest_snapshot() * 2;
        Some(Stamped { at, value: self.view().filter(|_| is_fresh)?.clone() })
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
