//! Looks at the whole cluster. Addresses come from member lists and the configuration, never from a request.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;

use super::deadline::within;
use super::dial::Dialer;
use super::look::{Looker, MAX_MEMBERS, Target};
use super::lookup::lookup;
use super::needs::Needs;
use super::{Certificate, Event, Observer, login};
use crate::config::{Address, Connection, FileError, Url};
use crate::health::cluster::{Census, Look, Member, Survey};
use crate::health::doctor::Identity;
use crate::health::{Observation, Sample};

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
            refusal: OnceLock::new(),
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

/// One survey for a command, and what it showed of our credentials.
pub struct Surveyed {
    pub survey: Survey,
    pub expiries: Vec<(Certificate, SystemTime)>,
    pub login_warning: Option<String>,
}

pub async fn survey_once(
    connection: &Connection,
    has_local: bool,
    seeds: &[Url],
    timeout: Duration,
) -> Result<Surveyed, FileError> {
    let dialer = Dialer::new(connection)?;
    let looker = Looker {
        dialer,
        timeout,
        thorough: true,
        token: None.into(),
        login: connection.login.clone(),
        refusal: OnceLock::new(),
        secrets_need_tls: connection.endpoint.tls,
    };
    let seeds = join_all(seeds.iter().map(|seed| addresses(seed, timeout))).await.concat();
    let local = if has_local { Target::local(connection) } else { Target::default() };
    let survey = survey(&looker, &connection.identity, local, seeds, &Survey::default()).await;
    Ok(Surveyed {
        survey,
        expiries: looker.dialer.tls.iter().flat_map(|tls| tls.expiries()).collect(),
        login_warning: looker.refusal.get().map(|why| login::explain(why)),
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

    let first_round: Vec<_> = looks.0.iter().map(|(_, look)| look).collect();
    let census = Census::new(&first_round, configured, identity, last);
    looks.take(looker, census.peers().map(Target::of)).await;
    census.into_survey(|member| looks.get(&Target::of(member)), seeds.iter().map(|seed| looks.get(seed)))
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
        self.0
            .iter()
            .find(|(seen, _)| seen == target)
            .map_or_else(|| target.unseen(), |(_, look)| look.clone())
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
