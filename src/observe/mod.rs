//! All I/O with etcd. Each source is a task of its own, so one that hangs delays no other.

mod alarms;
mod data_dir;
mod deadline;
mod dial;
mod exposition;
mod first_hand;
mod greeting;
mod grpc;
mod link;
mod login;
mod look;
mod lookup;
mod needs;
mod once;
mod ports;
mod second_hand;
mod survey;
mod tls;
mod web;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::config::{Connection, FileError};
use crate::health::{Observation, Policy, Port, Sample};
pub use data_dir::read_data_dir;
use dial::Dialer;
pub use dial::UNRESOLVED;
use needs::{Call, Needs};
pub use once::{ask, knock_all};
pub use survey::{SurveyBell, Surveyed, survey_once};

/// Enough for every source to report at once; a full queue only makes them wait.
const EVENT_QUEUE: usize = 32;

pub enum Event {
    Sample(Sample),
    /// A finished call, for the metrics.
    Call(Source, Duration, Option<ErrorKind>),
    Expiry(Certificate, SystemTime),
    /// Trouble with our own credentials, or its end.
    Notice(Topic, Option<String>),
}

macro_rules! labels {
    ($name:ident { $($variant:ident = $label:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $label),+ }
            }
        }
    };
}

labels!(Source {
    Status = "status",
    Serializable = "serializable_read",
    Linearizable = "linearizable_read",
    Metrics = "metrics",
    HttpChecks = "http_checks",
    Ports = "ports",
    Login = "login",
});
labels!(ErrorKind { Timeout = "timeout", Connect = "connect", Denied = "denied", Protocol = "protocol" });
labels!(Certificate { Client = "client", Ca = "ca", Server = "server" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    TlsFiles,
    Handshake,
    Login,
}

/// What the sources share.
pub struct Observer {
    connection: Connection,
    policy: Policy,
    dialer: Dialer,
    events: mpsc::Sender<Event>,
    needs: watch::Sender<Needs>,
    link: watch::Sender<link::State>,
    token: watch::Sender<login::Token>,
    /// The last turn whose linearizable read also proved the serializable one.
    vouched: watch::Sender<Option<needs::Turn>>,
}

impl Observer {
    /// Reads the TLS files, so that a bad one is an error at start.
    pub fn new(connection: Connection, policy: Policy) -> Result<(Self, mpsc::Receiver<Event>), FileError> {
        let (events, receiver) = mpsc::channel(EVENT_QUEUE);
        let observer = Self {
            dialer: Dialer::new(&connection)?,
            connection,
            policy,
            events,
            needs: watch::Sender::default(),
            link: watch::Sender::default(),
            token: watch::Sender::default(),
            vouched: watch::Sender::default(),
        };
        Ok((observer, receiver))
    }

    /// Starts the sources. They run until the set is dropped.
    pub fn start(self) -> (JoinSet<()>, SurveyBell) {
        let this = Arc::new(self);
        let mut tasks = JoinSet::new();
        tasks.spawn(link::hold(this.clone()));
        for call in Call::ALL {
            tasks.spawn(first_hand::sample(this.clone(), call));
            tasks.spawn(second_hand::sample(this.clone(), call));
        }
        tasks.spawn(ports::scrape(this.clone()));
        for (port, url) in this.connection.listeners().filter(|(port, _)| *port != Port::Client) {
            tasks.spawn(ports::watch(this.clone(), port, url.clone()));
        }
        if let Some(login) = &this.connection.login {
            tasks.spawn(login::keep(this.clone(), login.clone()));
        }
        if let Some(tls) = &this.dialer.tls {
            tasks.spawn(tls::follow_files(this.clone(), tls.clone()));
        }
        tasks.spawn(survey::follow(this.clone()));
        (tasks, SurveyBell(this))
    }

    async fn send(&self, event: Event) {
        // The receiver goes only at shutdown.
        let _ = self.events.send(event).await;
    }

    /// Drops a sample that spans a pause of the sidecar: its news is old, or its timeout our fault.
    async fn report(&self, began: Instant, observation: Observation) {
        if began.elapsed() <= self.policy.longest_sample() {
            self.send(Event::Sample(Sample { began, observation })).await;
        }
    }

    async fn count(&self, source: Source, began: Instant, error: Option<ErrorKind>) {
        self.send(Event::Call(source, began.elapsed(), error)).await;
    }
}
