//! The settings that the decision depends on.

use std::time::Duration;

use super::cluster::Survey;

#[derive(Clone, Debug)]
pub struct Policy {
    pub interval: Duration,
    pub timeout: Duration,
    pub stall_timeout: Duration,
    pub busy_timeout: Duration,
    /// The addresses, for reasons to name.
    pub client_address: String,
    /// Only a listener of its own, which etcd binds once it has loaded its data.
    pub metrics_address: Option<String>,
    pub peer_address: Option<String>,
}

impl Policy {
    /// The longest that a sample may take. One that took longer spans a pause of the sidecar.
    pub fn longest_sample(&self) -> Duration {
        self.timeout * 3 / 2
    }

    /// How often the peers are looked at while all is well here. Every sidecar looks at every member,
    /// so a larger cluster is looked at less often, and each member's cost stays the same.
    pub fn survey_interval(&self, last: &Survey) -> Duration {
        match last.split_brain() {
            // Sooner, to see whether it lasts.
            Some(_) => self.interval * 10,
            None => self.interval * 20 * (last.peers().count() as u32 + 1),
        }
    }

    /// A survey has two rounds.
    pub fn longest_survey(&self) -> Duration {
        self.longest_sample() * 2
    }

    /// How long evidence counts: until its successor is overdue.
    pub fn freshness(&self) -> Duration {
        self.interval + self.longest_sample()
    }
}
