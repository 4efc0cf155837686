//! Samples the whole cluster. Addresses come from member lists and the configuration, never from a request.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;

use super::context::Context;
use super::login;
use super::member::{Sampler, Target};
use crate::cluster::Membership;
use crate::config::{Address, Connection, FileError, Url};
use crate::etcd::members::MAX_MEMBERS;
use crate::model::{Certificate, ClusterSnapshot, Identity, Member, MemberSample};
use crate::net::{Dialer, lookup, within};

pub async fn for_sidecar(context: &Context, thorough: bool, last: &ClusterSnapshot) -> ClusterSnapshot {
    let sampler = Sampler {
        dialer: context.dialer.clone(),
        timeout: context.policy.timeout,
        thorough,
        token: context.token.borrow().value.clone().into(),
        login: None,
        refusal: OnceLock::new(),
        secrets_need_tls: context.settings.endpoint.tls,
    };
    snapshot(&sampler, &context.settings.identity, Target::local(&context.settings), Vec::new(), last).await
}

/// One snapshot for a command, and what it showed of our credentials.
pub struct Once {
    pub snapshot: ClusterSnapshot,
    pub expiries: BTreeMap<Certificate, SystemTime>,
    pub login_warning: Option<String>,
}

pub async fn snapshot_once(
    connection: &Connection,
    has_local: bool,
    seeds: &[Url],
    timeout: Duration,
) -> Result<Once, FileError> {
    let sampler = Sampler {
        dialer: Dialer::new(connection)?,
        timeout,
        thorough: true,
        token: None.into(),
        login: connection.login.clone(),
        refusal: OnceLock::new(),
        secrets_need_tls: connection.endpoint.tls,
    };
    let seeds = join_all(seeds.iter().map(|seed| addresses(seed, timeout))).await.concat();
    let local = if has_local { Target::local(connection) } else { Target::default() };
    Ok(Once {
        snapshot: snapshot(&sampler, &connection.identity, local, seeds, &ClusterSnapshot::default()).await,
        expiries: sampler.dialer.tls.iter().flat_map(|tls| tls.expiries()).collect(),
        login_warning: sampler.refusal.get().map(|why| login::explain(why)),
    })
}

/// A headless Service's name stands for many members, and the first of them may be the broken one.
async fn addresses(url: &Url, timeout: Duration) -> Vec<Url> {
    let Address::Tcp { host, port, .. } = &url.address else { return vec![url.clone()] };
    match within(timeout, lookup(host, *port)).await {
        Some(Ok(found)) => found
            .into_iter()
            .take(MAX_MEMBERS)
            .map(|address| Url { via: Some(address), ..url.clone() })
            .collect(),
        _ => vec![url.clone()],
    }
}

/// Two rounds: every address known beforehand, then those that the replies name.
async fn snapshot(
    sampler: &Sampler,
    identity: &Identity,
    local: Target,
    seeds: Vec<Url>,
    last: &ClusterSnapshot,
) -> ClusterSnapshot {
    let is_own_url = |url: &String| identity.peer_urls.contains(url);
    let configured = identity.initial_cluster.iter().filter(|(_, url)| !is_own_url(url)).take(MAX_MEMBERS);
    let configured: Vec<_> = configured
        .map(|(name, url)| Member { name: name.clone(), peer_urls: vec![url.clone()], ..Member::default() })
        .collect();
    let seeds: Vec<_> =
        seeds.into_iter().map(|url| Target { client: Some(url), ..Target::default() }).collect();

    let known: Vec<_> = last.peers().map(Target::of).collect();
    let unknown = configured
        .iter()
        .map(Target::of)
        .filter(|target| !known.iter().any(|other| other.peer == target.peer));
    let mut samples = Samples(Vec::new());
    samples
        .take(sampler, [local.clone()].into_iter().chain(unknown).chain(known.clone()).chain(seeds.clone()))
        .await;

    let first_round: Vec<_> = samples.0.iter().map(|(_, sample)| sample).collect();
    let membership = Membership::new(&first_round, configured, identity, last);
    samples.take(sampler, membership.peers().map(Target::of)).await;
    let of_seeds = seeds.iter().map(|seed| samples.get(seed));
    membership.into_snapshot(samples.get(&local), |member| samples.get(&Target::of(member)), of_seeds)
}

struct Samples(Vec<(Target, MemberSample)>);

impl Samples {
    /// Samples all of them at once, but none a second time.
    async fn take(&mut self, sampler: &Sampler, targets: impl Iterator<Item = Target>) {
        let mut new: Vec<Target> = Vec::new();
        for target in targets {
            if !new.contains(&target) && !self.0.iter().any(|(taken, _)| *taken == target) {
                new.push(target);
            }
        }
        let samples = join_all(new.iter().map(|target| sampler.sample(target))).await;
        self.0.extend(new.into_iter().zip(samples));
    }

    fn get(&self, target: &Target) -> MemberSample {
        let found = self.0.iter().find(|(taken, _)| taken == target);
        found.map_or_else(|| target.unsampled(), |(_, sample)| sample.clone())
    }
}
