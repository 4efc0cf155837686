//! The three gRPC calls to the local member, over the connection that is held to it.

use std::time::Duration;

use hyper::header::HeaderValue;

use super::context::Context;
use super::login;
use crate::clock::now;
use crate::etcd::grpc;
use crate::model::{Call, GrpcError, Observation, Time};
use crate::net::within;

/// If etcd asks for a login, the call is made again after one, and `began` is moved to then.
pub async fn sample(context: &Context, call: Call, timeout: Duration, began: &mut Time) -> Observation {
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
    context: &Context,
    call: Call,
    token: Option<HeaderValue>,
    timeout: Duration,
) -> Observation {
    let client = context.client(token);
    if call == Call::Status {
        let status = async { grpc::status(&mut client.await?).await };
        return Observation::Status(within(timeout, status).await.unwrap_or(Err(GrpcError::Hang)));
    }
    let read = async { grpc::read(&mut client.await?, call == Call::Serializable).await };
    let reply = within(timeout, read).await.unwrap_or(Err(GrpcError::Hang));
    if call == Call::Serializable {
        Observation::Serializable(reply)
    } else {
        Observation::Linearizable(reply)
    }
}
