//! Who belongs to the cluster, by the first round of samples, and which sample counts for whom.

use super::member_view::MemberView;
use super::split;
use crate::health;
use crate::model::{ClusterSnapshot, Contact, Identity, Member, MemberSample, Port};

pub struct Membership {
    local_id: Option<u64>,
    members: Vec<Member>,
    others: Vec<Member>,
    witness: MemberSample,
    /// What answered on the local addresses has said who it is.
    local_answered: bool,
}

impl Membership {
    /// `samples` begins with the local member's. `configured` are the peers in etcd's own settings.
    pub fn new(
        samples: &[&MemberSample],
        configured: Vec<Member>,
        identity: &Identity,
        last: &ClusterSnapshot,
    ) -> Self {
        let local = samples[0];
        let listing = samples.iter().copied().filter(|sample| sample.member_list.is_some());
        let ours =
            listing.filter(|sample| local.cluster_id().is_none_or(|id| sample.cluster_id() == Some(id)));
        // The last of equals wins, and the local member's own list is the one to describe it by.
        let witness =
            ours.rev().max_by_key(|sample| health::assess(sample).reads_work).cloned().unwrap_or_default();
        let mut members = match &witness.member_list {
            Some(list) => list.members.clone(),
            None => last.members.iter().map(|(member, _)| member.clone()).collect(),
        };
        let own = members.iter().find(|member| member.has_any(&identity.peer_urls));
        // A member that has moved is not listed at its configured URL, and without quorum may not say its ID.
        let named = || {
            members.iter().find(|it| local.member_list.is_some() && Some(&it.name) == identity.name.as_ref())
        };
        let local_id = local.id().or(own.or_else(named).map(|member| member.id)).or(last.local_id);

        // A member that never had quorum knows no client URLs, but somebody's list may.
        let best_entry = |member: &Member| {
            let listed = samples
                .iter()
                .filter_map(|sample| sample.member_list.as_ref())
                .flat_map(|list| &list.members);
            listed
                .filter(|other| other.has_any(&member.peer_urls))
                .max_by_key(|other| other.client_urls.len())
                .cloned()
        };
        for member in members.iter_mut().filter(|member| member.client_urls.is_empty()) {
            member.client_urls = best_entry(member).unwrap_or_default().client_urls;
        }
        let others = configured
            .into_iter()
            .filter(|peer| !members.iter().any(|member| member.has_any(&peer.peer_urls)));
        let others = others.map(|peer| best_entry(&peer).unwrap_or(peer)).collect();
        let local_answered = local.id().is_some() || local.member_list.is_some();
        Self { local_id, members, others, witness, local_answered }
    }

    /// Whether the sample of the local addresses stands for it.
    fn is_local(&self, member: &Member) -> bool {
        Some(member.id) == self.local_id && self.local_answered
    }

    /// Who is to be sampled at their advertised addresses.
    pub fn peers(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !self.is_local(member)).chain(&self.others)
    }

    /// `seeds` are the samples of addresses that were given with no member's name.
    pub fn into_snapshot(
        self,
        local: MemberSample,
        sample_of: impl Fn(&Member) -> MemberSample,
        seeds: impl Iterator<Item = MemberSample>,
    ) -> ClusterSnapshot {
        let with_sample = |member: &Member| {
            let sample = match sample_of(member) {
                MemberSample { client_url, .. } if self.is_local(member) => {
                    MemberSample { client_url, ..local.clone() }
                }
                sample => verified(sample, member, local.cluster_id()),
            };
            (member.clone(), sample)
        };
        let strays = seeds.map(|sample| {
            let name = sample.client_url.clone().unwrap_or_default();
            (Member { client_urls: vec![name.clone()], name, ..Member::default() }, sample)
        });
        let witness = MemberView::new(&Member::default(), &self.witness);
        let strays = strays.filter(|(member, sample)| {
            sample.member_list.is_none()
                || split::between(&witness, &MemberView::new(member, sample)).is_some()
        });
        ClusterSnapshot {
            members: self.members.iter().map(with_sample).collect(),
            others: self.others.iter().map(with_sample).chain(strays).collect(),
            local_id: self.local_id,
            witness: self.witness,
            local,
            moved: None,
        }
    }
}

/// An advertised URL may be loopback or a load balancer, and then another member's health would be counted.
fn verified(sample: MemberSample, member: &Member, cluster_id: Option<u64>) -> MemberSample {
    if sample.id().is_none_or(|id| id == member.id) {
        return sample;
    }
    let (timeout, mut ports) = (sample.timeout, sample.ports);
    ports.insert(Port::Client, Contact::Rejected("another member answers on its client URL".into()));
    // Another cluster there is still news for the split-brain check and the doctor.
    let member_list = sample.member_list.filter(|list| Some(list.cluster_id) != cluster_id);
    let client_url = member_list.as_ref().and(sample.client_url);
    let linearizable = member_list.as_ref().and(sample.linearizable);
    MemberSample { timeout, ports, client_url, linearizable, member_list, ..MemberSample::default() }
}
