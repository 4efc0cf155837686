//! One sample of one member, over all its ports at once.

use std::sync::OnceLock;
use std::time::Duration;

use etcd_client::Client;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::header::HeaderValue;
use tokio::sync::{Mutex, oneshot, watch};

use crate::clock::now;
use crate::config::{Address, Connection, FileError, Login, Url};
use crate::etcd::http_checks::Checks;
use crate::etcd::{grpc, members, metrics};
use crate::model::{Contact, GrpcError, Member, MemberSample, Port, Scrape, Stamped};
use crate::net::handshake::{Refusal, Sender, handshake};
use crate::net::{Dialer, dial, within};

#[derive(Clone, Default, PartialEq)]
pub struct Target {
    pub client: Option<Url>,
    pub peer: Option<Url>,
    /// A listener of its own. Only the local member's is known.
    pub metrics: Option<Url>,
    pub is_local: bool,
}

impl Target {
    pub fn local(connection: &Connection) -> Self {
        Self {
            client: Some(connection.endpoint.clone()),
            peer: connection.peer.clone(),
            metrics: connection.separate_metrics().cloned(),
            is_local: true,
        }
    }

    pub fn of(member: &Member) -> Self {
        // Loopback, if it advertises that too, would be our own.
        let furthest = |urls: &[String]| {
            urls.iter().filter_map(|url| Url::parse(url, false).ok()).min_by_key(Url::is_local)
        };
        let (mut client, peer) = (furthest(&member.client_urls), furthest(&member.peer_urls));
        // `0.0.0.0` or `localhost` can only have meant the host that its peers know it by.
        if let Some((client, peer)) = client.as_mut().zip(peer.as_ref())
            && let Address::Tcp { host, wildcard, .. } = &mut client.address
            && peer.port().is_some()
            && (*wildcard || ["localhost", "127.0.0.1", "::1"].contains(&&**host) && !peer.is_local())
        {
            (*host, *wildcard) = (peer.host().into(), false);
        }
        Self { client, peer, ..Self::default() }
    }

    pub fn unsampled(&self) -> MemberSample {
        MemberSample { client_url: self.client.as_ref().map(Url::to_string), ..MemberSample::default() }
    }
}

/// Checks every listener of the local member at once, until all are done or the sample is `enough`.
pub async fn check_ports(
    connection: &Connection,
    timeout: Duration,
    enough: impl Fn(&MemberSample) -> bool,
) -> Result<MemberSample, FileError> {
    let dialer = &Dialer::new(connection)?;
    let check = async |(port, url)| (port, Checks { dialer, url, timeout }.port(port).await);
    let mut checks: FuturesUnordered<_> = connection.listeners().map(check).collect();
    let mut sample = MemberSample { timeout, ..MemberSample::default() };
    while !enough(&sample)
        && let Some((port, contact)) = checks.next().await
    {
        sample.ports.insert(port, contact);
    }
    Ok(sample)
}

pub struct Sampler {
    pub dialer: Dialer,
    pub timeout: Duration,
    /// Ask every port, and scrape even members that give their Status, for their quota and defrag gauge.
    pub thorough: bool,
    /// One token serves the whole cluster.
    pub token: Mutex<Option<HeaderValue>>,
    pub login: Option<Login>,
    /// Why etcd refused the login. Checking a password is costly, so it is not tried again.
    pub refusal: OnceLock<String>,
    /// The endpoint has TLS, so a member list cannot talk us into sending secrets without it.
    pub secrets_need_tls: bool,
}

impl Sampler {
    pub async fn sample(&self, target: &Target) -> MemberSample {
        let mut sample = MemberSample { timeout: self.timeout, ..target.unsampled() };
        let (tell, has_list) = oneshot::channel();
        let client = async {
            if let Some(url) = &target.client {
                within(
                    self.timeout,
                    self.client_port(url, target.metrics.as_ref().unwrap_or(url), &mut sample),
                )
                .await;
            }
            let _ = tell.send(sample.member_list.is_some());
        };
        let others = async {
            // A client port that gives the member list at once saves etcd more handshakes.
            // The local member's peer port is asked all the same, for its certificate.
            let shows_certificate = target.is_local && target.peer.as_ref().is_some_and(|url| url.tls);
            if !self.thorough
                && !shows_certificate
                && within(self.timeout / 10, has_list).await == Some(Ok(true))
            {
                return (None, None);
            }
            let (dialer, timeout) = (&self.dialer, self.timeout);
            tokio::join!(
                async { Some(members::from_peer_port(dialer, target.peer.as_ref()?, timeout).await) },
                async {
                    Some(Checks { dialer, url: target.metrics.as_ref()?, timeout }.port(Port::Metrics).await)
                },
            )
        };
        let ((), (peer, metrics)) = tokio::join!(client, others);
        let (peer, list) = peer.unzip();
        sample.ports.extend(peer.map(|contact| (Port::Peer, contact)));
        sample.ports.extend(metrics.map(|contact| (Port::Metrics, contact)));
        // The client port's list is preferred, since that server was verified.
        sample.member_list = sample.member_list.or(list.flatten());
        for (port, url) in [(Port::Client, &target.client), (Port::Peer, &target.peer)] {
            let shown = self.dialer.tls.as_ref().zip(url.as_ref()).and_then(|(tls, url)| tls.shown(url));
            let shown = shown.filter(|_| sample.ports.get(&port).is_some_and(Contact::shows_life));
            sample.certificates.extend(shown.map(|shown| (port, shown)));
        }
        sample
    }

    /// Writes into `sample` as it goes, so that what was learnt survives the timeout.
    async fn client_port(&self, url: &Url, metrics_url: &Url, sample: &mut MemberSample) {
        let mut reached = |contact| drop(sample.ports.insert(Port::Client, contact));
        reached(Contact::TimedOut);
        let stream = match dial::connect(url).await {
            Ok(stream) => stream,
            Err(contact) => return reached(contact),
        };
        reached(Contact::Silent);
        let sender = match handshake(&self.dialer, stream, url).await {
            Ok(open) => open.sender,
            Err(Refusal::Said(why)) => return reached(Contact::Rejected(why)),
            Err(Refusal::HungUp) => {
                return reached(Contact::Rejected("it closes the connection unanswered".into()));
            }
        };
        reached(Contact::Answered);
        let hang = Some(Stamped { at: now() + self.timeout, value: Err(GrpcError::Hang) });
        (sample.status, sample.linearizable) = (hang.clone(), Some(Err(GrpcError::Hang)));
        let (has_status, read_ended) = (watch::Sender::new(false), watch::Sender::new(false));
        let status = async {
            let ask = async || {
                let reply = async { grpc::status(&mut self.client(&sender, url).await?).await }.await;
                Some(Stamped { at: now(), value: reply })
            };
            sample.status = ask().await;
            // A refusal is an answer, even if the login then waits for quorum.
            if matches!(sample.status, Some(Stamped { value: Err(GrpcError::NotLoggedIn(_)), .. }))
                && self.log_in(&sender, url).await
            {
                sample.status = hang;
                sample.status = ask().await;
            }
            if matches!(sample.status, Some(Stamped { value: Ok(_), .. })) {
                has_status.send_replace(true);
            } else {
                sample.http_alarms =
                    Checks { dialer: &self.dialer, url, timeout: self.timeout }.alarms().await.ok();
            }
        };
        let read = async {
            sample.linearizable =
                Some(async { grpc::read(&mut self.client(&sender, url).await?, false).await }.await);
            read_ended.send_replace(true);
        };
        let list = async {
            let ask = async || members::over_grpc(&mut self.client(&sender, url).await?).await;
            let mut reply = ask().await;
            if matches!(reply, Err(GrpcError::NotLoggedIn(_))) && self.log_in(&sender, url).await {
                reply = ask().await;
            }
            sample.member_list = reply.ok();
        };
        let scrapes = async {
            let is_prompt = async |event: &watch::Sender<bool>, limit| {
                tokio::time::timeout(limit, event.subscribe().wait_for(|done| *done)).await.is_ok()
            };
            if self.thorough
                || !is_prompt(&has_status, self.timeout / 16).await
                || !is_prompt(&read_ended, self.timeout / 16).await
            {
                sample.scrapes.extend(self.scrape(metrics_url).await);
                if !is_prompt(&read_ended, self.timeout / 2).await {
                    sample.scrapes.extend(self.scrape(metrics_url).await);
                }
            }
        };
        tokio::join!(status, read, list, scrapes);
    }

    pub(super) async fn scrape(&self, url: &Url) -> Option<Stamped<Scrape>> {
        metrics::scrape(&self.dialer, url, self.timeout).await.ok().map(|value| Stamped { at: now(), value })
    }

    pub(super) async fn client(&self, sender: &Sender, url: &Url) -> Result<Client, GrpcError> {
        // Not waiting for the lock: a login that hangs must not make every call hang.
        let token = self.token.try_lock().ok().and_then(|token| token.clone()).filter(|_| self.trusts(url));
        grpc::client(sender.clone(), url, token).await
    }

    fn trusts(&self, url: &Url) -> bool {
        url.tls || !self.secrets_need_tls
    }

    /// Whether there is a token now.
    async fn log_in(&self, sender: &Sender, url: &Url) -> bool {
        let Some(login) = self.login.as_ref().filter(|_| self.trusts(url)) else { return false };
        let mut token = self.token.lock().await;
        if let (None, None, Ok(password), Ok(client)) =
            (&*token, self.refusal.get(), login.password(), grpc::client(sender.clone(), url, None).await)
        {
            match grpc::authenticate(&client, &login.user, &password).await {
                Ok(new) => *token = Some(new),
                Err(GrpcError::BadLogin(why)) => drop(self.refusal.set(why)),
                Err(_) => {}
            }
        }
        token.is_some()
    }
}
