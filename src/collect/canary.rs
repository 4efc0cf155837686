//! `--canary`: puts a key under a lease, renews the lease, and watches the put arrive.

use std::sync::atomic::Ordering;

use etcd_client::{Client, Error, PutOptions};

use super::context::Context;
use super::login;
use crate::clock::now;
use crate::model::{CanaryStep, GrpcError, Observation, Topic};
use crate::net::within;

/// In intervals. Many rounds long, so that one lease serves them all.
const LEASE_INTERVALS: u32 = 60;

enum Failure {
    Stuck(CanaryStep),
    Refused(GrpcError),
}

/// A refusal says nothing about etcd's health, and is only a warning.
pub async fn round(context: &Context, key: &str) -> Observation {
    let token = context.token.borrow().value.clone();
    let (stuck, refusal) = match attempt(context, key).await {
        Ok(()) => (None, None),
        Err(Failure::Stuck(step)) => (Some(step), None),
        Err(Failure::Refused(GrpcError::NotLoggedIn(_))) if login::renew(context, token).await => {
            (None, None)
        }
        Err(Failure::Refused(
            GrpcError::NotLoggedIn(why) | GrpcError::Forbidden(why) | GrpcError::Other(why),
        )) => (
            None,
            Some(format!("--canary is refused: {why}; its user must be allowed to read and write the key")),
        ),
        Err(Failure::Refused(_)) => (None, None),
    };
    context.report(now(), Observation::Notice(Topic::Canary, refusal)).await;
    Observation::Canary(stuck)
}

async fn attempt(context: &Context, key: &str) -> Result<(), Failure> {
    async fn step<T>(
        context: &Context,
        step: CanaryStep,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        match within(context.policy.timeout, call).await.map(|reply| reply.map_err(GrpcError::from)) {
            None | Some(Err(GrpcError::Hang)) => Err(Failure::Stuck(step)),
            Some(reply) => reply.map_err(Failure::Refused),
        }
    }
    let token = context.token.borrow().value.clone();
    let client = within(context.policy.timeout, context.client(token)).await;
    let mut client = client.unwrap_or(Err(GrpcError::NoConnection)).map_err(Failure::Refused)?;
    // Both streams end with the round, since an open one slows etcd's shutdown.
    let watch = step(context, CanaryStep::Watch, async {
        let mut watch = client.watch(key, None).await?;
        // The put must not overtake the watch.
        watch.message().await?;
        Ok(watch)
    })
    .await;
    let lease = step(context, CanaryStep::Write, put(context, &mut client, key)).await?;
    let arrival = async {
        let mut watch = watch?;
        let event = async {
            while watch.message().await?.is_some_and(|reply| reply.events().is_empty() && !reply.canceled()) {
            }
            Ok(())
        };
        step(context, CanaryStep::Watch, event).await
    };
    let renewal = step(context, CanaryStep::Lease, async { client.lease_keep_alive(lease).await.map(drop) });
    let (arrival, renewal) = tokio::join!(arrival, renewal);
    arrival.and(renewal)
}

async fn put(context: &Context, client: &mut Client, key: &str) -> Result<i64, Error> {
    let mut lease = context.canary_lease.load(Ordering::Relaxed);
    loop {
        let is_new = lease == 0;
        if is_new {
            let seconds = (context.policy.interval * LEASE_INTERVALS).as_secs().clamp(10, 1 << 20);
            lease = client.lease_grant(seconds as i64, None).await?.id();
            context.canary_lease.store(lease, Ordering::Relaxed);
        }
        match client.put(key, "", Some(PutOptions::new().with_lease(lease))).await {
            Err(Error::GRpcStatus(status)) if status.code() == tonic::Code::NotFound && !is_new => lease = 0,
            reply => return reply.map(|_| lease),
        }
    }
}
