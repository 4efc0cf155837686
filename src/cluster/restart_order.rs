//! When restarting the stalled voters together would cost quorum, they go one at a time, lowest ID first.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::member_view::MemberView;
use super::view::ClusterView;
use crate::health::{Reason, State};
use crate::model::{Contact, Port};

/// A peer that has not been restarted after this many stall timeouts is only slow, or has no probe.
/// The manifests' probes and the kubelet's grace period take one and a half.
const PATIENCE: u32 = 4;

/// The voters that stalled along with this member. It is kept, since they become too few to matter as
/// they are restarted.
#[derive(Default, Serialize, Deserialize)]
pub struct RestartOrder(BTreeMap<u64, Stalled>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stalled {
    /// So a later silence is a restart, and not the freeze that it began with.
    answered: bool,
    was_restarted: bool,
}

impl RestartOrder {
    /// To be called while this member is stalled, or may be.
    pub fn record(&mut self, cluster: &ClusterView) {
        let (stalled, others): (Vec<_>, Vec<_>) =
            cluster.voters().partition(|view| cluster.is_local(view) || view.may_be_stalled());
        // A member whose backend is stuck or busy still votes.
        let voting =
            others.iter().filter(|view| view.health.has_quorum || view.state() == State::Busy).count();
        let costs_quorum = has_quorum(cluster) && voting < cluster.quorum();
        if stalled.iter().any(|view| cluster.is_local(view))
            && (costs_quorum || stalled.len() >= cluster.quorum())
        {
            stalled.iter().for_each(|view| _ = self.0.entry(view.member.id).or_default());
        }
        for view in cluster.voters() {
            let Some(peer) = self.0.get_mut(&view.member.id) else { continue };
            let answers = view.sample.client().is_some_and(Contact::shows_life);
            peer.was_restarted |=
                matches!(view.state(), State::Down | State::Loading) || peer.answered && !answers;
            peer.answered |= answers;
        }
    }

    /// The member that goes before this one and is not cured yet. This one's restart is `overdue`.
    pub fn waiting_for(
        &self,
        cluster: &ClusterView,
        overdue: Duration,
        stall_timeout: Duration,
    ) -> Option<String> {
        let local_id = cluster.local_id?;
        if cluster.voters().all(|view| cluster.is_local(view) || is_unreachable(view)) {
            return None;
        }
        let ahead = cluster.voters().filter(|view| view.member.id < local_id && !is_cured(view, cluster));
        let ahead: Vec<_> = ahead.filter_map(|view| Some((view, self.0.get(&view.member.id)?))).collect();
        // Longer for each that is ahead, or all who wait would give up together.
        let is_patient = overdue < stall_timeout.saturating_mul(PATIENCE * ahead.len() as u32);
        ahead.iter().find(|(_, peer)| is_patient || peer.was_restarted).map(|(view, _)| view.member.label())
    }
}

fn has_quorum(cluster: &ClusterView) -> bool {
    cluster.voters().any(|view| view.health.has_quorum)
}

/// Takes a good sign: a sample that falls into the restart itself shows neither a stall nor a cure.
fn is_cured(view: &MemberView, cluster: &ClusterView) -> bool {
    match view.state() {
        _ if view.may_be_stalled() => false,
        // Only two scrapes tell a follower that gets no entries from one with a stuck WAL.
        _ if matches!(view.health.reason, Reason::NoEntries(_)) => view.sample.scrapes.len() > 1,
        // Where there is no quorum, the first one back can do no better on its own.
        State::NoQuorum => !has_quorum(cluster),
        State::Serving | State::Unfit | State::Busy | State::Corrupt | State::Learner => true,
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

    fn waiting_for(order: &RestartOrder, cluster: &ClusterView, overdue: u64) -> Option<String> {
        order.waiting_for(cluster, Duration::from_secs(overdue), Duration::from_secs(60))
    }

    #[test]
    fn a_peer_that_nothing_restarts_is_waited_for_only_so_long() {
        let (mut order, frozen) = (RestartOrder::default(), cluster(FROZEN, FROZEN));
        order.record(&frozen);
        assert_eq!(
            [239, 240].map(|overdue| waiting_for(&order, &frozen, overdue)),
            [Some("m1".into()), None]
        );
        order.record(&cluster(DOWN, FROZEN));
        assert_eq!(waiting_for(&order, &frozen, 240), Some("m1".into()));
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
            assert_eq!(waiting_for(&order, &cluster(first, FROZEN), 0), Some("m1".into()));
        }
        assert_eq!(waiting_for(&order, &cluster((Contact::Silent, Contact::Answered), FROZEN), 0), None);
        assert_eq!(waiting_for(&order, &cluster(unreachable.clone(), unreachable), 0), None);
    }

    #[test]
    fn peers_that_are_merely_down_hold_nobody_back() {
        let mut order = RestartOrder::default();
        for cluster in [cluster(DOWN, DOWN), cluster(DOWN, FROZEN)] {
            order.record(&cluster);
            assert_eq!(waiting_for(&order, &cluster, 0), None);
        }
    }
}
