//! When most voters stall together, they are restarted one at a time, lowest ID first.

use std::collections::BTreeSet;

use super::{Seen, Survey};
use crate::health::{Contact, State};

/// The voters that stalled along with this member. It is kept, since they stop being a majority as
/// they are restarted.
#[derive(Default)]
pub struct Turns(BTreeSet<u64>);

impl Turns {
    /// To be called while this member is stalled.
    pub fn record(&mut self, survey: &Survey) {
        let stalled =
            survey.voters().filter(|seen| survey.is_local(seen) || seen.standing().0 == State::Stalled);
        let stalled: Vec<_> = stalled.map(|seen| seen.member.id).collect();
        if survey.local_id.is_some_and(|id| stalled.contains(&id)) && stalled.len() >= survey.quorum() {
            self.0.extend(stalled);
        }
    }

    /// The member that goes before this one and is not cured yet.
    pub fn waiting_for(&self, survey: &Survey) -> Option<String> {
        let local_id = survey.local_id?;
        if survey.voters().all(|seen| survey.is_local(seen) || is_unreachable(seen)) {
            return None;
        }
        let mut ahead =
            survey.voters().filter(|seen| seen.member.id < local_id && self.0.contains(&seen.member.id));
        ahead.find(|seen| !is_cured(seen)).map(|seen| seen.member.label())
    }
}

/// Takes a good sign: a look that falls into the restart itself shows neither a stall nor a cure.
fn is_cured(seen: &Seen) -> bool {
    match seen.standing().0 {
        // Waiting for quorum counts, since the first one back can do no better on its own.
        State::Serving | State::NoQuorum | State::Busy | State::Corrupt | State::Learner => true,
        // A peer port that rejects our certificate would hide that wait for ever.
        _ => {
            seen.look.client == Some(Contact::Silent) && matches!(seen.look.peer, Some(Contact::Rejected(_)))
        }
    }
}

fn is_unreachable(seen: &Seen) -> bool {
    seen.look.client.as_ref().and_then(Contact::obstacle).is_some() && seen.standing().0 == State::Unknown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::cluster::{Look, Member};

    /// As member 2 of 3 sees it.
    fn survey(first: (Contact, Contact), third: (Contact, Contact)) -> Survey {
        let seen = |id, (client, peer)| Seen {
            member: Member { id, name: format!("m{id}"), ..Member::default() },
            look: Look { client: Some(client), peer: Some(peer), ..Look::default() },
        };
        Survey {
            local_id: Some(2),
            members: vec![seen(1, first), seen(2, FROZEN), seen(3, third)],
            ..Survey::default()
        }
    }

    const FROZEN: (Contact, Contact) = (Contact::Silent, Contact::Silent);
    const DOWN: (Contact, Contact) = (Contact::Refused, Contact::Refused);

    #[test]
    fn the_turn_passes_only_on_a_cure_or_when_no_peer_can_be_seen() {
        let mut turns = Turns::default();
        turns.record(&survey(FROZEN, FROZEN));
        let reset = (Contact::Rejected("reset".into()), Contact::Rejected("reset".into()));
        let unreachable = (Contact::Unreachable("no route".into()), Contact::Unreachable("no route".into()));
        for first in [FROZEN, reset, DOWN, unreachable.clone(), (Contact::Silent, Contact::Greeted)] {
            assert_eq!(turns.waiting_for(&survey(first, FROZEN)), Some("m1".into()));
        }
        assert_eq!(turns.waiting_for(&survey((Contact::Silent, Contact::Answered), FROZEN)), None);
        assert_eq!(turns.waiting_for(&survey(unreachable.clone(), unreachable)), None);
    }

    #[test]
    fn peers_that_are_merely_down_hold_nobody_back() {
        let mut turns = Turns::default();
        for survey in [survey(DOWN, DOWN), survey(DOWN, FROZEN)] {
            turns.record(&survey);
            assert_eq!(turns.waiting_for(&survey), None);
        }
    }
}
