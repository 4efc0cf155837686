//! Looks at the whole cluster. Addresses come from member lists and the configuration, never from a request.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;

use super::deadline::within;
use super::dial::Dialer;
use super::look::{Looker, MAX_MEMBERS, Target};
use super::needs::Needs;
use super::{Certificate, Event, Observer};
use crate::config::{Address, Connection, FileError, Url};
use crate::health::cluster::{Look, Member, Seen, Survey};
use crate::health::doctor::Identity;
use crate::health::{Contact, Observation, Sample};

pub async fn follow(observer: Arc<Observer>) {
    let (policy, mut last) = (&observer.policy, Survey::default());
    loop {
        let turn = observer.turn();
        let Needs { surveys_asked, .. } = *observer.needs.borrow();
        let token = observer.token.borrow().value.clone().into();
        let thorough = observer.needs.borrow().in_trouble();
        let looker = Looker {
            dialer: observer.dialer.clone(),
            timeout: policy.timeout,
            thorough,
            token,
            login: None,
            secrets_need_tls: observer.connection.endpoint.tls,
        };
        last = survey(
            &looker,
            &observer.connection.identity,
            Target::local(&observer.connection),
            Vec::new(),
            &last,
        )
        .await;
        let observation = Observation::Survey(Arc::new(last.clone()));
        observer.send(Event::Sample(Sample { began: turn.began, observation })).await;
        // However often /safe-to-stop is asked, the peers are asked at most once an interval.
        tokio::time::sleep_until((turn.began + policy.interval).into()).await;
        let idle = policy.survey_interval(&last);
        let pace = |needs: &Needs| if needs.in_trouble() { policy.timeout } else { idle };
        tokio::select! {
            () = observer.rest(turn, pace) => {}
            () = observer.until(|needs| needs.surveys_asked != surveys_asked) => {}
        }
    }
}

/// One survey for a command, with the expiry dates of the certificates that it met.
pub async fn survey_once(
    connection: &Connection,
    has_local: bool,
    seeds: &[Url],
    timeout: Duration,
) -> Result<(Survey, Vec<(Certificate, SystemTime)>), FileError> {
    let dialer = Dialer::new(connection)?;
    let looker = Looker {
        dialer,
        timeout,
        thorough: true,
        token: None.into(),
        login: connection.login.clone(),
        secrets_need_tls: connection.endpoint.tls,
    };
    let seeds = join_all(seeds.iter().map(|seed| addresses(seed, timeout))).await.concat();
    let local = if has_local { Target::local(connection) } else { Target::default() };
    let survey = survey(&looker, &connection.identity, local, seeds, &Survey::default()).await;
    Ok((survey, looker.dialer.tls.iter().flat_map(|tls| tls.expiries()).collect()))
}

/// A headless Service's name stands for many members, and the first of them may be the broken one.
async fn addresses(url: &Url, timeout: Duration) -> Vec<Url> {
    let Address::Tcp { host, port, .. } = &url.address else { return vec![url.clone()] };
    match within(timeout, tokio::net::lookup_host((host.as_str(), *port))).await {
        Some(Ok(found)) => {
            found.take(MAX_MEMBERS).map(|address| Url { via: Some(address), ..url.clone() }).collect()
        }
        _ => vec![url.clone()],
    }
}

/// Two rounds: every address known beforehand, then those that the replies name.
async fn survey(
    looker: &Looker,
    identity: &Identity,
    local: Target,
    seeds: Vec<Url>,
    last: &Survey,
) -> Survey {
    let is_own_url = |url: &String| identity.peer_urls.contains(url);
    let configured = identity.initial_cluster.iter().filter(|(_, url)| !is_own_url(url)).take(MAX_MEMBERS);
    let configured: Vec<_> = configured
        .map(|(name, url)| Member { name: name.clone(), peer_urls: vec![url.clone()], ..Member::default() })
        .collect();
    let seeds: Vec<_> =
        seeds.into_iter().map(|url| Target { client: Some(url), ..Target::default() }).collect();

    let known: Vec<_> = last.peers().map(|seen| Target::of(&seen.member)).collect();
    let unknown = configured
        .iter()
        .map(Target::of)
        .filter(|target| !known.iter().any(|other| other.peer == target.peer));
    let mut looks = Looks(Vec::new());
    looks.take(looker, [local].into_iter().chain(unknown).chain(known.clone()).chain(seeds.clone())).await;

    let local = looks.0[0].1.clone();
    let rosters = looks.0.iter().map(|(_, look)| look).filter(|look| look.roster.is_some());
    let ours = rosters.filter(|look| local.cluster_id().is_none_or(|id| look.cluster_id() == Some(id)));
    // The last of equals wins, and the local member's own list is the one to describe it by.
    let roster = ours.rev().max_by_key(|look| look.reads_work()).and_then(|look| look.roster.clone());
    let members = roster.map_or_else(
        || last.members.iter().map(|seen| seen.member.clone()).collect(),
        |roster| roster.members,
    );
    let is_own = |member: &&Member| member.peer_urls.iter().any(is_own_url);
    let local_id = local.id().or(members.iter().find(is_own).map(|member| member.id)).or(last.local_id);

    // A configured peer outside our list is in somebody's list, perhaps its own, with its client URL.
    let has_peer =
        |member: &Member, other: &Member| member.peer_urls.iter().any(|url| other.peer_urls.contains(url));
    let others = configured
        .into_iter()
        .filter(|peer| !members.iter().any(|member| has_peer(member, peer)))
        .map(|peer| {
            let listed = looks
                .0
                .iter()
                .filter_map(|(_, look)| look.roster.as_ref())
                .flat_map(|roster| &roster.members);
            listed
                .filter(|member| has_peer(member, &peer))
                .max_by_key(|member| member.client_urls.len())
                .cloned()
                .unwrap_or(peer)
        });
    let others: Vec<_> = others.collect();
    let is_local =
        |member: &Member| Some(member.id) == local_id && (local.id().is_some() || local.roster.is_some());
    let members: Vec<_> = members.into_iter().map(|member| with_client_urls(member, &looks)).collect();
    looks
        .take(looker, members.iter().filter(|member| !is_local(member)).chain(&others).map(Target::of))
        .await;

    let seen = |member: Member| {
        let target = Target::of(&member);
        let look = if is_local(&member) {
            Look { client_url: target.client.as_ref().map(Url::to_string), ..local.clone() }
        } else {
            verified(looks.get(&target), &member, local.cluster_id())
        };
        Seen { member, look }
    };
    let strays =
        seeds.iter().map(|seed| looks.get(seed)).filter(|look| look.roster.is_none()).map(|look| Seen {
            member: Member {
                name: look.client_url.clone().unwrap_or_default(),
                client_urls: look.client_url.iter().cloned().collect(),
                ..Member::default()
            },
            look,
        });
    let others = others.into_iter().map(seen).chain(strays).collect();
    Survey { members: members.into_iter().map(seen).collect(), others, local_id, local }
}

/// A member that never had quorum knows no client URLs, but its peers may.
fn with_client_urls(mut member: Member, looks: &Looks) -> Member {
    let listed =
        looks.0.iter().filter_map(|(_, look)| look.roster.as_ref()).flat_map(|roster| &roster.members);
    if member.client_urls.is_empty()
        && let Some(other) = listed
            .filter(|other| other.peer_urls == member.peer_urls)
            .max_by_key(|other| other.client_urls.len())
    {
        member.client_urls = other.client_urls.clone();
    }
    member
}

/// An advertised URL may be loopback or a load balancer, and then another member's health would be counted.
fn verified(look: Look, member: &Member, cluster_id: Option<u64>) -> Look {
    if look.id().is_none_or(|id| id == member.id) {
        return look;
    }
    let client = Some(Contact::Rejected("another member answers on its client URL".into()));
    // Another cluster there is still news for the split-brain check.
    let roster = look.roster.filter(|roster| Some(roster.cluster_id) != cluster_id);
    let client_url = roster.as_ref().and(look.client_url);
    Look { client, client_url, peer: look.peer, roster, ..Look::default() }
}

struct Looks(Vec<(Target, Look)>);

impl Looks {
    /// Looks at all of them at once, but at none a second time.
    async fn take(&mut self, looker: &Looker, targets: impl Iterator<Item = Target>) {
        let mut new: Vec<Target> = Vec::new();
        for target in targets {
            if !new.contains(&target) && !self.0.iter().any(|(seen, _)| *seen == target) {
                new.push(target);
            }
        }
        let looks = join_all(new.iter().map(|target| looker.look(target))).await;
        self.0.extend(new.into_iter().zip(looks));
    }

    fn get(&self, target: &Target) -> Look {
        self.0.iter().find(|(seen, _)| seen == target).map(|(_, look)| look.clone()).unwrap_or_default()
    }
}

/// Lets `/safe-to-stop` bring the next survey forward.
#[derive(Clone)]
pub struct SurveyBell(pub(super) Arc<Observer>);

impl SurveyBell {
    /// A survey that begins after the returned moment is on its way.
    pub fn ring(&self) -> Instant {
        let now = Instant::now();
        self.0.update(|needs| needs.surveys_asked += 1);
        now
    }
}
