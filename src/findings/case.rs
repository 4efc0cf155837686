//! All that findings are drawn from, and how their commands are written.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::catalogue::{Step, advice, step};
use super::warnings::Warning;
use crate::cluster::{Agreement, ClusterView, MemberView, Slow, Split};
use crate::model::{CanaryStep, DataDir, Identity, Member, Space};
use crate::text::shell_word;

/// How far back elections and restarts count. The kubelet waits up to five minutes between restarts.
pub const RECENT: Duration = Duration::from_secs(15 * 60);
/// etcdctl gives up after 5 s, while etcd goes on.
const PATIENTLY: &str = "--command-timeout=30m";

/// What is known beyond one snapshot. A command has less of it than the sidecar.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub slow: BTreeMap<u64, Slow>,
    pub agreement: Agreement,
    /// The hashes are of the whole db as it is now.
    pub is_deep: bool,
    /// This and the rest are about the local member.
    pub is_in_other_cluster: bool,
    pub elections: usize,
    pub restarts: usize,
    pub canary: Option<CanaryStep>,
    pub slow_watchers: Option<u64>,
    pub space: Option<Space>,
    pub space_lasts: Option<Duration>,
    pub quota_lasts: Option<Duration>,
}

pub struct Case<'a> {
    pub cluster: &'a ClusterView,
    /// `doctor` reports any split that it sees; the sidecar only one that has lasted.
    pub split: Option<Split>,
    pub identity: &'a Identity,
    pub data: DataDir,
    /// The credentials, as etcdctl's flags.
    pub etcdctl_flags: &'a [String],
    /// The names of etcdctl's variables that the user's shell has set.
    pub etcdctl_variables: Vec<String>,
    /// The warnings about certificates near expiry.
    pub expiring: Vec<Warning>,
    pub observed: &'a Observed,
    pub now: SystemTime,
}

impl Case<'_> {
    pub(super) fn own_name(&self) -> String {
        let listed = self.cluster.own().map(|view| view.member.label());
        listed.or(self.identity.name.clone()).unwrap_or("this member".into())
    }

    /// The running member outranks a folder, which may be an old one.
    pub(super) fn own_cluster_id(&self) -> Option<u64> {
        let stored =
            if let DataDir::Present { cluster_id, .. } = self.data { Some(cluster_id) } else { None };
        self.cluster.local.sample.cluster_id().or(stored)
    }

    /// False only on proof that no client has written to the local member.
    pub(super) fn may_hold_keys(&self) -> bool {
        let local = &self.cluster.local;
        match (local.health.facts.upkeep.revision, self.data) {
            (Some(revision), _) => revision > 1,
            (None, DataDir::Present { has_served, .. }) => has_served,
            (None, data) => data != DataDir::Absent || local.sample.member_list.is_some(),
        }
    }

    pub(super) fn is_configured(&self, member: &Member) -> bool {
        self.identity.initial_cluster.iter().any(|(_, url)| member.peer_urls.contains(url))
    }

    /// A voter that a command can be aimed at.
    pub(super) fn is_sound(&self, view: &MemberView) -> bool {
        view.health.reads_work
            && view.sample.client_url.is_some()
            && !view.member.is_learner
            && !self.cluster.is_foreign(view)
            && !self.observed.agreement.diverged.contains_key(&view.member.id)
    }

    pub(super) fn compact(&self, revision: i64) -> String {
        self.etcdctl(None, &["compact", "--physical", &revision.to_string(), PATIENTLY])
    }

    /// One at a time, and the leader last.
    pub(super) fn defragment<'a>(&self, members: impl Iterator<Item = &'a MemberView>) -> Vec<Step> {
        let mut members: Vec<_> = members.filter(|view| !view.member.is_learner).collect();
        members.sort_by_key(|view| view.is_leader());
        let one = |view: &MemberView| {
            let (label, url) = (view.member.label(), view.sample.client_url.as_ref());
            let lacks_room = self.cluster.is_local(view)
                && self
                    .observed
                    .space
                    .zip(view.health.facts.db_in_use)
                    .is_some_and(|(space, db)| space.free < db);
            let role = if view.is_leader() { ", the leader, after any other" } else { "" };
            match url.filter(|_| self.is_sound(view)) {
                _ if lacks_room => {
                    advice(format!("Make room on the disk of {label} before you defragment it."))
                }
                Some(url) => step(
                    format!("Defragment {label}{role}, which blocks it meanwhile:"),
                    self.etcdctl_at(url, &["defrag", PATIENTLY]),
                ),
                None => advice(format!("Defragment {label} once it serves again.")),
            }
        };
        members.into_iter().map(one).collect()
    }

    pub(super) fn etcdctl_at(&self, url: &str, words: &[&str]) -> String {
        let endpoints = format!("--endpoints={url}");
        let (mut variables, mut flags) = (Vec::new(), Vec::new());
        for flag in [&endpoints].into_iter().chain(self.etcdctl_flags) {
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            let variable = format!("ETCDCTL{}", name[1..].to_uppercase().replace('-', "_"));
            // etcdctl refuses a flag whose variable is set too.
            if self.etcdctl_variables.contains(&variable) {
                variables.push(format!("{variable}={}", shell_word(value)));
            } else {
                flags.push(shell_word(flag));
            }
        }
        [variables, vec!["etcdctl".into()], flags, words.iter().copied().map(shell_word).collect()]
            .concat()
            .join(" ")
    }

    /// Aimed at a sound voter, and if there is a choice, at neither `except` nor the local one.
    pub(super) fn etcdctl(&self, except: Option<u64>, words: &[&str]) -> String {
        let sound = self.cluster.members.iter().filter(|view| self.is_sound(view));
        let best = sound.max_by_key(|view| (Some(view.member.id) != except, !self.cluster.is_local(view)));
        self.etcdctl_at(
            best.and_then(|view| view.sample.client_url.as_deref()).unwrap_or("URL-OF-A-LIVE-MEMBER"),
            words,
        )
    }
}
