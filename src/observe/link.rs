//! Holds one HTTP/2 connection to the client port, and reports what happens to it.
//!
//! A connection is open at all times, even to a port that says nothing, because its breaking is the
//! one sign of a restart that needs no answer from etcd.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::deadline::within;
use super::greeting::{Open, Refusal, Sender, greet};
use super::{Certificate, Event, Observer, Topic, dial};
use crate::health::{Contact, Observation, Port};

/// A closed port costs etcd nothing, and `/livez` should pass the moment that it opens.
const CLOSED_PORT_PACE: Duration = Duration::from_millis(20);
/// Slower, where each attempt may be a name lookup or a handshake.
const REDIAL_PACE: Duration = Duration::from_millis(100);
/// Every abandoned connection stays in etcd's listen queue until first quorum, so redial seldom.
const SILENT_TIMEOUTS: u32 = 10;
/// A new handshake now and then shows a rotated server certificate.
const RENEW_INTERVALS: u32 = 60;

#[derive(Clone, Default)]
pub enum State {
    #[default]
    Connecting,
    Closed,
    Rejected(String),
    Up(Sender),
}

pub async fn hold(observer: Arc<Observer>) {
    let mut link = Link { observer: &observer, held: false, hung_up: false, said: None, last: None };
    loop {
        let pause = link.attempt().await;
        tokio::time::sleep(pause).await;
    }
}

struct Link<'a> {
    observer: &'a Observer,
    /// The previous connection lasted until this one, so no restart fell between them.
    held: bool,
    hung_up: bool,
    /// Why the port last refused us. Its hang-up often overtakes its TLS alert, and must not hide the cause.
    said: Option<String>,
    last: Option<Contact>,
}

impl Link<'_> {
    /// Follows one connection to its end, and says how long to wait before the next.
    async fn attempt(&mut self) -> Duration {
        let observer = self.observer;
        let (url, policy) = (&observer.connection.endpoint, &observer.policy);
        let began = Instant::now();
        let stream = match within(policy.timeout, dial::connect(url)).await {
            Some(Ok(stream)) => stream,
            failed => {
                let contact = failed.and_then(Result::err).unwrap_or(Contact::TimedOut);
                let pace = match contact {
                    Contact::Refused if url.is_local() => CLOSED_PORT_PACE,
                    Contact::Refused => REDIAL_PACE,
                    _ => policy.interval,
                };
                (self.held, self.said) = (false, None);
                observer.link.send_replace(State::Closed);
                self.tell(began, contact).await;
                return pace.min(policy.interval);
            }
        };
        observer.link.send_replace(State::Connecting);
        if !self.last.as_ref().is_some_and(Contact::is_bound) {
            self.tell(began, Contact::Bound).await;
            observer.update(|needs| needs.epoch += 1);
        }

        let mut greeting = pin!(handshake(observer, stream));
        for _ in 0..SILENT_TIMEOUTS {
            let began = Instant::now();
            match within(policy.timeout, &mut greeting).await {
                Some(Ok(open)) => return self.serve(began, open).await,
                Some(Err(refusal)) => return self.refused(began, refusal).await,
                None if self.held || self.last == Some(Contact::Bound) => {
                    self.tell(began, Contact::Silent).await
                }
                None => {
                    // It spoke before a gap in which we held no connection: frozen, or a new process.
                    self.broke().await;
                    self.tell(Instant::now(), Contact::Silent).await;
                }
            }
            (self.held, self.hung_up) = (true, false);
        }
        Duration::ZERO
    }

    async fn refused(&mut self, began: Instant, refusal: Refusal) -> Duration {
        let why = match refusal {
            Refusal::HungUp if !self.hung_up => {
                self.hung_up = true;
                self.broke().await;
                return Duration::ZERO;
            }
            Refusal::HungUp => self.said.clone().unwrap_or_else(|| {
                let cure = if self.observer.connection.endpoint.tls {
                    "check --cert and --key, or use http:// if it is plain"
                } else {
                    "if it speaks TLS, use https://"
                };
                format!("it closes the connection unanswered; {cure}")
            }),
            Refusal::Said(why) => self.said.insert(why).clone(),
        };
        self.held = false;
        self.observer.link.send_replace(State::Rejected(why.clone()));
        self.tell(began, Contact::Rejected(why)).await;
        self.observer.policy.interval
    }

    async fn serve(&mut self, began: Instant, mut open: Open) -> Duration {
        let observer = self.observer;
        let opened = Instant::now();
        let redials = observer.needs.borrow().redials;
        let is_news = self.last != Some(Contact::Answered);
        (self.held, self.hung_up, self.said) = (true, false, None);
        observer.link.send_replace(State::Up(open.sender.clone()));
        self.tell(began, Contact::Answered).await;
        observer.send(Event::Notice(Topic::Handshake, None)).await;
        observer.update(|needs| needs.epoch += u64::from(is_news));
        loop {
            tokio::select! {
                biased;
                _ = &mut open.driver => {
                    self.broke().await;
                    return REDIAL_PACE.saturating_sub(opened.elapsed());
                }
                // A new connection tells a dead one, and a frozen process, from a slow backend.
                () = observer.until(|needs| needs.redials != redials) => return Duration::ZERO,
                renewed = renew(observer) => {
                    open = renewed;
                    observer.link.send_replace(State::Up(open.sender.clone()));
                }
            }
        }
    }

    async fn broke(&mut self) {
        (self.held, self.last) = (false, None);
        self.observer.link.send_replace(State::Connecting);
        // A new process may wait for ever on a token from an older one.
        self.observer.token.send_modify(|token| token.value = None);
        self.observer.report(Instant::now(), Observation::Break).await;
        self.observer.update(|needs| needs.epoch += 1);
    }

    async fn tell(&mut self, began: Instant, contact: Contact) {
        self.observer.update(|needs| needs.mute = !contact.shows_life());
        self.observer.report(began, Observation::Port(Port::Client, contact.clone())).await;
        self.last = Some(contact);
    }
}

/// Yields a second working connection when the TLS files change or it is time. If etcd will not have
/// the new identity, the old connection stays in use.
async fn renew(observer: &Observer) -> Open {
    let Some(tls) = observer.dialer.tls.as_ref().filter(|_| observer.connection.endpoint.tls) else {
        return std::future::pending().await;
    };
    loop {
        let _ = tokio::time::timeout(observer.policy.interval * RENEW_INTERVALS, tls.changed()).await;
        let attempt = async {
            Some(handshake(observer, dial::connect(&observer.connection.endpoint).await.ok()?).await)
        };
        match within(observer.policy.timeout, attempt).await.flatten() {
            Some(Ok(open)) => {
                observer.send(Event::Notice(Topic::Handshake, None)).await;
                return open;
            }
            Some(Err(Refusal::Said(why))) => {
                let notice = format!("only the connection made earlier still works; new ones fail: {why}");
                observer.send(Event::Notice(Topic::Handshake, Some(notice))).await;
            }
            _ => {}
        }
    }
}

async fn handshake(observer: &Observer, stream: dial::Stream) -> Result<Open, Refusal> {
    let result = greet(&observer.dialer, stream, &observer.connection.endpoint).await;
    if let Some(not_after) = observer.dialer.tls.as_ref().and_then(|tls| tls.server_expiry()) {
        observer.send(Event::Expiry(Certificate::Server, not_after)).await;
    }
    result
}
