//! Who belongs to the cluster, by the first round of a survey, and which looks count for whom.

use super::{Look, Member, Seen, Survey, split};
use crate::health::Contact;
use crate::health::doctor::Identity;

pub struct Census {
    local: Look,
    local_id: Option<u64>,
    members: Vec<Member>,
    others: Vec<Member>,
    witness: Look,
}

impl Census {
    /// `looks` begins with the local member's. `configured` are the peers in etcd's own settings.
    pub fn new(looks: &[&Look], configured: Vec<Member>, identity: &Identity, last: &Survey) -> Self {
        let local = looks[0];
        let rosters = looks.iter().filter(|look| look.roster.is_some());
        let ours = rosters.filter(|look| local.cluster_id().is_none_or(|id| look.cluster_id() == Some(id)));
        // The last of equals wins, and the local member's own list is the one to describe it by.
        let witness =
            ours.rev().max_by_key(|look| look.reads_work()).map_or_else(Look::default, |&look| look.clone());
        let mut members = match &witness.roster {
            Some(roster) => roster.members.clone(),
            None => last.members.iter().map(|seen| seen.member.clone()).collect(),
        };
        let own = members.iter().find(|member| member.has_any(&identity.peer_urls));
        let local_id = local.id().or(own.map(|member| member.id)).or(last.local_id);

        // A member that never had quorum knows no client URLs, but somebody's list may.
        let best_entry = |member: &Member| {
            let listed =
                looks.iter().filter_map(|look| look.roster.as_ref()).flat_map(|roster| &roster.members);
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
        Self { local: local.clone(), local_id, members, others, witness }
    }

    /// Whether the local look stands for it.
    fn is_local(&self, member: &Member) -> bool {
        Some(member.id) == self.local_id && (self.local.id().is_some() || self.local.roster.is_some())
    }

    /// Who is to be looked at in the second round.
    pub fn peers(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !self.is_local(member)).chain(&self.others)
    }

    /// `seeds` are the looks at addresses that were given with no member's name.
    pub fn into_survey(self, look_at: impl Fn(&Member) -> Look, seeds: impl Iterator<Item = Look>) -> Survey {
        let seen = |member: &Member| {
            let look = match look_at(member) {
                Look { client_url, .. } if self.is_local(member) => Look { client_url, ..self.local.clone() },
                look => verified(look, member, self.local.cluster_id()),
            };
            Seen { member: member.clone(), look }
        };
        let strays = seeds.map(|look| Seen {
            member: Member {
                name: look.client_url.clone().unwrap_or_default(),
                client_urls: look.client_url.iter().cloned().collect(),
                ..Member::default()
            },
            look,
        });
        let strays =
            strays.filter(|seen| seen.look.roster.is_none() || split::between(&self.witness, seen).is_some());
        Survey {
            members: self.members.iter().map(seen).collect(),
            others: self.others.iter().map(seen).chain(strays).collect(),
            local_id: self.local_id,
            local: self.local,
            witness: self.witness,
        }
    }
}

/// An advertised URL may be loopback or a load balancer, and then another member's health would be counted.
fn verified(look: Look, member: &Member, cluster_id: Option<u64>) -> Look {
    if look.id().is_none_or(|id| id == member.id) {
        return look;
    }
    let client = Some(Contact::Rejected("another member answers on its client URL".into()));
    // Another cluster there is still news for the split-brain check and the doctor.
    let roster = look.roster.filter(|roster| Some(roster.cluster_id) != cluster_id);
    let client_url = roster.as_ref().and(look.client_url);
    let linearizable = roster.as_ref().and(look.linearizable);
    Look { client, client_url, linearizable, peer: look.peer, roster, ..Look::default() }
}
