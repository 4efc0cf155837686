//! The gRPC calls, and what their errors mean.

use std::error::Error as _;

use etcd_client::{Channel, Client, Error, GetOptions};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::HeaderValue;
use hyper::{Request, Uri};
use tonic::Code;
use tonic::body::Body;
use tower::BoxError;
use tower::util::BoxCloneSyncService;

use super::alarms;
use crate::config::Url;
use crate::model::{GrpcError, Status};
use crate::net::handshake::Sender;
use crate::text::{one_line, root_cause};

/// The key that `etcdctl endpoint health` reads. It need not exist, nor be readable by us.
const KEY: &str = "health";

pub async fn client(sender: Sender, url: &Url, token: Option<HeaderValue>) -> Result<Client, GrpcError> {
    let origin = origin(url);
    let service = tower::service_fn(move |mut request: Request<Body>| {
        let mut sender = sender.clone();
        let uri = format!("{origin}{}", request.uri().path()).parse::<Uri>();
        if let Some(token) = &token {
            request.headers_mut().insert("token", token.clone());
        }
        async move {
            *request.uri_mut() = uri?;
            Ok::<_, BoxError>(sender.send_request(request).await?.map(Body::new))
        }
    });
    Ok(Client::from_channel(Channel::Custom(BoxCloneSyncService::new(service)), None).await?)
}

pub async fn read(client: &mut Client, serializable: bool) -> Result<(), GrpcError> {
    let options = GetOptions::new().with_keys_only();
    let options = if serializable { options.with_serializable() } else { options };
    match client.get(KEY, Some(options.clone())).await.map_err(GrpcError::from) {
        Err(GrpcError::LeaderChanged) => client.get(KEY, Some(options)).await.map(drop).map_err(Into::into),
        reply => reply.map(drop),
    }
}

pub async fn status(client: &mut Client) -> Result<Status, GrpcError> {
    let reply = client.status().await?;
    Ok(Status {
        member_id: reply.header().map_or(0, |header| header.member_id()),
        cluster_id: reply.header().map_or(0, |header| header.cluster_id()),
        version: one_line(reply.version()),
        leader_id: reply.leader(),
        is_learner: reply.is_learner(),
        term: reply.raft_term(),
        revision: reply.header().map_or(0, |header| header.revision()),
        committed: reply.raft_index(),
        applied: reply.raft_applied_index(),
        db_size: reply.db_size().try_into().unwrap_or(0),
        db_in_use: reply.raft_used_db_size().try_into().unwrap_or(0),
        alarms: alarms::read(reply.errors()),
    })
}

/// With the compact revision that the hash starts from.
pub async fn hash(client: &mut Client, revision: i64) -> Result<(u32, i64), GrpcError> {
    let reply = client.hash_kv(revision).await?;
    Ok((reply.hash(), reply.compact_version()))
}

/// Waits for any answer to gRPC's health check, which needs no login and touches nothing.
pub async fn ping(mut sender: Sender, url: &Url) -> Option<()> {
    let request = Request::post(format!("{}/grpc.health.v1.Health/Check", origin(url)))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Body::new(Full::new(Bytes::from_static(&[0; 5]))));
    sender.send_request(request.ok()?).await.ok()?.into_body().collect().await.ok().map(drop)
}

fn origin(url: &Url) -> String {
    format!("{}://{}", if url.tls { "https" } else { "http" }, url.authority())
}

pub async fn authenticate(client: &Client, user: &str, password: &str) -> Result<HeaderValue, GrpcError> {
    let reply = client.auth_client().authenticate(user.into(), password.into()).await?;
    let mut token =
        HeaderValue::from_str(reply.token()).map_err(|_| GrpcError::Other("a malformed token".into()))?;
    token.set_sensitive(true);
    Ok(token)
}

impl From<Error> for GrpcError {
    fn from(error: Error) -> Self {
        let Error::GRpcStatus(status) = error else { return Self::Other(root_cause(&error)) };
        // Only a status made on our side, from a transport error, has a source.
        if status.source().is_some() {
            return Self::NoConnection;
        }
        // The codes differ between versions; the messages do not.
        let message = one_line(status.message());
        let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
        if says(&["not supported for learner"]) {
            Self::Learner
        } else if says(&["leader changed"]) {
            Self::LeaderChanged
        } else if says(&["user name is empty", "invalid auth token", "revision of auth store is old"]) {
            Self::NotLoggedIn(message)
        } else if says(&["permission denied", "user name not found", "does not have root role"]) {
            Self::Forbidden(message)
        } else if says(&["authentication failed"]) {
            Self::BadLogin(message)
        } else if says(&["request timed out", "no leader"]) || status.code() == Code::DeadlineExceeded {
            Self::Hang
        } else if says(&["server stopped"]) {
            Self::NoConnection
        } else {
            Self::Other(message)
        }
    }
}
