//! When most voters stall together, they are restarted one at a time, lowest ID first.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::member_view::MemberView;
use super::view::ClusterView;
use crate::health::{Reason, State};
use crate::model::{Contact, Port};

/// The voters that stalled along with this member. It is kept, since they stop being a majority as
/// they are restarted.
#[derive(Default, Serialize, Deserialize)]
pub struct RestartOrder(BTreeSet<u64>);

impl RestartOrder {
    /// To be called while this member is stalled.
    pub fn record(&mut self, cluster: &ClusterView) {
        let stalled = cluster.voters().filter(|view| cluster.is_local(view) || may_be_stalled(view));
        let stalled: Vec<_> = stalled.map(|view| view.member.id).collect();
        if cluster.local_id.is_some_and(|id| stalled.contains(&id)) && stalled.len() >= cluster.quorum() {
            self.0.extend(stalled);
        }
    }

    /// The member that goes before this one and is not cured yet.
    pub fn waiting_for(&self, cluster: &ClusterView) -> Option<String> {
        let local_id = cluster.local_id?;
        if cluster.voters().all(|view| cluster.is_local(view) || is_unreachable(view)) {
            return None;
        }
        let mut ahead =
            cluster.voters().filter(|view| view.member.id < local_id && self.0.contains(&view.member.id));
        ahead.find(|view| !is_cured(view)).map(|view| view.member.label())
    }
}

/// Its own sidecar has more evidence than one sample gives, and may well have found a stall.
fn may_be_stalled(view: &MemberView) -> bool {
    view.state() == State::Stalled
        || matches!(view.health.reason, Reason::Unexplained(..) | Reason::Computing(_))
}

/// Takes a good sign: a sample that falls into the restart itself shows neither a stall nor a cure.
fn is_cured(view: &MemberView) -> bool {
    match view.state() {
        _ if may_be_stalled(view) => false,
        // Only two scrapes tell a follower that gets no entries from one with a stuck WAL.
        _ if matches!(view.health.reason, Reason::NoEntries(_)) => view.sample.scrapes.len() > 1,
        // Waiting for quorum counts, since the first one back can do no better on its own.
        State::Serving | State::NoQuorum | State::Busy | State::Corrupt | State::Learner => true,
        // A peer port that rejects our certificate would hide that wait for ever.
        _ => {
            view.sample.client() == Some(&Contact::Silent)
                && matches!(view.sample.ports.get(&Port::Peer), Some(Contact::Rejected(_)))
        }
    }
}

fn is_unreachable(view: &MemberView) -> bool {
    matches!(&view.health.reason, Reason::ClientPort(_, contact) if contact.is_obstacle())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ClusterSnapshot, Member, MemberSample};

    /// As member 2 of 3 sees it.
    fn cluster(first: (Contact, Contact), third: (Contact, Contact)) -> ClusterView {
        let member = |id, (client, peer)| {
            let sample = MemberSample {
                ports: [(Port::Client, client), (Port::Peer, peer)].into(),
                ..MemberSample::default()
            };
            (Member { id, name: format!("m{id}"), ..Member::default() }, sample)
        };
        let members = vec![member(1, first), member(2, FROZEN), member(3, third)];
        ClusterView::new(&ClusterSnapshot { local_id: Some(2), members, ..ClusterSnapshot::default() })
    }

    const FROZEN: (Contact, Contact) = (Contact::Silent, Contact::Silent);
    const DOWN: (Contact, Contact) = (Contact::Refused, Contact::Refused);

    #[test]
    fn the_wait_ends_only_on_a_cure_or_when_no_peer_can_be_seen() {
        let mut order = RestartOrder::default();
        order.record(&cluster(FROZEN, FROZEN));
        let reset = (Contact::Rejected("reset".into()), Contact::Rejected("reset".into()));
        let unreachable = (Contact::Unreachable("no route".into()), Contact::Unreachable("no route".into()));
        for first in [FROZEN, reset, DOWN, unreachable.clone(), (Contact::Silent, Contact::HandshakeOnly)] {
            assert_eq!(order.waiting_for(&cluster(first, FROZEN)), Some("m1".into()));
        }
        assert_eq!(order.waiting_for(&cluster((Contact::Silent, Contact::Answered), FROZEN)), None);
        assert_eq!(order.waiting_for(&cluster(unreachable.clone(), unreachable)), None);
    }

    #[test]
    fn peers_that_are_merely_down_hold_nobody_back() {
        let mut order = RestartOrder::default();
        for cluster in [cluster(DOWN, DOWN), cluster(DOWN, FROZEN)] {
            order.record(&cluster);
            assert_eq!(order.waiting_for(&cluster), None);
        }
    }
}
