//! The settings that the verdict and the findings depend on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Folders, Port};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub interval: Duration,
    pub timeout: Duration,
    pub stall_timeout: Duration,
    pub busy_timeout: Duration,
    /// `None` for a peer that has not published one yet.
    pub client_address: Option<String>,
    /// Only a listener of its own, which etcd binds once it has loaded its data.
    pub metrics_address: Option<String>,
    pub peer_address: Option<String>,
    pub has_canary: bool,
}

impl Policy {
    /// The upper bound keeps sums of durations far from overflow.
    pub const DURATIONS: std::ops::RangeInclusive<Duration> =
        Duration::from_millis(10)..=Duration::from_secs(365 * 24 * 3600);

    pub fn address(&self, port: Port) -> Option<&str> {
        match port {
            Port::Client => self.client_address.as_deref(),
            Port::Metrics => self.metrics_address.as_deref(),
            Port::Peer => self.peer_address.as_deref(),
        }
    }

    /// The ports whose address is known.
    pub fn ports(&self) -> impl Iterator<Item = Port> {
        Port::ALL.into_iter().filter(|port| self.address(*port).is_some())
    }

    /// The longest that a sample may take. One that took longer spans a pause of the sidecar.
    pub fn longest_sample(&self) -> Duration {
        self.timeout * 3 / 2
    }

    /// A snapshot of the cluster takes two rounds of samples.
    pub fn longest_snapshot(&self) -> Duration {
        self.longest_sample() * 2
    }

    /// How long evidence counts: until its successor is overdue.
    pub fn freshness(&self) -> Duration {
        self.interval + self.longest_sample()
    }
}

/// The member's place in its cluster by its own configuration, as far as that is known.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: Option<String>,
    pub peer_urls: Vec<String>,
    /// Names and peer URLs.
    pub initial_cluster: Vec<(String, String)>,
    pub joins_existing: bool,
    pub data_dir: Option<String>,
    pub wal_dir: Option<String>,
    /// It finds its peers by SRV records.
    pub uses_discovery: bool,
    pub written_as: WrittenAs,
}

/// The form of the setting that decides the initial cluster, with the file or the place.
#[derive(Clone, Debug, PartialEq)]
pub enum WrittenAs {
    Yaml(String),
    Flags(String),
    Variables(Option<String>),
}

impl Default for WrittenAs {
    fn default() -> Self {
        Self::Variables(None)
    }
}

impl Identity {
    pub fn folders(&self) -> Folders {
        Folders { data: self.data_dir.clone(), wal: self.wal_dir.clone() }
    }
}
