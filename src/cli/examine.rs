//! What the commands learn of the cluster in a few seconds, by the rules that the sidecar uses.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::io::{Failure, block_on, complain, with_deadline};
use crate::clock::now;
use crate::cluster::{Agreement, ClusterView, DivergenceWatch, SlowWatch};
use crate::collect::{FULL_HASH_TIMEOUT, Once};
use crate::config::{ClusterSettings, Connection, Env};
use crate::etcd::data_dir;
use crate::findings::{self, Case, Observed};
use crate::model::{Certificate, ClusterSnapshot, DataDir, Hashing, Policy};
use crate::net::within;

/// Name lookups and two rounds of samples take a timeout each, and timing and comparing the rest.
const DEADLINE_TIMEOUTS: u32 = 5;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    /// Who serves, and with whose data.
    Members,
    Timings,
    FullHashes,
}

pub struct Examination {
    pub cluster: ClusterView,
    pub observed: Observed,
    expiries: BTreeMap<Certificate, SystemTime>,
}

impl Examination {
    pub fn run(settings: &ClusterSettings, depth: Depth) -> Result<Self, Failure> {
        let (connection, seeds) = (settings.connection.clone(), settings.seeds.clone());
        let ClusterSettings { has_local, timeout, .. } = *settings;
        let for_hashes = if depth == Depth::FullHashes { FULL_HASH_TIMEOUT * 7 } else { Duration::ZERO };
        with_deadline(timeout * DEADLINE_TIMEOUTS + for_hashes, move || {
            block_on(async {
                let once = Once::new(&connection, has_local, timeout)?;
                Ok(Self::with(&once, &once.snapshot(&seeds).await, timeout, depth).await)
            })?
        })
    }

    pub async fn with(once: &Once, snapshot: &ClusterSnapshot, timeout: Duration, depth: Depth) -> Self {
        // The snapshot stands without a login, on etcd's own checks and metrics.
        once.login_warning().iter().for_each(complain);
        let cluster = ClusterView::new(snapshot);
        let (mut slow, mut watchers) = (SlowWatch::default(), None);
        let time = async {
            let policy = Policy { interval: timeout, timeout, ..Policy::default() };
            for _ in (0..2).filter(|_| depth >= Depth::Timings && !cluster.members.is_empty()) {
                let timings = once.time(snapshot).await;
                slow.record(&timings, cluster.local_id, now(), &policy);
                let own = cluster.local_id.and_then(|id| timings.members.get(&id)?.counters.as_ref());
                watchers = own.map(|[first, last]| first.slow_watchers.min(last.slow_watchers));
                if slow.pace() != Some(1) {
                    break;
                }
            }
        };
        let (mut divergence, mut agreement) = (DivergenceWatch::default(), Agreement::default());
        let compare = async |hashing, divergence: &mut DivergenceWatch, agreement: &mut Agreement| {
            let comparison = once.compare(snapshot, hashing).await;
            divergence.record(&comparison, &cluster);
            *agreement = Agreement::new(&comparison, &cluster);
            if divergence.pace() == Some(1) {
                divergence.record(&once.compare(snapshot, Hashing::None).await, &cluster);
            }
        };
        let compacted = cluster.members.iter().map(|view| view.health.facts.upkeep.compact_revision).max();
        let cached =
            compacted.filter(|it| *it > 0).map(|revision| Hashing::Cached { revision, ended_after: 0 });
        let is_deep = depth == Depth::FullHashes;
        let quickly = async {
            if cluster.members.len() > 1 && !is_deep {
                compare(cached.unwrap_or(Hashing::None), &mut divergence, &mut agreement).await;
            }
        };
        let both = async { tokio::join!(time, quickly) };
        let (_, space) = tokio::join!(within(timeout * 7 / 4, both), within(timeout, once.space()));
        if is_deep {
            compare(Hashing::Full, &mut divergence, &mut agreement).await;
        }
        agreement.diverged = divergence.diverged(&cluster);
        let cluster = cluster.with_diverged(&agreement.diverged);
        let observed = Observed {
            slow: slow.slow(),
            is_deep,
            is_in_other_cluster: cluster.local_is_stray(),
            slow_watchers: watchers.filter(|count| *count > 0),
            space: space.flatten().filter(|_| cluster.local_id.is_some()),
            agreement,
            ..Observed::default()
        };
        Self { cluster, observed, expiries: once.expiries() }
    }

    pub fn judge<T>(
        &self,
        connection: &Connection,
        env: &Env,
        data: DataDir,
        by: impl FnOnce(&Case) -> T,
    ) -> T {
        let is_set = |(name, value): &(&String, &String)| name.starts_with("ETCDCTL_") && !value.is_empty();
        by(&Case {
            cluster: &self.cluster,
            split: self.cluster.split_brain(),
            identity: &connection.identity,
            data,
            etcdctl_flags: &connection.etcdctl_flags(),
            etcdctl_variables: env.iter().filter(is_set).map(|(name, _)| name.clone()).collect(),
            expiring: findings::expiring(&self.expiries, SystemTime::now()).collect(),
            observed: &self.observed,
            now: SystemTime::now(),
        })
    }
}

pub fn read_data(settings: &ClusterSettings) -> DataDir {
    let folders = settings.connection.identity.folders();
    let wal = folders.wal.map(PathBuf::from);
    let read = move || {
        Ok(folders.data.map_or(DataDir::Unreadable, |data| data_dir::read(data.as_ref(), wal.as_deref())))
    };
    // On a stuck disk this read would never return.
    with_deadline(settings.timeout, read).unwrap_or(DataDir::Unreadable)
}
