//! Holds one HTTP/2 connection to the client port, and reports what happens to it.
//!
//! A connection is open at all times, even to a port that says nothing, because its breaking is the
//! one sign of a restart that needs no answer from etcd.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::context::{Context, Link};
use crate::clock::now;
use crate::etcd::grpc;
use crate::model::{Certificate, Contact, Observation, OutOfDates, Port, Time, Topic};
use crate::net::handshake::{self, Open, Refusal, Sender};
use crate::net::{dial, within};

/// A closed port costs etcd nothing, and `/livez` should pass the moment that it opens.
const CLOSED_PORT_PACE: Duration = Duration::from_millis(20);
/// Slower, where each attempt may be a name lookup or a handshake.
const REDIAL_PACE: Duration = Duration::from_millis(100);
/// Every abandoned connection stays in etcd's listen queue until first quorum, so redial seldom.
const SILENT_TIMEOUTS: u32 = 10;
/// A new handshake now and then shows a rotated server certificate.
const RENEW_INTERVALS: u32 = 60;

pub async fn hold(context: Arc<Context>) {
    let mut holder = Holder { context: &context, held: false, hung_up: false, said: None, last: None };
    loop {
        let pause = holder.attempt().await;
        tokio::time::sleep(pause).await;
    }
}

struct Holder<'a> {
    context: &'a Context,
    /// The previous connection lasted until this one, so no restart fell between them.
    held: bool,
    hung_up: bool,
    /// Why the port last refused us. Its hang-up often overtakes its TLS alert, and must not hide the cause.
    said: Option<String>,
    last: Option<Contact>,
}

impl Holder<'_> {
    /// Follows one connection to its end, and says how long to wait before the next.
    async fn attempt(&mut self) -> Duration {
        let context = self.context;
        let (url, policy) = (&context.settings.endpoint, &context.policy);
        let began = now();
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
                context.link.send_replace(Link::Closed);
                self.tell(began, contact).await;
                return pace.min(policy.interval);
            }
        };
        context.link.send_replace(Link::Connecting);
        if !self.last.as_ref().is_some_and(Contact::is_bound) {
            self.tell(began, Contact::Bound).await;
        }

        let mut first_reply = pin!(open(context, stream));
        for _ in 0..SILENT_TIMEOUTS {
            let began = now();
            match within(policy.timeout, &mut first_reply).await {
                Some(Ok(open)) => return self.serve(began, open).await,
                Some(Err(refusal)) => return self.refused(began, refusal).await,
                None if self.held || self.last == Some(Contact::Bound) => {
                    self.tell(began, Contact::Silent).await
                }
                None => {
                    // It spoke before a gap in which we held no connection: frozen, or a new process.
                    self.broke().await;
                    self.tell(now(), Contact::Silent).await;
                }
            }
            (self.held, self.hung_up) = (true, false);
        }
        Duration::ZERO
    }

    async fn refused(&mut self, began: Time, refusal: Refusal) -> Duration {
        let why = match refusal {
            // From a port that has been turning us away, a hang-up is no sign of a restart.
            Refusal::HungUp if !self.hung_up && self.said.is_none() => {
                self.hung_up = true;
                self.broke().await;
                return Duration::ZERO;
            }
            Refusal::HungUp => self.said.clone().unwrap_or_else(|| {
                let cure = if self.context.settings.endpoint.tls {
                    "check --cert and --key, or use http:// if it is plain"
                } else {
                    "if it speaks TLS, use https://"
                };
                format!("it closes the connection unanswered; {cure}")
            }),
            Refusal::Said(why) => self.said.insert(why).clone(),
        };
        self.held = false;
        self.context.link.send_replace(Link::Rejected(why.clone()));
        self.tell(began, Contact::Rejected(why)).await;
        self.context.policy.interval
    }

    async fn serve(&mut self, began: Time, mut open: Open) -> Duration {
        let context = self.context;
        let opened = now();
        (self.held, self.hung_up, self.said) = (true, false, None);
        context.link.send_replace(Link::Up(open.sender.clone()));
        self.tell(began, Contact::Answered).await;
        context.report(now(), Observation::Notice(Topic::Handshake, None)).await;
        loop {
            tokio::select! {
                biased;
                _ = &mut open.driver => {
                    self.broke().await;
                    return REDIAL_PACE.saturating_sub(now() - opened);
                }
                () = has_gone_silent(context, open.sender.clone()) => return Duration::ZERO,
                renewed = renew(context) => {
                    open = renewed;
                    context.link.send_replace(Link::Up(open.sender.clone()));
                }
            }
        }
    }

    async fn broke(&mut self) {
        (self.held, self.last) = (false, None);
        self.context.link.send_replace(Link::Connecting);
        // A new process may wait for ever on a token from an older one.
        self.context.token.send_modify(|token| token.value = None);
        self.context.report(now(), Observation::Disconnected).await;
    }

    async fn tell(&mut self, began: Time, contact: Contact) {
        self.context.report(began, Observation::Port(Port::Client, contact.clone())).await;
        self.last = Some(contact);
    }
}

/// A connection that still answers is kept: at its limit of connections, etcd would give us no other.
async fn has_gone_silent(context: &Context, sender: Sender) {
    loop {
        context.redial.notified().await;
        let began = now();
        let ping = grpc::ping(sender.clone(), &context.settings.endpoint);
        if within(context.policy.timeout / 4, ping).await.flatten().is_none() {
            return;
        }
        context.report(began, Observation::Port(Port::Client, Contact::Answered)).await;
    }
}

/// Yields a second working connection when the TLS files change or it is time. If etcd will not have
/// the new identity, the old connection stays in use.
async fn renew(context: &Context) -> Open {
    let Some(tls) = context.dialer.tls.as_ref().filter(|_| context.settings.endpoint.tls) else {
        return std::future::pending().await;
    };
    loop {
        let _ = tokio::time::timeout(context.policy.interval * RENEW_INTERVALS, tls.changed()).await;
        let attempt =
            async { Some(open(context, dial::connect(&context.settings.endpoint).await.ok()?).await) };
        match within(context.policy.timeout, attempt).await.flatten() {
            Some(Ok(open)) => {
                context.report(now(), Observation::Notice(Topic::Handshake, None)).await;
                return open;
            }
            Some(Err(Refusal::Said(why))) => {
                let notice = format!("only the connection made earlier still works; new ones fail: {why}");
                context.report(now(), Observation::Notice(Topic::Handshake, Some(notice))).await;
            }
            _ => {}
        }
    }
}

/// How far a new client gets. The connection is closed at once.
pub async fn try_anew(context: &Context) -> Contact {
    let mut contact = Contact::TimedOut;
    let attempt = async {
        let stream = dial::connect(&context.settings.endpoint).await?;
        contact = Contact::Silent;
        match open(context, stream).await {
            Ok(_) => Ok(()),
            Err(Refusal::Said(why)) => Err(Contact::Rejected(why)),
            Err(Refusal::HungUp) => Err(Contact::Rejected("it closes the connection unanswered".into())),
        }
    };
    within(context.policy.timeout, attempt)
        .await
        .map_or(contact, |result| result.err().unwrap_or(Contact::Answered))
}

async fn open(context: &Context, stream: dial::Stream) -> Result<Open, Refusal> {
    let result = handshake::handshake(&context.dialer, stream, &context.settings.endpoint).await;
    if let Some(dates) = context.dialer.tls.as_ref().and_then(|tls| tls.server_dates()) {
        context.report(now(), Observation::Expiry(Certificate::Server, *dates.end())).await;
        let wall_clock = SystemTime::now();
        let validity = match wall_clock {
            // Then its clients verify nothing either, as with etcd's `--auto-tls`.
            _ if context.settings.tls.skip_verify || dates.contains(&wall_clock) => Ok(()),
            _ if wall_clock < *dates.start() => Err(OutOfDates::NotYetValid),
            _ => Err(OutOfDates::Expired),
        };
        context.report(now(), Observation::ServerCertificate(validity)).await;
    }
    result
}
