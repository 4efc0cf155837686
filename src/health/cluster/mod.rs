//! One look at every member, and what follows from it for the cluster as a whole.

mod census;
mod look;
mod split;
mod turns;

pub use census::Census;
pub use look::{Look, Member, Roster};
pub use split::SplitWatch;
pub use turns::Turns;

use super::{Alarm, State};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub local: Look,
    pub local_id: Option<u64>,
    /// From the member list that is most likely current. Empty if nobody gave one.
    pub members: Vec<Seen>,
    /// Addresses from the configuration that the member list does not account for.
    pub others: Vec<Seen>,
    /// The look that gave the member list.
    pub witness: Look,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub member: Member,
    pub look: Look,
}

impl Seen {
    pub fn standing(&self) -> (State, String) {
        match self.look.standing(self.member.is_learner) {
            (State::Down, _) if self.member.id != 0 && self.member.client_urls.is_empty() => {
                (State::Down, "never started".into())
            }
            standing => standing,
        }
    }

    /// A linearizable read works, so it has applied everything that was committed before it.
    pub fn is_serving(&self) -> bool {
        self.standing().0 == State::Serving
    }

    pub fn describe(&self) -> String {
        let (state, reason) = self.standing();
        format!("{} ({}: {reason})", self.member.label(), state.name())
    }
}

impl Survey {
    /// As raft counts them: without learners, and with members that were added and never started.
    pub fn voters(&self) -> impl Iterator<Item = &Seen> {
        self.members.iter().filter(|seen| !seen.member.is_learner)
    }

    pub fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    pub fn ready(&self) -> impl Iterator<Item = &Seen> {
        self.voters().filter(|seen| self.counts(seen))
    }

    fn counts(&self, seen: &Seen) -> bool {
        seen.is_serving() && !self.is_foreign(seen)
    }

    /// It answers for another cluster than the one whose members are listed.
    pub fn is_foreign(&self, seen: &Seen) -> bool {
        split::between(&self.witness, seen).is_some()
    }

    /// Somebody serves another cluster and is not in this one's list, so that either may be the one that is meant.
    pub fn has_rival(&self) -> bool {
        self.others.iter().any(|seen| self.is_foreign(seen) && seen.look.has_quorum())
    }

    /// `None` if it has no quorum now.
    pub fn failures_tolerated(&self) -> Option<usize> {
        self.ready().count().checked_sub(self.quorum())
    }

    /// The ready member that is furthest along, sparing the leader if it can.
    pub fn best(&self) -> Option<&Seen> {
        self.ready().max_by_key(|seen| (!seen.look.is_leader(), seen.look.applied()))
    }

    pub fn lag(&self, seen: &Seen) -> Option<u64> {
        let furthest = self.members.iter().filter_map(|other| other.look.applied()).max()?;
        Some(furthest.saturating_sub(seen.look.applied()?))
    }

    /// Every member reports every member's alarms; one that serves has the current ones.
    pub fn alarms(&self) -> &[Alarm] {
        let looks = self.members.iter().map(|seen| &seen.look).filter(|look| look.alarms.is_some());
        looks.max_by_key(|look| look.applied()).map_or(&[], Look::alarms)
    }

    pub fn is_local(&self, seen: &Seen) -> bool {
        self.local_id == Some(seen.member.id)
    }

    /// Every look but the local member's.
    pub fn peers(&self) -> impl Iterator<Item = &Seen> {
        self.members.iter().chain(&self.others).filter(|seen| !self.is_local(seen))
    }

    /// Whether the other voters would be a caught-up quorum without this member, and why.
    pub fn safe_to_stop(&self) -> (bool, String) {
        let is_current = self.members.iter().any(|seen| seen.look.roster.is_some());
        if !is_current || !self.members.iter().any(|seen| self.is_local(seen)) {
            return (
                false,
                "cannot find this member in a current member list; check the connection flags and ETCD_NAME"
                    .into(),
            );
        }
        if let Some(split) = split::find(self) {
            return (false, split);
        }
        let (ready, missing): (Vec<_>, Vec<_>) =
            self.voters().filter(|seen| !self.is_local(seen)).partition(|seen| self.counts(seen));
        let mut reason = format!(
            "{} other {} serving, and quorum is {} of {}",
            ready.len(),
            if ready.len() == 1 { "voter is" } else { "voters are" },
            self.quorum(),
            self.voters().count()
        );
        if !missing.is_empty() {
            let missing: Vec<_> = missing.iter().map(|seen| seen.describe()).collect();
            reason = format!("{reason}; missing: {}", missing.join(", "));
        }
        (ready.len() >= self.quorum(), reason)
    }

    pub fn split_brain(&self) -> Option<String> {
        split::find(self)
    }
}
