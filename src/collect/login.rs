//! Logs in when etcd asks for it, and not before: a login costs a raft entry and needs quorum.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::HeaderValue;

use super::context::{Context, Token};
use crate::clock::now;
use crate::config::Login;
use crate::etcd::grpc;
use crate::model::{GrpcError, Observation, Topic};
use crate::net::within;

/// Checking a password costs etcd about 0.1 s of CPU, so a wrong one is tried about once a minute.
const MAX_BACKOFF_INTERVALS: u32 = 64;

/// Asks for a token other than `refused`, and says whether one came soon enough to use now.
pub async fn renew(context: &Context, refused: Option<HeaderValue>) -> bool {
    if context.settings.login.is_none() {
        return false;
    }
    context.token.send_modify(|token| {
        if token.value == refused {
            (token.value, token.wanted) = (None, true);
        }
    });
    let mut token = context.token.subscribe();
    let settled = async {
        token.wait_for(|t| t.value.is_some() || t.backing_off).await.is_ok_and(|t| t.value.is_some())
    };
    tokio::time::timeout(context.policy.timeout / 4, settled).await.unwrap_or(false)
}

pub async fn keep(context: Arc<Context>, login: Login) {
    let mut backoff = 1;
    loop {
        let _ = context.token.subscribe().wait_for(|token| token.wanted).await;
        let began = now();
        let password = read_password(&login).await;
        let result = match &password {
            Ok(password) => authenticate(&context, &login.user, password).await,
            Err(why) => Err(GrpcError::Other(why.clone())),
        };
        let notice = match &result {
            Err(
                GrpcError::BadLogin(why)
                | GrpcError::Other(why)
                | GrpcError::NotLoggedIn(why)
                | GrpcError::Forbidden(why),
            ) => Some(explain(why)),
            _ => None,
        };
        context.token.send_replace(Token {
            backing_off: result.is_err(),
            value: result.clone().ok(),
            wanted: false,
        });
        context.report(began, Observation::Login(result.map(drop))).await;
        backoff = if notice.is_some() { (backoff * 2).min(MAX_BACKOFF_INTERVALS) } else { 1 };
        context.report(now(), Observation::Notice(Topic::Login, notice)).await;
        wait(context.policy.interval, backoff, &login, &password).await;
        context.token.send_modify(|token| token.backing_off = false);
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

async fn authenticate(context: &Context, user: &str, password: &str) -> Result<HeaderValue, GrpcError> {
    let work = async { grpc::authenticate(&context.client(None).await?, user, password).await };
    within(context.policy.timeout, work).await.unwrap_or(Err(GrpcError::Hang))
}
