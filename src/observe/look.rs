//! One look at one member, over its client and peer ports at once.

use std::sync::OnceLock;
use std::time::Duration;

use etcd_client::Client;
use hyper::header::HeaderValue;
use serde_json::Value;
use tokio::sync::{Mutex, oneshot};

use super::alarms;
use super::deadline::within;
use super::dial::{self, Dialer};
use super::greeting::{Refusal, Sender, greet};
use super::grpc::{self, Problem};
use super::ports::fetch_metrics;
use super::tls::Purpose;
use super::web::Request;
use crate::config::{Connection, Login, Url};
use crate::health::cluster::{Look, Member, Roster};
use crate::health::{Contact, Read};
use crate::text::one_line;

/// etcd advises at most seven. This bounds what a false member list can make us do.
pub const MAX_MEMBERS: usize = 32;
const MAX_URLS: usize = 8;

#[derive(Clone, Default, PartialEq)]
pub struct Target {
    pub client: Option<Url>,
    pub peer: Option<Url>,
    /// A listener of its own. Only the local member's is known.
    pub metrics: Option<Url>,
}

impl Target {
    pub fn local(connection: &Connection) -> Self {
        Self {
            client: Some(connection.endpoint.clone()),
            peer: connection.peer.clone(),
            metrics: connection.separate_metrics().cloned(),
        }
    }

    pub fn unseen(&self) -> Look {
        Look { client_url: self.client.as_ref().map(Url::to_string), ..Look::default() }
    }

    pub fn of(member: &Member) -> Self {
        // Loopback, if it advertises that too, would be our own.
        let furthest = |urls: &[String]| {
            urls.iter().filter_map(|url| Url::parse(url, false).ok()).min_by_key(Url::is_local)
        };
        Self { client: furthest(&member.client_urls), peer: furthest(&member.peer_urls), metrics: None }
    }
}

pub struct Looker {
    pub dialer: Dialer,
    pub timeout: Duration,
    /// Ask every port, and scrape even members that give their Status, for their quota and defrag gauge.
    pub thorough: bool,
    /// One token serves the whole cluster.
    pub token: Mutex<Option<HeaderValue>>,
    pub login: Option<Login>,
    /// Why etcd refused it. Checking a password is costly, so it is not tried again.
    pub refusal: OnceLock<String>,
    /// The endpoint has TLS, so a member list cannot talk us into sending secrets without it.
    pub secrets_need_tls: bool,
}

impl Looker {
    pub async fn look(&self, target: &Target) -> Look {
        let mut look = target.unseen();
        let (tell, has_roster) = oneshot::channel();
        let client = async {
            if let Some(url) = &target.client {
                within(self.timeout, self.client_port(url, &mut look)).await;
            }
            let _ = tell.send(look.roster.is_some());
        };
        let peer = async {
            // A client port that gives the member list at once saves etcd a second handshake.
            if !self.thorough && within(self.timeout / 10, has_roster).await == Some(Ok(true)) {
                return None;
            }
            Some(self.peer_port(target.peer.as_ref()?).await)
        };
        let metrics = async {
            fetch_metrics(&self.dialer, target.metrics.as_ref().filter(|_| self.thorough)?, self.timeout)
                .await
                .ok()
        };
        let (_, peer, scrape) = tokio::join!(client, peer, metrics);
        let (contact, roster) = peer.unzip();
        // The client port's list is preferred, since that server was verified.
        Look {
            peer: contact,
            roster: look.roster.take().or(roster.flatten()),
            scrape: look.scrape.take().or(scrape),
            ..look
        }
    }

    /// Writes into `look` as it goes, so that what was learnt survives the timeout.
    async fn client_port(&self, url: &Url, look: &mut Look) {
        look.client = Some(Contact::TimedOut);
        let stream = match dial::connect(url).await {
            Ok(stream) => stream,
            Err(contact) => return look.client = Some(contact),
        };
        look.client = Some(Contact::Silent);
        let sender = match greet(&self.dialer, stream, url).await {
            Ok(open) => open.sender,
            Err(Refusal::Said(why)) => return look.client = Some(Contact::Rejected(why)),
            Err(Refusal::HungUp) => {
                return look.client = Some(Contact::Rejected("it closes the connection unanswered".into()));
            }
        };
        (look.client, look.status_hung, look.linearizable) =
            (Some(Contact::Answered), true, Some(Read::Hang));
        let call = async |call| self.call(&sender, url, call).await;
        let scrape = async || fetch_metrics(&self.dialer, url, self.timeout).await.ok();
        let mut late_scrape = None;
        tokio::join!(
            async {
                let mut result = call(Question::Status).await;
                if matches!(result, Err(Problem::NotLoggedIn(_))) {
                    // A refusal is an answer, even if the login then waits for quorum.
                    look.status_hung = false;
                    if self.log_in(&sender, url).await {
                        look.status_hung = true;
                        result = call(Question::Status).await;
                    }
                }
                look.status_hung = matches!(result, Err(Problem::Hang | Problem::NoConnection));
                if let Ok(Reply::Status(status)) = result {
                    (look.alarms, look.status) = (Some(status.alarms.clone()), Some(status));
                } else {
                    let get = |path: String| async move {
                        Some(Request::new(&self.dialer, url, &path).text().await.ok()?.1)
                    };
                    tokio::join!(async { look.alarms = alarms::ask_health(get).await }, async {
                        if !self.thorough {
                            late_scrape = scrape().await;
                        }
                    },);
                }
            },
            async {
                look.linearizable = match call(Question::Read).await {
                    Ok(_) => Some(Read::Ok),
                    Err(problem) => problem.as_linearizable_read(),
                }
            },
            async {
                let mut result = call(Question::Members).await;
                if matches!(result, Err(Problem::NotLoggedIn(_))) && self.log_in(&sender, url).await {
                    result = call(Question::Members).await;
                }
                if let Ok(Reply::Roster(roster)) = result {
                    look.roster = Some(roster);
                }
            },
            async {
                if self.thorough {
                    look.scrape = scrape().await;
                }
            },
        );
        look.scrape = look.scrape.take().or(late_scrape);
    }

    async fn call(&self, sender: &Sender, url: &Url, question: Question) -> Result<Reply, Problem> {
        // Not waiting for the lock: a login that hangs must not make every call hang.
        let token = self.token.try_lock().ok().and_then(|token| token.clone()).filter(|_| self.trusts(url));
        let client = &mut grpc::client(sender.clone(), url, token).await?;
        match question {
            Question::Status => grpc::status(client).await.map(Reply::Status),
            Question::Read => grpc::read(client, false).await.map(|()| Reply::Read),
            Question::Members => member_list(client).await.map(Reply::Roster),
        }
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
                Err(Problem::BadLogin(why)) => drop(self.refusal.set(why)),
                Err(_) => {}
            }
        }
        token.is_some()
    }

    async fn peer_port(&self, url: &Url) -> (Contact, Option<Roster>) {
        let mut request = Request::new(&self.dialer, url, "/members");
        request.purpose = Purpose::Knock;
        let reply = within(self.timeout, request.text()).await;
        let cluster_id = request
            .headers
            .get("x-etcd-cluster-id")
            .and_then(|id| u64::from_str_radix(id.to_str().ok()?, 16).ok());
        let body = reply.as_ref().and_then(|reply| reply.as_ref().ok());
        let roster = body.zip(cluster_id).and_then(|((_, body), cluster_id)| parse_members(body, cluster_id));
        (request.contact(reply), roster)
    }
}

#[derive(Clone, Copy)]
enum Question {
    Status,
    Read,
    Members,
}

enum Reply {
    Status(crate::health::Status),
    Read,
    Roster(Roster),
}

async fn member_list(client: &mut Client) -> Result<Roster, Problem> {
    let reply = client.member_list().await?;
    let members = reply
        .members()
        .iter()
        .map(|m| member(m.id(), m.name(), m.peer_urls(), m.client_urls(), m.is_learner()));
    Ok(roster(reply.header().map_or(0, |header| header.cluster_id()), members))
}

fn parse_members(body: &str, cluster_id: u64) -> Option<Roster> {
    let list: Vec<Value> = serde_json::from_str(body).ok()?;
    let members = list.iter().filter_map(|m| {
        let urls = |key: &str| serde_json::from_value::<Vec<String>>(m[key].clone()).unwrap_or_default();
        Some(member(
            m["id"].as_u64()?,
            m["name"].as_str().unwrap_or(""),
            &urls("peerURLs"),
            &urls("clientURLs"),
            m["isLearner"] == true,
        ))
    });
    Some(roster(cluster_id, members))
}

fn member(id: u64, name: &str, peer_urls: &[String], client_urls: &[String], is_learner: bool) -> Member {
    let clean = |urls: &[String]| urls.iter().take(MAX_URLS).map(|url| one_line(url)).collect();
    Member {
        id,
        name: one_line(name),
        peer_urls: clean(peer_urls),
        client_urls: clean(client_urls),
        is_learner,
    }
}

fn roster(cluster_id: u64, members: impl Iterator<Item = Member>) -> Roster {
    let mut members: Vec<_> = members.take(MAX_MEMBERS).collect();
    members.sort_by_key(|member| member.id);
    Roster { cluster_id, members }
}
