//! One member of a snapshot, classified.

use crate::health::{self, Assessment, Reason, State, Witnesses};
use crate::model::{Member, MemberSample};

#[derive(Clone, Debug)]
pub struct MemberView {
    pub member: Member,
    pub sample: MemberSample,
    pub health: Assessment,
    /// How many entries it is behind the furthest member.
    pub lag: Option<u64>,
}

impl MemberView {
    pub fn new(member: &Member, sample: &MemberSample) -> Self {
        let mut health = health::assess(sample);
        if health.reason.state() == State::Down && member.id != 0 && member.client_urls.is_empty() {
            health.reason = Reason::NeverStarted;
        }
        Self { member: member.clone(), sample: sample.clone(), health, lag: None }
    }

    /// Tells more of a hang, now that another member is known to serve.
    pub(super) fn learn_that_peers_serve(&mut self) {
        if matches!(self.health.reason, Reason::Unexplained(..)) {
            self.health =
                health::assess_with(&self.sample, Witnesses { peers_serve: true, ..Witnesses::default() });
        }
    }

    /// Its own sidecar has more evidence than one sample gives, and may well have found a stall.
    pub fn may_be_stalled(&self) -> bool {
        self.state() == State::Stalled || matches!(self.health.reason, Reason::Unexplained(..))
    }

    pub fn state(&self) -> State {
        self.health.reason.state()
    }

    pub fn is_leader(&self) -> bool {
        self.health.role.is_some_and(|role| role.is_leader)
    }

    pub fn applied(&self) -> Option<u64> {
        self.health.facts.applied
    }

    /// Under writes, a member that is asked later is always further along, and that is no lag.
    pub(super) fn lag_among(&self, members: &[Self]) -> Option<u64> {
        let answered_at = |view: &Self| {
            let status = view.sample.status.as_ref().filter(|status| status.value.is_ok());
            status.map(|status| status.at).max(view.sample.scrapes.last().map(|scrape| scrape.at))
        };
        let is_comparable = |other: &&Self| !self.health.has_quorum || answered_at(other) < answered_at(self);
        let furthest = members.iter().filter(is_comparable).filter_map(Self::applied).max();
        Some(furthest.unwrap_or(0).saturating_sub(self.applied()?))
    }

    pub fn describe(&self) -> String {
        format!("{} ({}: {})", self.member.label(), self.state().name(), self.health.reason.brief())
    }
}
