//! What the peers prove about the local member.

use super::member_view::MemberView;
use super::view::ClusterView;
use crate::health::Peers;

impl ClusterView {
    pub fn witnesses(&self) -> Peers {
        let peers = || self.members.iter().filter(|view| !self.is_local(view) && !self.is_foreign(view));
        let serving = || peers().filter(|view| view.health.reads_work);
        let is_alone = self.voters().count() == 1 && self.local.is_leader();
        Peers {
            serve: serving().next().is_some(),
            are_held_up: peers().any(|view| {
                view.may_be_stalled() && view.applied().is_some() && view.applied() == self.local.applied()
            }),
            applied: serving().filter_map(MemberView::applied).max().or(self
                .local
                .health
                .facts
                .committed
                .filter(|_| is_alone)),
        }
    }
}
