//! All that findings are drawn from, and how their commands are written.

use super::warnings::Warning;
use crate::cluster::{ClusterView, MemberView, Split};
use crate::model::{DataDir, Identity};
use crate::text::shell_word;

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
}

impl Case<'_> {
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

    /// Aimed at the best member other than `except`: a learner or a member that is down cannot do it.
    pub(super) fn etcdctl(&self, except: Option<u64>, words: &[&str]) -> String {
        let is_usable = |view: &&MemberView| {
            Some(view.member.id) != except && view.sample.client_url.is_some() && !view.member.is_learner
        };
        let candidates = self.cluster.members.iter().chain(&self.cluster.others).filter(is_usable);
        let best = candidates.max_by_key(|view| (view.health.reads_work, !self.cluster.is_local(view)));
        self.etcdctl_at(
            best.and_then(|view| view.sample.client_url.as_deref()).unwrap_or("URL-OF-A-LIVE-MEMBER"),
            words,
        )
    }
}
