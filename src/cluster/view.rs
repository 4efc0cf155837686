//! A snapshot with every member classified: who counts toward quorum, and who can be spared.

use std::collections::{BTreeMap, BTreeSet};

use super::member_view::MemberView;
use super::split::{self, Split};
use crate::health::{Assessment, Reason, State};
use crate::model::{Alarm, ClusterSnapshot, Difference, Member, MemberSample, Moved};

#[derive(Clone, Debug)]
pub struct ClusterView {
    /// What answered on the local member's own addresses.
    pub local: MemberView,
    pub local_id: Option<u64>,
    /// From the member list that is most likely current. Empty if nobody gave one.
    pub members: Vec<MemberView>,
    /// Addresses from the configuration that the member list does not account for.
    pub others: Vec<MemberView>,
    /// Every member reports every member's alarms, and these are from the one that is furthest along.
    pub alarms: Vec<Alarm>,
    pub moved: Option<Moved>,
    witness: MemberView,
}

impl ClusterView {
    pub fn new(snapshot: &ClusterSnapshot) -> Self {
        let classify = |all: &[(Member, MemberSample)]| -> Vec<_> {
            all.iter().map(|(member, sample)| MemberView::new(member, sample)).collect()
        };
        let mut members = classify(&snapshot.members);
        if members.iter().any(|view| view.health.reads_work) {
            members.iter_mut().for_each(MemberView::learn_that_peers_serve);
        }
        for index in 0..members.len() {
            members[index].lag = members[index].lag_among(&members);
        }
        let informed = members.iter().filter(|view| view.health.alarms.is_some());
        Self {
            alarms: informed
                .max_by_key(|view| view.applied())
                .and_then(|view| view.health.alarms.clone())
                .unwrap_or_default(),
            local: MemberView::new(&Member::default(), &snapshot.local),
            local_id: snapshot.local_id,
            others: classify(&snapshot.others),
            witness: MemberView::new(&Member::default(), &snapshot.witness),
            moved: snapshot.moved.clone(),
            members,
        }
    }

    /// With the sidecar's own verdict, which is newer and better founded, in the local member's row.
    pub fn with_local(&self, live: &Assessment) -> Self {
        let mut view = self.clone();
        let furthest = self.members.iter().filter_map(MemberView::applied).max();
        let own = view.members.iter_mut().filter(|row| self.is_local(row));
        for row in own.chain([&mut view.local]) {
            row.lag = furthest.zip(live.facts.applied).map(|(furthest, own)| furthest.saturating_sub(own));
            row.health = live.clone();
        }
        if let Some(alarms) = live.alarms.clone().filter(|_| live.has_quorum) {
            view.alarms = alarms;
        }
        view
    }

    pub fn with_diverged(mut self, diverged: &BTreeMap<u64, Difference>) -> Self {
        for view in self.members.iter_mut().filter(|view| view.health.reads_work) {
            if let Some(difference) = diverged.get(&view.member.id) {
                view.health.reason = Reason::Diverged(*difference);
            }
        }
        self
    }

    /// The local member's row.
    pub fn own(&self) -> Option<&MemberView> {
        self.members.iter().find(|view| self.is_local(view))
    }

    /// Whether the members that gave their Status are at different revisions, and whether at the same entry too.
    pub fn revisions_differ(&self) -> (bool, bool) {
        let all = || self.members.iter().filter_map(|view| view.sample.status());
        let mut differing = all()
            .flat_map(|one| all().filter(|it| it.revision != one.revision).map(move |it| (one, it)))
            .peekable();
        (differing.peek().is_some(), differing.any(|(one, other)| one.applied == other.applied))
    }

    /// It serves another cluster, while a majority of all members that we know of serve as one.
    pub fn local_is_stray(&self) -> bool {
        let voters = || self.peers().filter(|view| !view.member.is_learner);
        let rivals =
            || voters().filter(|view| view.health.reads_work && split::between(&self.local, view).is_some());
        let own_urls = self.own().map_or(&[][..], |own| &own.member.peer_urls);
        rivals().filter_map(|view| view.sample.member_list.as_ref()).any(|list| {
            // An old setting may name hosts that now belong to others, and must not take a whole cluster out.
            let expects_us =
                list.members.iter().any(|member| member.has_any(own_urls)) || self.voters().count() == 1;
            let agreeing = rivals()
                .filter(|view| view.sample.member_list.as_ref().is_some_and(|it| it.ids() == list.ids()));
            expects_us && agreeing.count() > voters().count().div_ceil(2)
        })
    }

    /// As raft counts them: without learners, and with members that were added and never started.
    pub fn voters(&self) -> impl Iterator<Item = &MemberView> {
        self.members.iter().filter(|view| !view.member.is_learner)
    }

    pub fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    pub fn ready(&self) -> impl Iterator<Item = &MemberView> {
        self.voters().filter(|view| self.counts(view))
    }

    fn counts(&self, view: &MemberView) -> bool {
        view.state() == State::Serving && !self.is_foreign(view)
    }

    /// It answers for another cluster than the one whose members are listed.
    pub fn is_foreign(&self, view: &MemberView) -> bool {
        split::between(&self.witness, view).is_some()
    }

    /// Somebody serves another cluster and is not in this one's list, so that either may be the one that is meant.
    pub fn has_rival(&self) -> bool {
        self.others.iter().any(|view| self.is_foreign(view) && view.health.has_quorum)
    }

    /// `None` if it has no quorum now.
    pub fn failures_tolerated(&self) -> Option<usize> {
        self.ready().count().checked_sub(self.quorum())
    }

    /// The ready member that is furthest along. If it can, one whose data is `proven`, and not the leader.
    pub fn best(&self, proven: &BTreeSet<u64>) -> Option<&MemberView> {
        self.ready().max_by_key(|view| (proven.contains(&view.member.id), !view.is_leader(), view.applied()))
    }

    pub fn is_local(&self, view: &MemberView) -> bool {
        self.local_id == Some(view.member.id)
    }

    /// Everyone but the local member.
    pub fn peers(&self) -> impl Iterator<Item = &MemberView> {
        self.members.iter().chain(&self.others).filter(|view| !self.is_local(view))
    }

    /// Whether the other voters would be a caught-up quorum without this member, and why.
    pub fn safe_to_stop(&self) -> (bool, String) {
        let is_current = self.members.iter().any(|view| view.sample.member_list.is_some());
        if !is_current || !self.members.iter().any(|view| self.is_local(view)) {
            return (
                false,
                "cannot find this member in a current member list; check the connection flags and ETCD_NAME"
                    .into(),
            );
        }
        if let Some(split) = self.split_brain() {
            return (false, split.to_string());
        }
        let (ready, missing): (Vec<_>, Vec<_>) =
            self.voters().filter(|view| !self.is_local(view)).partition(|view| self.counts(view));
        let mut reason = format!(
            "{} other {} serving, and quorum is {} of {}",
            ready.len(),
            if ready.len() == 1 { "voter is" } else { "voters are" },
            self.quorum(),
            self.voters().count()
        );
        if !missing.is_empty() {
            let missing: Vec<_> = missing.iter().map(|view| view.describe()).collect();
            reason = format!("{reason}; missing: {}", missing.join(", "));
        }
        (ready.len() >= self.quorum(), reason)
    }

    pub fn split_brain(&self) -> Option<Split> {
        self.peers().find_map(|peer| split::between(&self.local, peer))
    }
}
