//! Logs in when etcd asks for it, and not before: a login costs a raft entry and needs quorum.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::header::HeaderValue;

use super::deadline::within;
use super::grpc::{self, Problem};
use super::{ErrorKind, Event, Observer, Source, Topic};
use crate::config::Login;

/// Checking a password costs etcd about 0.1 s of CPU, so a wrong one is tried about once a minute.
const MAX_BACKOFF_INTERVALS: u32 = 64;

#[derive(Default)]
pub struct Token {
    pub value: Option<HeaderValue>,
    wanted: bool,
    backing_off: bool,
}

impl Observer {
    /// Asks for a token other than `refused`, and says whether one came soon enough to use now.
    pub(super) async fn log_in(&self, refused: Option<HeaderValue>) -> bool {
        if self.connection.login.is_none() {
            return false;
        }
        self.token.send_modify(|token| {
            if token.value == refused {
                (token.value, token.wanted) = (None, true);
            }
        });
        let mut token = self.token.subscribe();
        let settled = async {
            token.wait_for(|t| t.value.is_some() || t.backing_off).await.is_ok_and(|t| t.value.is_some())
        };
        tokio::time::timeout(self.policy.timeout / 4, settled).await.unwrap_or(false)
    }
}

pub async fn keep(observer: Arc<Observer>, login: Login) {
    let mut backoff = 1;
    loop {
        let _ = observer.token.subscribe().wait_for(|token| token.wanted).await;
        let began = Instant::now();
        let password = read_password(&login).await;
        let result = match &password {
            Ok(password) => authenticate(&observer, &login.user, password).await,
            Err(why) => Err(Problem::Other(why.clone())),
        };
        let (error, notice) = match &result {
            Ok(_) => (None, None),
            Err(
                Problem::BadLogin(why)
                | Problem::Other(why)
                | Problem::NotLoggedIn(why)
                | Problem::Forbidden(why),
            ) => (Some(ErrorKind::Denied), Some(explain(why))),
            Err(Problem::NoConnection) => (Some(ErrorKind::Connect), None),
            Err(_) => (Some(ErrorKind::Timeout), None),
        };
        observer.token.send_replace(Token {
            backing_off: result.is_err(),
            value: result.ok(),
            wanted: false,
        });
        observer.count(Source::Login, began, error).await;
        backoff = if notice.is_some() { (backoff * 2).min(MAX_BACKOFF_INTERVALS) } else { 1 };
        observer.send(Event::Notice(Topic::Login, notice)).await;
        wait(observer.policy.interval, backoff, &login, &password).await;
        observer.token.send_modify(|token| token.backing_off = false);
    }
}

pub fn explain(refusal: &str) -> String {
    format!("cannot log in: {refusal}; check --user and --password-file")
}

/// Ends early when the password changes.
async fn wait(interval: Duration, intervals: u32, login: &Login, tried: &Result<String, String>) {
    for _ in 0..intervals {
        tokio::time::sleep(interval).await;
        if read_password(login).await != *tried {
            return;
        }
    }
}

async fn read_password(login: &Login) -> Result<String, String> {
    let login = login.clone();
    let read = tokio::task::spawn_blocking(move || login.password().map_err(|error| error.to_string()));
    read.await.unwrap_or_else(|error| Err(error.to_string()))
}

async fn authenticate(observer: &Observer, user: &str, password: &str) -> Result<HeaderValue, Problem> {
    let work = async { grpc::authenticate(&observer.client(None).await?, user, password).await };
    within(observer.policy.timeout, work).await.unwrap_or(Err(Problem::Hang))
}
