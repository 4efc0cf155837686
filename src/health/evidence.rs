//! Everything known about the current run of etcd.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::replies::{Read, Reply};
use super::work::ThreadHistory;
use crate::model::{
    Alarm, Contact, Difference, HttpCheck, HttpError, Observation, OutOfDates, Policy, Port, Process, Sample,
    Scrape, Stamped, Status, Time, Upkeep,
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Role {
    pub has_leader: bool,
    pub is_leader: bool,
    pub is_learner: bool,
}

/// The member's last known facts, from Status or from a scrape.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
    /// Open, and the limit.
    pub descriptors: Option<(u64, u64)>,
    pub start_time: Option<u64>,
    /// In this run.
    pub leader_changes: u64,
    pub upkeep: Upkeep,
}

impl Facts {
    /// Saturates, since a member restarted without quorum reports 0 committed entries.
    pub fn apply_lag(&self) -> Option<u64> {
        Some(self.committed?.saturating_sub(self.applied?))
    }
}

/// What one sample of the peers proves about this member.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Peers {
    /// One of them does, so it has applied every entry that this member has committed.
    pub serve: bool,
    /// One of them stands at the same entry, and its reads hang too.
    pub are_held_up: bool,
    /// How far those that serve had got. In a cluster of one, what the member itself had committed.
    pub applied: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// It all comes from one sample, so nothing is known of what came before.
    pub is_single_sample: bool,
    pub ports: [Option<Stamped<Contact>>; 3],
    pub follows_another_run: bool,
    /// Something has listened on the client address, in this run or an earlier one.
    pub was_bound: bool,
    /// Some port has answered, so the data is loaded and raft has started.
    pub started: bool,
    /// The client port has spoken, which it first does at first quorum.
    pub served: bool,
    /// The client port and another were silent at the last step.
    pub froze: bool,
    /// No serializable read can be had. Status waits for the backend just as one does.
    pub status_stands_in: bool,
    pub serializable: Option<Stamped<Read>>,
    pub linearizable: Option<Stamped<Read>>,
    pub reads_worked_at: Option<Time>,
    /// When the first of the current series of hanging serializable reads began.
    pub hanging_since: Option<Time>,
    pub role: Option<Stamped<Role>>,
    pub alarms: Option<Vec<Alarm>>,
    pub facts: Facts,
    pub progress_at: Option<Time>,
    /// The last leaderless sample, new term or new leader.
    pub election_at: Option<Time>,
    pub activity: Activity,
    pub scrape_error: Option<HttpError>,
    /// A linearizable read has outlasted its timeout, and has had no reply since.
    pub has_unanswered_read: bool,
    /// In a row, while reads worked on the connection that we hold.
    pub failed_connections: u8,
    pub server_certificate: Option<OutOfDates>,
    /// `None` until the search for it has ended.
    pub process: Option<Process>,
    pub threads: ThreadHistory,
    pub defrag_file: Option<Stamped<bool>>,
    /// By socket that holds bytes from a peer: how many etcd has read, and since when no more.
    pub unread: Option<Stamped<BTreeMap<u32, (u64, Time)>>>,
    /// This and the next come from comparing it with its peers.
    pub diverged: Option<Difference>,
    pub is_in_other_cluster: bool,
    /// Sampled since reads last worked.
    pub peers: Option<Stamped<Peers>>,
    /// The member had got as far as they by the time that their sample came.
    pub has_caught_up: bool,
    /// At some time since reads last worked.
    pub peers_were_held_up: bool,
}

impl Evidence {
    /// The evidence that a new process starts with: only that a port was closed can still be true.
    pub fn for_next_run(&mut self) -> Self {
        let ports = std::mem::take(&mut self.ports).map(|port| port.filter(|p| p.value == Contact::Refused));
        Self { ports, follows_another_run: true, was_bound: self.was_bound, ..Self::default() }
    }

    pub fn last_contact(&self, port: Port) -> Option<&Contact> {
        self.ports[port as usize].as_ref().map(|contact| &contact.value)
    }

    pub fn record(&mut self, Sample { began, observation }: &Sample, now: Time, policy: &Policy) {
        let read = observation.grpc_call().and_then(|(call, error)| Reply::of(call, error).read());
        if read.is_some_and(|read| read != Read::Hang) {
            self.record_contact(Port::Client, Contact::Answered, now);
        }
        let (mut serializable, mut linearizable) = (None, None);
        match observation {
            Observation::Port(port, contact) => self.record_contact(*port, contact.clone(), now),
            Observation::Serializable(_) => {
                self.status_stands_in &= read.is_none();
                serializable = read;
            }
            Observation::Linearizable(reply) => {
                serializable = Read::includes_serializable(reply).then_some(Read::Ok);
                linearizable = read;
            }
            Observation::Status(reply) => {
                serializable = read.filter(|_| self.status_stands_in);
                reply.iter().for_each(|status| self.record_status(status, now));
            }
            Observation::HttpSerializable(reply) => {
                self.status_stands_in = *reply == Ok(HttpCheck::NoSuchRoute);
                serializable = Read::of_http(reply);
            }
            Observation::HttpLinearizable(reply) => {
                linearizable = Read::of_http(reply);
                // The only read that old versions offer. Its success includes the weaker one.
                serializable = linearizable.filter(|read| *read == Read::Ok && self.status_stands_in);
            }
            Observation::HttpAlarms(Ok(alarms)) => self.alarms = Some(alarms.clone()),
            Observation::Scrape(Ok(scrape)) => self.record_scrape(scrape, now, policy),
            Observation::Scrape(Err(error)) => self.scrape_error = Some(error.clone()),
            Observation::Unanswered(is_unanswered) => self.has_unanswered_read = *is_unanswered,
            Observation::NewConnection(contact) => {
                let reads_work = self
                    .linearizable
                    .as_ref()
                    .is_some_and(|read| read.value == Read::Ok && read.at > *began + policy.timeout / 2);
                // A refusal may be of our certificate, and the other obstacles are our own.
                let failed = reads_work && matches!(contact, Contact::Silent | Contact::TimedOut);
                self.failed_connections = if failed { self.failed_connections.saturating_add(1) } else { 0 };
            }
            Observation::ServerCertificate(dates) => self.server_certificate = dates.err(),
            Observation::Process(process) => self.process = Some(process.clone()),
            Observation::Threads(Some(threads)) => {
                self.threads.record(threads, now, policy.timeout);
                // What it did before it fell silent does not show that it still runs.
                let is_silent = self.last_contact(Port::Client) == Some(&Contact::Silent);
                self.threads.ran_at.take_if(|_| !is_silent);
            }
            Observation::Threads(None) => (self.process, self.threads) = Default::default(),
            Observation::Devices(Some(written)) => self.threads.record_devices(*written, now, policy.timeout),
            Observation::LateRead => self.reads_worked_at = Some(now),
            Observation::Sockets(sockets) => {
                let before = self.unread.take().map(|unread| unread.value).unwrap_or_default();
                let since = |inode, read| before.get(&inode).filter(|it| it.0 == read).map_or(now, |it| it.1);
                let unread = sockets.unread.iter().map(|&(inode, read)| (inode, (read, since(inode, read))));
                self.unread = Some(Stamped { at: now, value: unread.collect() });
            }
            Observation::DefragFile(is_there) => {
                self.defrag_file = Some(Stamped { at: now, value: *is_there })
            }
            _ => {}
        }
        if let Some(read) = serializable {
            let is_recent =
                self.serializable.as_ref().is_some_and(|last| now - last.at <= policy.freshness());
            let since = self.hanging_since.filter(|_| is_recent).unwrap_or(*began);
            self.hanging_since = (read == Read::Hang).then_some(since);
            self.serializable = Some(Stamped { at: now, value: read });
        }
        if let Some(read) = linearizable {
            if read == Read::Ok {
                (self.reads_worked_at, self.peers) = (Some(now), None);
                (self.has_unanswered_read, self.peers_were_held_up) = (false, false);
            }
            self.linearizable = Some(Stamped { at: now, value: read });
        }
    }

    pub fn record_peers(&mut self, peers: Peers, began: Time, now: Time) {
        if self.reads_worked_at.is_none_or(|at| at <= began) {
            self.has_caught_up = peers.applied.is_some() && self.facts.applied >= peers.applied;
            self.peers_were_held_up |= peers.are_held_up;
            self.peers = Some(Stamped { at: now, value: peers });
        }
    }

    fn record_contact(&mut self, port: Port, contact: Contact, now: Time) {
        if !self.served && port == Port::Client && contact.shows_life() {
            (self.served, self.scrape_error) = (true, None);
            // Reads that waited on a port not yet open say nothing about the backend.
            for read in [&mut self.serializable, &mut self.linearizable] {
                read.take_if(|read| read.value == Read::Hang);
            }
        }
        self.was_bound |= port == Port::Client && contact.is_bound();
        self.started |= self.served || contact == Contact::Answered;
        self.ports[port as usize] = Some(Stamped { at: now, value: contact });
    }

    fn record_status(&mut self, status: &Status, now: Time) {
        let role = Role {
            has_leader: status.leader_id != 0,
            is_leader: status.leader_id != 0 && status.leader_id == status.member_id,
            is_learner: status.is_learner,
        };
        let new_term = self.facts.term.is_some_and(|term| term != status.term);
        self.record_raft(role, new_term, status.committed, status.applied, now);
        self.alarms = Some(status.alarms.clone());
        self.activity.forget_blocking_work();
        let facts = &mut self.facts;
        facts.member_id = Some(status.member_id);
        facts.cluster_id = Some(status.cluster_id);
        facts.leader_id = role.has_leader.then_some(status.leader_id);
        facts.version = Some(status.version.clone());
        facts.term = Some(status.term);
        facts.upkeep.revision = Some(status.revision);
        facts.db_size = Some(status.db_size);
        facts.db_in_use = Some(status.db_in_use);
    }

    fn record_scrape(&mut self, scrape: &Scrape, now: Time, policy: &Policy) {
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
        facts.member_id = facts.member_id.or(scrape.member_id);
        facts.version = scrape.version.clone().or(facts.version.take());
        facts.db_size = scrape.db_size.or(facts.db_size);
        facts.db_in_use = scrape.db_in_use.or(facts.db_in_use);
        facts.db_quota = scrape.db_quota.or(facts.db_quota);
        facts.descriptors = scrape.open_descriptors.zip(scrape.max_descriptors);
        (facts.start_time, facts.leader_changes) = (scrape.start_time, scrape.leader_changes);
        facts.upkeep =
            Upkeep { revision: scrape.upkeep.revision.max(facts.upkeep.revision), ..scrape.upkeep.clone() };
        self.scrape_error = None;
        self.activity.record(scrape.clone(), now, policy);
    }

    fn record_raft(&mut self, role: Role, election: bool, committed: u64, applied: u64, now: Time) {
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
