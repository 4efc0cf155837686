//! Samples the whole cluster. Addresses come from member lists and the configuration, never from a request.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;

use super::context::Context;
use super::member::{Sampler, Target};
use super::{compare, login, process, timing};
use crate::cluster::Membership;
use crate::config::{Address, Connection, FileError, Url};
use crate::etcd::http_checks::Checks;
use crate::etcd::members::MAX_MEMBERS;
use crate::model::*;
use crate::net::{Dialer, lookup, within};

/// Asks the members on connections of its own, for one task or one command.
pub struct Once {
    sampler: Sampler,
    identity: Identity,
    local: Target,
}

impl Once {
    pub(super) fn for_sidecar(context: &Context, thorough: bool) -> Self {
        let sampler = Sampler {
            dialer: context.dialer.clone(),
            timeout: context.policy.timeout,
            thorough,
            token: context.token.borrow().value.clone().into(),
            login: None,
            refusal: OnceLock::new(),
            secrets_need_tls: context.settings.endpoint.tls,
        };
        Self { sampler, identity: context.settings.identity.clone(), local: Target::local(&context.settings) }
    }

    pub fn new(connection: &Connection, has_local: bool, timeout: Duration) -> Result<Self, FileError> {
        let sampler = Sampler {
            dialer: Dialer::new(connection)?,
            timeout,
            thorough: true,
            token: None.into(),
            login: connection.login.clone(),
            refusal: OnceLock::new(),
            secrets_need_tls: connection.endpoint.tls,
        };
        let local = if has_local { Target::local(connection) } else { Target::default() };
        Ok(Self { sampler, identity: connection.identity.clone(), local })
    }

    pub async fn snapshot(&self, seeds: &[Url]) -> ClusterSnapshot {
        let seeds = join_all(seeds.iter().map(|seed| addresses(seed, self.sampler.timeout))).await.concat();
        self.snapshot_after(&ClusterSnapshot::default(), seeds).await
    }

    pub(super) async fn snapshot_after(&self, last: &ClusterSnapshot, seeds: Vec<Url>) -> ClusterSnapshot {
        let snapshot = snapshot(&self.sampler, &self.identity, self.local.clone(), seeds, last).await;
        ClusterSnapshot { moved: self.moved(&snapshot).await, ..snapshot }
    }

    async fn moved(&self, snapshot: &ClusterSnapshot) -> Option<Moved> {
        let (own, _) = snapshot.members.iter().find(|(member, _)| Some(member.id) == snapshot.local_id)?;
        let parsed =
            |urls: &[String]| urls.iter().filter_map(|url| Url::parse(url, false).ok()).collect::<Vec<_>>();
        let (listed, configured) = (parsed(&own.peer_urls), parsed(&self.identity.peer_urls));
        let new = configured.iter().find(|url| !listed.contains(url))?;
        let check = async |url| {
            Checks { dialer: &self.sampler.dialer, url, timeout: self.sampler.timeout / 4 }
                .port(Port::Peer)
                .await
        };
        let (listed, configured) = tokio::join!(check(listed.first()?), check(new));
        Some(Moved { listed, configured })
    }

    pub async fn time(&self, snapshot: &ClusterSnapshot) -> Timings {
        timing::time(&self.sampler, &self.targets(snapshot)).await
    }

    pub async fn compare(&self, snapshot: &ClusterSnapshot, hashing: Hashing) -> Comparison {
        compare::compare(&self.sampler, &self.targets(snapshot), hashing).await
    }

    fn targets(&self, snapshot: &ClusterSnapshot) -> Vec<(Member, Target)> {
        let is_local = |member: &Member| {
            Some(member.id) == snapshot.local_id && snapshot.local.client().is_some_and(Contact::shows_life)
        };
        let target = |member: &Member| if is_local(member) { self.local.clone() } else { Target::of(member) };
        snapshot.members.iter().map(|(member, _)| (member.clone(), target(member))).collect()
    }

    /// Only where the settings name the data folder, and so this host.
    pub async fn space(&self) -> Option<Space> {
        process::space(None, self.identity.data_dir.clone()).await
    }

    pub fn expiries(&self) -> BTreeMap<Certificate, SystemTime> {
        self.sampler.dialer.tls.iter().flat_map(|tls| tls.expiries()).collect()
    }

    pub fn login_warning(&self) -> Option<String> {
        self.sampler.refusal.get().map(|why| login::explain(why))
    }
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
    let mut configured: Vec<_> = configured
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

    // A member that was forced into a cluster of its own has forgotten the peers that still list it.
    let own = last.members.iter().map(|(member, _)| member).find(|member| Some(member.id) == last.local_id);
    let lists_us = |peer: &&Member| {
        let list = samples.get(&Target::of(peer)).member_list.unwrap_or_default();
        own.is_some_and(|own| list.members.iter().any(|member| member.has_any(&own.peer_urls)))
    };
    let former: Vec<_> = last
        .peers()
        .filter(|peer| !configured.iter().any(|it| it.has_any(&peer.peer_urls)))
        .filter(lists_us)
        .cloned()
        .collect();
    configured.extend(former.into_iter().take(MAX_MEMBERS));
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
