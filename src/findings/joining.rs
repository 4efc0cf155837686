//! A member that the cluster does not know, or knows as something else.

use std::collections::BTreeSet;

use super::case::Case;
use super::catalogue::{Finding, Problem, Step, advice, step};
use crate::cluster::MemberView;
use crate::model::{Contact, DataDir, Member, MemberList};
use crate::text::shell_word;

pub fn finding(case: &Case) -> Option<Finding> {
    let (cluster, identity) = (case.cluster, case.identity);
    let name = identity.name.as_deref()?;
    let is_own = |member: &Member| member.has_any(&identity.peer_urls);
    let (own_id, own_cluster) = match case.data {
        DataDir::Present { member_id, cluster_id, .. } => (Some(member_id), Some(cluster_id)),
        _ => (cluster.local.sample.id(), cluster.local.sample.cluster_id()),
    };
    let peers = || cluster.peers().filter(|view| !is_own(&view.member));
    // A peer in our own cluster speaks for it, whatever strangers the configuration also names.
    let witness = peers()
        .filter(|view| view.sample.member_list.is_some())
        .max_by_key(|view| (view.sample.cluster_id() == own_cluster, view.health.has_quorum))?;
    let list = witness.sample.member_list.as_ref()?;
    let listed = list.members.iter().find(|member| is_own(member));
    let cure = Cure { case, name, list, listed, has_quorum: witness.health.has_quorum };
    let found =
        |problem, cause: String, steps| Some(Finding { problem, member_id: cluster.local_id, cause, steps });

    if let Some(own_cluster) = own_cluster.filter(|id| *id != list.cluster_id) {
        let names: BTreeSet<_> = peers()
            .filter(|view| view.sample.cluster_id() == Some(list.cluster_id))
            .map(|view| view.member.label())
            .collect();
        let cause = format!(
            "{name} is in cluster {own_cluster:x}, and {} in cluster {:x}. If theirs holds the data that you want:",
            Vec::from_iter(names).join(", "),
            list.cluster_id
        );
        return found(Problem::ClusterIdMismatch, cause, cure.join_anew());
    }
    if let Some(id) = own_id.filter(|id| !list.ids().contains(id)) {
        // Only a member that reads can vouch that its list is current.
        witness.health.reads_work.then_some(())?;
        // After --force-new-cluster elsewhere, one side's list lacks every member of the other.
        let lists_us = |view: &MemberView| {
            view.health.reads_work
                && view.sample.member_list.as_ref().is_some_and(|list| list.ids().contains(&id))
        };
        if cluster.local.health.reads_work || peers().any(lists_us) {
            return None;
        }
        return found(
            Problem::Removed,
            format!("{name} was removed from the cluster, and still has the data of member {id:x}."),
            cure.join_anew(),
        );
    }
    let is_running = cluster.local.sample.client().is_some_and(Contact::is_bound);
    let has_no_log = match case.data {
        DataDir::Present { is_blank, .. } => is_blank,
        DataDir::Absent => true,
        DataDir::Unreadable | DataDir::NotRead => false,
    };
    match cure.listed {
        _ if is_running && cluster.local.sample.member_list.is_some() => None,
        // Its peer URL may have been updated since it was configured.
        None if own_id.is_some() || !has_no_log && list.members.iter().any(|member| member.name == name) => {
            None
        }
        None if identity.joins_existing => found(
            Problem::NotAMember,
            format!("{name} is not a member yet: it was never added to the cluster."),
            cure.join_anew(),
        ),
        None => found(
            Problem::NewBesideRunning,
            format!("{name} has the state `new` beside a running cluster. Do not bootstrap it; join."),
            cure.join_anew(),
        ),
        Some(member) if !member.client_urls.is_empty() && has_no_log => {
            let cause = format!(
                "{name} is still member {:x}, and its data is gone. Do not bootstrap it; remove it and add it again.",
                member.id
            );
            found(Problem::DataLost, cause, cure.join_anew())
        }
        Some(member) if member.name.is_empty() => {
            let configured: BTreeSet<_> = identity.initial_cluster.iter().map(|(_, url)| url).collect();
            if configured != list.members.iter().flat_map(|member| &member.peer_urls).collect() {
                found(
                    Problem::InitialClusterDiffers,
                    format!("{name} was added, but its initial cluster differs from the member list."),
                    cure.configure(),
                )
            } else if !identity.joins_existing {
                found(
                    Problem::NewBesideRunning,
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
    list: &'a MemberList,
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
        if self.case.data == DataDir::NotRead {
            return vec![advice(format!(
                "Run `etcd-vitals doctor` on {}, where it can read the data folder, for the steps.",
                self.name
            ))];
        }
        let identity = self.case.identity;
        let is_away = |view: &&MemberView| {
            let is_voter = self
                .list
                .members
                .iter()
                .any(|member| !member.is_learner && member.has_any(&view.member.peer_urls));
            is_voter && !view.member.has_any(&identity.peer_urls) && !view.health.has_quorum
        };
        let mut steps: Vec<_> = self
            .case
            .cluster
            .peers()
            .filter(is_away)
            .map(|view| {
                advice(format!(
                    "First bring back or remove {}: etcd adds no member while a voter is away.",
                    view.member.label()
                ))
            })
            .collect();
        steps.push(advice(format!("Stop etcd on {}.", self.name)));
        match (self.case.data, &identity.data_dir) {
            (DataDir::Present { member_id, .. }, Some(folder)) => {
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
            (DataDir::Absent, _) => {}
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
        let others = self.list.members.iter().filter(|member| Some(*member) != self.listed);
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
            self.case.cluster.peers().filter(|view| {
                view.sample.cluster_id() == Some(self.list.cluster_id) && !view.member.is_learner
            });
        let live = theirs
            .max_by_key(|view| view.health.has_quorum)
            .and_then(|view| view.sample.client_url.as_deref());
        self.case.etcdctl_at(live.unwrap_or("URL-OF-A-LIVE-MEMBER"), words)
    }
}
