//! Everything known about the current run of etcd.

use std::time::Instant;

use super::activity::Activity;
use super::{Alarm, Contact, Observation, Policy, Port, Read, Sample, Scrape, Status};

#[derive(Clone, Debug)]
pub struct Stamped<T> {
    pub at: Instant,
    pub value: T,
}

#[derive(Clone, Copy, Debug)]
pub struct Role {
    pub has_leader: bool,
    pub is_leader: bool,
    pub is_learner: bool,
}

/// The member's last known facts, from Status or from a scrape.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub member_id: Option<u64>,
    pub cluster_id: Option<u64>,
    pub leader_id: Option<u64>,
    pub version: Option<String>,
    pub term: Option<u64>,
    pub committed: Option<u64>,
    pub applied: Option<u64>,
    pub db_size: Option<u64>,
    pub db_in_use: Option<u64>,
    pub db_quota: Option<u64>,
}

impl Facts {
    /// Saturates, since a member restarted without quorum reports 0 committed entries.
    pub fn apply_lag(&self) -> Option<u64> {
        Some(self.committed?.saturating_sub(self.applied?))
    }
}

#[derive(Debug, Default)]
pub struct Evidence {
    pub ports: [Option<Stamped<Contact>>; 3],
    pub follows_another_run: bool,
    /// Some port has answered, so the data is loaded and raft has started.
    pub started: bool,
    /// The client port has spoken, which it first does at first quorum.
    pub served: bool,
    /// The client port and another were silent at the last step.
    pub froze: bool,
    pub serializable: Option<Stamped<Read>>,
    pub linearizable: Option<Stamped<Read>>,
    /// When the first of the current series of hanging serializable reads began.
    pub hanging_since: Option<Instant>,
    pub role: Option<Stamped<Role>>,
    pub alarms: Option<Vec<Alarm>>,
    pub facts: Facts,
    pub progress_at: Option<Instant>,
    /// The last leaderless sample, new term or new leader.
    pub election_at: Option<Instant>,
    pub activity: Activity,
    pub scrape_error: Option<String>,
}

impl Evidence {
    /// The evidence that a new process starts with: only that a port was closed can still be true.
    pub fn for_next_run(&mut self) -> Self {
        let ports = std::mem::take(&mut self.ports).map(|port| port.filter(|p| p.value == Contact::Refused));
        Self { ports, follows_another_run: true, ..Self::default() }
    }

    pub fn last_contact(&self, port: Port) -> Option<&Contact> {
        self.ports[port as usize].as_ref().map(|contact| &contact.value)
    }

    pub fn record(&mut self, sample: Sample, now: Instant, policy: &Policy) {
        match sample.observation {
            Observation::Port(port, contact) => self.record_contact(port, contact, now),
            Observation::Serializable(read) => {
                let was_hanging =
                    self.serializable.as_ref().is_some_and(|last| now - last.at <= policy.freshness());
                let since = self.hanging_since.filter(|_| was_hanging).unwrap_or(sample.began);
                self.hanging_since = (read == Read::Hang).then_some(since);
                self.serializable = Some(Stamped { at: now, value: read });
            }
            Observation::Linearizable(read) => self.linearizable = Some(Stamped { at: now, value: read }),
            Observation::Status(status) => self.record_status(status, now),
            Observation::Alarms(alarms) => self.alarms = Some(alarms),
            Observation::Scrape(scrape) => self.record_scrape(scrape, now, policy),
            Observation::ScrapeFailed(why) => self.scrape_error = Some(why),
            Observation::Break | Observation::Denied(_) | Observation::Survey(_) => {}
        }
    }

    fn record_contact(&mut self, port: Port, contact: Contact, now: Instant) {
        if !self.served && port == Port::Client && contact.shows_life() {
            (self.served, self.scrape_error) = (true, None);
            // Reads that waited on a port not yet open say nothing about the backend.
            for read in [&mut self.serializable, &mut self.linearizable] {
                read.take_if(|read| read.value == Read::Hang);
            }
        }
        self.started |= self.served || contact == Contact::Answered;
        self.ports[port as usize] = Some(Stamped { at: now, value: contact });
    }

    fn record_status(&mut self, status: Status, now: Instant) {
        self.record_contact(Port::Client, Contact::Answered, now);
        let role = Role {
            has_leader: status.leader_id != 0,
            is_leader: status.leader_id != 0 && status.leader_id == status.member_id,
            is_learner: status.is_learner,
        };
        let new_term = self.facts.term.is_some_and(|term| term != status.term);
        self.record_raft(role, new_term, status.committed, status.applied, now);
        self.alarms = Some(status.alarms);
        self.activity.forget_blocking_work();
        let facts = &mut self.facts;
        facts.member_id = Some(status.member_id);
        facts.cluster_id = Some(status.cluster_id);
        facts.leader_id = role.has_leader.then_some(status.leader_id);
        facts.version = Some(status.version);
        facts.term = Some(status.term);
        facts.db_size = Some(status.db_size);
        facts.db_in_use = Some(status.db_in_use);
    }

    fn record_scrape(&mut self, scrape: Scrape, now: Instant, policy: &Policy) {
        match policy.metrics_address {
            Some(_) => self.record_contact(Port::Metrics, Contact::Answered, now),
            None => self.started = true,
        }
        // Some versions leave the learner gauge at 0 after a restart, so it cannot overrule Status.
        let known_learner = self.role.as_ref().is_some_and(|role| role.value.is_learner)
            && self.linearizable.as_ref().is_some_and(|read| read.value == Read::Learner);
        let role = Role {
            has_leader: scrape.has_leader,
            is_leader: scrape.is_leader,
            is_learner: scrape.is_learner || known_learner,
        };
        // Against a scrape from long ago, a change of leader is no news.
        let new_leader = self.activity.last().is_some_and(|(at, last)| {
            now - at <= policy.freshness() && last.leader_changes != scrape.leader_changes
        });
        self.record_raft(role, new_leader, scrape.committed, scrape.applied, now);
        let facts = &mut self.facts;
        facts.version = scrape.version.clone().or(facts.version.take());
        facts.db_size = scrape.db_size.or(facts.db_size);
        facts.db_in_use = scrape.db_in_use.or(facts.db_in_use);
        facts.db_quota = scrape.db_quota.or(facts.db_quota);
        self.scrape_error = None;
        self.activity.record(scrape, now, policy);
    }

    fn record_raft(&mut self, role: Role, election: bool, committed: u64, applied: u64, now: Instant) {
        if election || !role.has_leader {
            self.election_at = Some(now);
        }
        if self.facts.applied.is_some_and(|before| applied > before) {
            self.progress_at = Some(now);
        }
        // The gauges trail Status, and within one run neither index goes back.
        self.facts.applied = self.facts.applied.max(Some(applied));
        self.facts.committed = self.facts.committed.max(Some(committed));
        self.role = Some(Stamped { at: now, value: role });
    }
}

/// The evidence as it stands at one moment, with whatever has gone stale left out.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub evidence: &'a Evidence,
    pub policy: &'a Policy,
    pub now: Instant,
}

impl<'a> View<'a> {
    fn fresh<T>(&self, stamped: &'a Option<Stamped<T>>) -> Option<&'a T> {
        stamped.as_ref().filter(|s| self.now - s.at <= self.policy.freshness()).map(|s| &s.value)
    }

    pub fn contact(&self, port: Port) -> Option<&'a Contact> {
        self.fresh(&self.evidence.ports[port as usize])
    }

    /// The configured ports with their addresses.
    pub fn ports(&self) -> impl Iterator<Item = (Port, &'a str)> {
        let policy = self.policy;
        [
            (Port::Client, Some(policy.client_address.as_str())),
            (Port::Metrics, policy.metrics_address.as_deref()),
            (Port::Peer, policy.peer_address.as_deref()),
        ]
        .into_iter()
        .filter_map(|(port, address)| Some((port, address?)))
    }

    pub fn serializable(&self) -> Option<Read> {
        self.fresh(&self.evidence.serializable).copied()
    }

    pub fn linearizable(&self) -> Option<Read> {
        self.fresh(&self.evidence.linearizable).copied()
    }

    pub fn role(&self) -> Option<Role> {
        self.fresh(&self.evidence.role).copied()
    }

    pub fn is_learner(&self) -> bool {
        self.role().is_some_and(|role| role.is_learner) || self.linearizable() == Some(Read::Learner)
    }

    /// Whether that happened while the read that just timed out was waiting.
    pub fn just_now(&self, event: Option<Instant>) -> bool {
        event.is_some_and(|at| self.now - at < self.policy.timeout)
    }
}
