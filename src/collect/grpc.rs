//! The three gRPC calls to the local member, over the connection that is held to it.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::Client;
use hyper::header::HeaderValue;

use super::context::Context;
use super::login;
use crate::clock::now;
use crate::etcd::grpc;
use crate::model::{Call, GrpcError, Observation, Time};
use crate::net::within;

/// If etcd asks for a login, the call is made again after one, and `began` is moved to then.
pub async fn sample(context: &Arc<Context>, call: Call, timeout: Duration, began: &mut Time) -> Observation {
    let token = context.token.borrow().value.clone();
    let first = attempt(context, call, token.clone(), timeout).await;
    let wants_login = match first.grpc_call() {
        Some((_, Some(GrpcError::NotLoggedIn(_)))) => true,
        // Without a token we are the certificate's user, and --user may be allowed more.
        Some((_, Some(GrpcError::Forbidden(_)))) => token.is_none(),
        _ => false,
    };
    if !(wants_login && login::renew(context, token).await) {
        return first;
    }
    let token = context.token.borrow().value.clone();
    *began = now();
    attempt(context, call, token, timeout).await
}

async fn attempt(
    context: &Arc<Context>,
    call: Call,
    token: Option<HeaderValue>,
    timeout: Duration,
) -> Observation {
    let client = context.client(token);
    match call {
        Call::Status => {
            let status = async { grpc::status(&mut client.await?).await };
            Observation::Status(within(timeout, status).await.unwrap_or(Err(GrpcError::Hang)))
        }
        Call::Serializable => {
            let read = async { grpc::read(&mut client.await?, true).await };
            Observation::Serializable(within(timeout, read).await.unwrap_or(Err(GrpcError::Hang)))
        }
        Call::Linearizable => Observation::Linearizable(linearizable(context, client, timeout).await),
    }
}

/// Leaves one read open past its timeout. A slow etcd answers it in the end, if only with an error.
async fn linearizable(
    context: &Arc<Context>,
    client: impl Future<Output = Result<Client, GrpcError>>,
    timeout: Duration,
) -> Result<(), GrpcError> {
    let began = now();
    let mut client = within(timeout, client).await.ok_or(GrpcError::Hang)??;
    let mut read = Box::pin(async move { grpc::read(&mut client, false).await });
    let reply = within(timeout.saturating_sub(now() - began), &mut read).await;
    let mut late_read = context.late_read.lock().await;
    if reply.is_some() {
        if let Some(task) = late_read.take() {
            task.abort();
            context.report(now(), Observation::Unanswered(false)).await;
        }
    } else if late_read.as_ref().is_none_or(|task| task.is_finished()) {
        let context = context.clone();
        *late_read = Some(tokio::spawn(async move {
            context.report(now(), Observation::Unanswered(true)).await;
            if let Ok(Ok(()) | Err(GrpcError::Forbidden(_))) =
                tokio::time::timeout(context.policy.busy_timeout, read).await
            {
                context.report(now(), Observation::LateRead).await;
            }
            context.report(now(), Observation::Unanswered(false)).await;
        }));
    }
    reply.unwrap_or(Err(GrpcError::Hang))
}
