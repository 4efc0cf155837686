//! A member that the cluster does not know, or knows as something else.

use std::collections::BTreeSet;

use super::case::Case;
use super::catalogue::{Finding, Problem, advice};
use super::rejoin::Rejoin;
use crate::cluster::MemberView;
use crate::model::{Contact, DataDir, Member};

pub fn finding(case: &Case) -> Option<Finding> {
    let (cluster, identity) = (case.cluster, case.identity);
    let name = identity.name.as_deref()?;
    let is_own = |member: &Member| member.has_any(&identity.peer_urls);
    // A member that answers outranks a folder, which may be an old one or not its own.
    let answers_elsewhere =
        |view: &MemberView| is_own(&view.member) && view.sample.id() == Some(view.member.id);
    if cluster.local.sample.cluster_id().is_none() && cluster.members.iter().any(answers_elsewhere) {
        return None;
    }
    let is_running = cluster.local.sample.ports.values().any(Contact::is_bound);
    let stored_id = match case.data {
        DataDir::Present { member_id, .. } => Some(member_id),
        _ => None,
    };
    let by_own_list =
        || cluster.local.sample.member_list.as_ref()?.members.iter().find(|it| is_own(it)).map(|it| it.id);
    let own_id = cluster.local.sample.id().or_else(by_own_list).or(stored_id.filter(|_| !is_running));
    let own_cluster =
        case.own_cluster_id().filter(|_| !is_running || cluster.local.sample.cluster_id().is_some());
    let peers = || cluster.peers().filter(|view| !is_own(&view.member));
    // A peer in our own cluster speaks for it, whatever strangers the configuration also names.
    let witness = peers().filter(|view| view.sample.member_list.is_some()).max_by_key(|view| {
        let size = view.sample.member_list.as_ref().map(|list| list.members.len());
        (view.sample.cluster_id() == own_cluster, view.health.has_quorum, size)
    })?;
    let cure = Rejoin::new(case, witness)?;
    let list = cure.list;
    let found =
        |problem, cause: String, steps| Some(Finding { problem, member_id: cluster.local_id, cause, steps });

    if let Some(own_cluster) = own_cluster.filter(|id| *id != list.cluster_id) {
        let names: BTreeSet<_> = peers()
            .filter(|view| view.sample.cluster_id() == Some(list.cluster_id))
            .map(|view| view.member.label())
            .collect();
        let cause = format!(
            "{name} is in cluster {own_cluster:x}, and {} in cluster {:x}.",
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
    let has_no_log = match case.data {
        DataDir::Present { is_blank, .. } => is_blank,
        DataDir::Absent => true,
        DataDir::Unreadable | DataDir::NotRead => false,
    };
    match cure.listed {
        _ if is_running => None,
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
            let mounted = advice("If its volume is only not mounted, mount it, start etcd, and stop here.");
            let mounted = (case.data == DataDir::Absent).then_some(mounted);
            found(Problem::DataLost, cause, mounted.into_iter().chain(cure.join_anew()).collect())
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
