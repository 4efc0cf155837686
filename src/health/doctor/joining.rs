//! A member that the cluster does not know, or knows as something else.

use std::collections::BTreeSet;

use super::{Case, Data, Finding, Step, advice, step};
use crate::health::Contact;
use crate::health::cluster::{Look, Member, Roster, Seen};
use crate::text::shell_word;

pub fn finding(case: &Case) -> Option<Finding> {
    let (survey, identity) = (case.survey, case.identity);
    let name = identity.name.as_deref()?;
    let is_own = |member: &Member| member.has_any(&identity.peer_urls);
    let (own_id, own_cluster) = match case.data {
        Data::Present { member_id, cluster_id, .. } => (Some(member_id), Some(cluster_id)),
        _ => (survey.local.id(), survey.local.cluster_id()),
    };
    let peers = || survey.peers().filter(|seen| !is_own(&seen.member));
    // A peer in our own cluster speaks for it, whatever strangers the configuration also names.
    let witness = peers()
        .filter(|seen| seen.look.roster.is_some())
        .max_by_key(|seen| (seen.look.cluster_id() == own_cluster, seen.look.has_quorum()))?;
    let roster = witness.look.roster.as_ref()?;
    let listed = roster.members.iter().find(|member| is_own(member));
    let cure = Cure { case, name, roster, listed, has_quorum: witness.look.has_quorum() };
    let found = |problem, cause: String, steps| Some(Finding { problem, cause, steps });

    if let Some(own_cluster) = own_cluster.filter(|id| *id != roster.cluster_id) {
        let names: BTreeSet<_> = peers()
            .filter(|seen| seen.look.cluster_id() == Some(roster.cluster_id))
            .map(|seen| seen.member.label())
            .collect();
        let cause = format!(
            "{name} is in cluster {own_cluster:x}, and {} in cluster {:x}. If theirs holds the data that you want:",
            Vec::from_iter(names).join(", "),
            roster.cluster_id
        );
        return found("cluster_id_mismatch", cause, cure.join_anew());
    }
    if let Some(id) = own_id.filter(|id| !roster.ids().contains(id)) {
        // Only a member that reads can vouch that its list is current.
        witness.look.reads_work().then_some(())?;
        // After --force-new-cluster elsewhere, one side's list lacks every member of the other.
        let lists_us = |look: &Look| {
            look.reads_work() && look.roster.as_ref().is_some_and(|roster| roster.ids().contains(&id))
        };
        if survey.local.reads_work() || peers().any(|seen| lists_us(&seen.look)) {
            return None;
        }
        return found(
            "removed",
            format!("{name} was removed from the cluster, and still has the data of member {id:x}."),
            cure.join_anew(),
        );
    }
    let is_running = survey.local.client.as_ref().is_some_and(Contact::is_bound);
    let has_no_log = match case.data {
        Data::Present { is_blank, .. } => is_blank,
        Data::Absent => true,
        Data::Unreadable => false,
    };
    match cure.listed {
        _ if is_running && survey.local.roster.is_some() => None,
        // Its peer URL may have been updated since it was configured.
        None if own_id.is_some()
            || !has_no_log && roster.members.iter().any(|member| member.name == name) =>
        {
            None
        }
        None if identity.joins_existing => found(
            "not_a_member",
            format!("{name} is not a member yet: it was never added to the cluster."),
            cure.join_anew(),
        ),
        None => found(
            "new_beside_running",
            format!("{name} has the state `new` beside a running cluster. Do not bootstrap it; join."),
            cure.join_anew(),
        ),
        Some(member) if !member.client_urls.is_empty() && has_no_log => {
            let cause = format!(
                "{name} is still member {:x}, and its data is gone. Do not bootstrap it; remove it and add it again.",
                member.id
            );
            found("data_lost", cause, cure.join_anew())
        }
        Some(member) if member.name.is_empty() => {
            let configured: BTreeSet<_> = identity.initial_cluster.iter().map(|(_, url)| url).collect();
            if configured != roster.members.iter().flat_map(|member| &member.peer_urls).collect() {
                found(
                    "initial_cluster_differs",
                    format!("{name} was added, but its initial cluster differs from the member list."),
                    cure.configure(),
                )
            } else if !identity.joins_existing {
                found(
                    "new_beside_running",
                    format!("{name} was added, but its state is `new`. Do not bootstrap it."),
                    cure.configure(),
                )
            } else {
                None
            }
        }
        Some(_) => None,
    }
}

struct Cure<'a> {
    case: &'a Case<'a>,
    name: &'a str,
    /// The cluster's, not this member's.
    roster: &'a Roster,
    /// The entry with this member's peer URL.
    listed: Option<&'a Member>,
    has_quorum: bool,
}

impl Cure<'_> {
    fn join_anew(&self) -> Vec<Step> {
        if !self.has_quorum {
            return vec![advice(
                "Move no data yet: the others have no quorum, so nobody can join them. Mend that, and run this again.",
            )];
        }
        let identity = self.case.identity;
        let is_away = |seen: &&Seen| {
            let is_voter = self
                .roster
                .members
                .iter()
                .any(|member| !member.is_learner && member.has_any(&seen.member.peer_urls));
            is_voter && !seen.member.has_any(&identity.peer_urls) && !seen.look.has_quorum()
        };
        let mut steps: Vec<_> = self
            .case
            .survey
            .peers()
            .filter(is_away)
            .map(|seen| {
                advice(format!(
                    "First bring back or remove {}: etcd adds no member while a voter is away.",
                    seen.member.label()
                ))
            })
            .collect();
        steps.push(advice(format!("Stop etcd on {}.", self.name)));
        match (self.case.data, &identity.data_dir) {
            (Data::Present { member_id, .. }, Some(folder)) => {
                let aside = |text, old: &str| {
                    let new = format!("{old}.was-{member_id:x}");
                    step(text, format!("mv -T -- {} {}", shell_word(old), shell_word(&new)))
                };
                // While it finds a log, etcd comes back as the old member.
                steps.extend(
                    identity
                        .wal_dir
                        .iter()
                        .map(|wal| aside("Move its log aside:", wal.trim_end_matches('/'))),
                );
                steps.push(aside("Move its data aside:", &format!("{folder}/member")));
            }
            (Data::Absent, _) => {}
            _ => steps.push(advice("Move aside whatever is in its data folder, which could not be read.")),
        }
        if let Some(member) = self.listed {
            steps.push(step(
                "Remove its old entry:",
                self.etcdctl(&["member", "remove", &format!("{:x}", member.id)]),
            ));
        }
        let urls = format!("--peer-urls={}", identity.peer_urls.join(","));
        steps.push(step("Add it:", self.etcdctl(&["member", "add", self.name, &urls])));
        steps.extend(self.configure());
        steps
    }

    fn configure(&self) -> Vec<Step> {
        let others = self.roster.members.iter().filter(|member| Some(*member) != self.listed);
        let others =
            others.flat_map(|member| member.peer_urls.iter().map(|url| format!("{}={url}", member.label())));
        let own = self.case.identity.peer_urls.iter().map(|url| format!("{}={url}", self.name));
        let initial = others.chain(own).collect::<Vec<_>>().join(",");
        let set = match &self.case.identity.config_file {
            // etcd then ignores its flags and variables.
            Some(file) => advice(format!(
                "In {file}, set `initial-cluster: {initial:?}` and `initial-cluster-state: existing`."
            )),
            None => step(
                "Give it these settings, or the flags of the same names:",
                format!(
                    "export ETCD_INITIAL_CLUSTER={} ETCD_INITIAL_CLUSTER_STATE=existing",
                    shell_word(&initial)
                ),
            ),
        };
        vec![set, advice(format!("Start etcd on {}.", self.name))]
    }

    /// Aimed at a member of their cluster, and never at this one.
    fn etcdctl(&self, words: &[&str]) -> String {
        let theirs =
            self.case.survey.peers().filter(|seen| {
                seen.look.cluster_id() == Some(self.roster.cluster_id) && !seen.member.is_learner
            });
        let live =
            theirs.max_by_key(|seen| seen.look.has_quorum()).and_then(|seen| seen.look.client_url.as_deref());
        self.case.etcdctl_at(live.unwrap_or("URL-OF-A-LIVE-MEMBER"), words)
    }
}
