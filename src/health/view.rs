//! The evidence as it stands at one moment, with whatever has gone stale left out.

use super::evidence::{Evidence, Peers, Role};
use super::reason::ScrapeError;
use super::replies::Read;
use super::work::{Suspect, Work};
use crate::model::{Contact, Policy, Port, Process, ProcessId, Scrape, Stamped, Time};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub evidence: &'a Evidence,
    pub policy: &'a Policy,
    pub now: Time,
}

impl<'a> View<'a> {
    fn fresh<T>(&self, stamped: &'a Option<Stamped<T>>) -> Option<&'a T> {
        stamped.as_ref().filter(|s| self.now - s.at <= self.policy.freshness()).map(|s| &s.value)
    }

    pub fn contact(&self, port: Port) -> Option<&'a Contact> {
        self.fresh(&self.evidence.ports[port as usize])
    }

    pub fn is(&self, port: Port, contact: Contact) -> bool {
        self.contact(port) == Some(&contact)
    }

    pub fn shows_life(&self) -> bool {
        self.policy.ports().any(|port| self.contact(port).is_some_and(Contact::shows_life))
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

    pub fn scrape(&self) -> Option<&'a Scrape> {
        let (at, scrape) = self.evidence.activity.last()?;
        (self.now - at <= self.policy.freshness()).then_some(scrape)
    }

    pub fn is_learner(&self) -> bool {
        self.role().is_some_and(|role| role.is_learner) || self.linearizable() == Some(Read::Learner)
    }

    /// Whether that happened while the read that just timed out was waiting.
    pub fn just_now(&self, event: Option<Time>) -> bool {
        event.is_some_and(|at| self.now - at < self.policy.timeout)
    }

    pub fn raft_is_quiet(&self) -> bool {
        self.evidence.activity.raft_is_quiet(self.now, self.policy)
    }

    pub fn peers(&self) -> Option<Peers> {
        let Stamped { at, value } = self.evidence.peers.as_ref()?;
        (self.now - *at <= self.policy.interval + self.policy.longest_snapshot()).then_some(*value)
    }

    /// A read has no entry left to wait for, and still gets no reply.
    pub fn loses_reads(&self) -> bool {
        self.evidence.has_unanswered_read && self.peers().is_some() && self.evidence.has_caught_up
    }

    pub fn process(&self) -> Option<ProcessId> {
        if let Some(Process::Found(id)) = self.evidence.process { Some(id) } else { None }
    }

    /// `None` where the threads do not tell.
    pub fn work(&self) -> Option<Work> {
        let wal_share = self.evidence.activity.wal_share(self.now, self.policy);
        self.evidence.threads.work(self.now, self.policy.timeout, wal_share, self.suspect())
    }

    pub fn disk_was_slow(&self) -> bool {
        self.evidence.activity.was_slow_since(self.evidence.reads_worked_at, self.policy)
    }

    /// A WAL that is not synced stops raft, and a db that is not synced stops all else.
    pub fn suspect(&self) -> Suspect {
        match (self.serializable() == Some(Read::Hang), self.raft_is_quiet()) {
            _ if !self.shows_life() => Suspect::Neither,
            _ if self.process().is_none() && self.disk_was_slow() => Suspect::Slow,
            (true, true) => Suspect::Either,
            (false, true) => Suspect::Wal,
            (_, false) => Suspect::Db,
        }
    }

    pub fn has_held_thread(&self) -> bool {
        self.evidence.threads.held_for(self.now, self.policy.timeout).is_some()
    }

    pub fn leaves_messages_unread(&self) -> bool {
        let Some(Stamped { at, value }) = &self.evidence.unread else { return false };
        self.now - *at <= self.policy.timeout
            && value.values().any(|(_, since)| *at - *since >= self.policy.timeout / 2)
    }

    pub fn has_defrag_file(&self) -> bool {
        self.fresh(&self.evidence.defrag_file) == Some(&true)
    }

    pub fn scrape_error(&self) -> ScrapeError {
        let address = self.policy.address(Port::Metrics).or(self.policy.address(Port::Client))?;
        Some((address.into(), self.evidence.scrape_error.clone()?))
    }
}
