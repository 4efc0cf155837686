//! What the collectors share.

use std::sync::atomic::AtomicI64;

use etcd_client::Client;
use hyper::header::HeaderValue;
use tokio::sync::{Mutex, Notify, mpsc, watch};
use tokio::task::JoinHandle;

use crate::config::Connection;
use crate::etcd::grpc;
use crate::model::{GrpcError, Observation, Policy, Sample, Time};
use crate::net::Dialer;
use crate::net::handshake::Sender;

pub struct Context {
    pub settings: Connection,
    pub policy: Policy,
    pub dialer: Dialer,
    pub samples: mpsc::Sender<Sample>,
    pub link: watch::Sender<Link>,
    pub redial: Notify,
    pub token: watch::Sender<Token>,
    /// The one linearizable read that is left open past its timeout.
    pub late_read: Mutex<Option<JoinHandle<()>>>,
    pub canary: Option<String>,
    /// 0 until the canary has one.
    pub canary_lease: AtomicI64,
}

/// The state of the connection that is held to the client port.
#[derive(Clone, Default)]
pub enum Link {
    #[default]
    Connecting,
    Closed,
    Rejected(String),
    Up(Sender),
}

#[derive(Default)]
pub struct Token {
    pub value: Option<HeaderValue>,
    pub wanted: bool,
    pub backing_off: bool,
}

impl Context {
    pub async fn report(&self, began: Time, observation: Observation) {
        // The receiver is dropped only at shutdown.
        let _ = self.samples.send(Sample { began, observation }).await;
    }

    /// Waits while the link is connecting, so a silent port shows as a hanging call.
    pub async fn client(&self, token: Option<HeaderValue>) -> Result<Client, GrpcError> {
        let mut link = self.link.subscribe();
        let link = link.wait_for(|link| !matches!(link, Link::Connecting)).await.map(|link| link.clone());
        match link {
            Ok(Link::Up(sender)) => grpc::client(sender, &self.settings.endpoint, token).await,
            Ok(Link::Rejected(why)) => Err(GrpcError::Other(why)),
            _ => Err(GrpcError::NoConnection),
        }
    }
}
