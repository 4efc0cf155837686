//! The evidence as it stands at one moment, with whatever has gone stale left out.

use super::evidence::{Evidence, Role};
use super::reason::ScrapeError;
use super::replies::Read;
use crate::model::{Contact, Policy, Port, Stamped, Time};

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

    pub fn is_learner(&self) -> bool {
        self.role().is_some_and(|role| role.is_learner) || self.linearizable() == Some(Read::Learner)
    }

    /// Whether that happened while the read that just timed out was waiting.
    pub fn just_now(&self, event: Option<Time>) -> bool {
        event.is_some_and(|at| self.now - at < self.policy.timeout)
    }

    pub fn scrape_error(&self) -> ScrapeError {
        let address = self.policy.address(Port::Metrics).or(self.policy.address(Port::Client))?;
        Some((address.into(), self.evidence.scrape_error.clone()?))
    }
}
