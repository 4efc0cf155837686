//! Why a member does not come up, or a cluster is unwell, and the commands that cure it.

mod joining;
mod upkeep;

use super::cluster::{Seen, Survey};
use crate::text::shell_word;

/// The member's own configuration, as far as it is known.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: Option<String>,
    pub peer_urls: Vec<String>,
    /// Names and peer URLs.
    pub initial_cluster: Vec<(String, String)>,
    pub joins_existing: bool,
    pub data_dir: Option<String>,
    pub wal_dir: Option<String>,
    /// etcd's own YAML file, if that is where its settings are.
    pub config_file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    Unreadable,
    Absent,
    /// `is_blank` if it has a log that was never written to.
    Present {
        member_id: u64,
        cluster_id: u64,
        is_blank: bool,
    },
}

pub struct Finding {
    /// Stable, for scripts.
    pub problem: &'static str,
    pub cause: String,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub text: String,
    pub command: Option<String>,
}

fn advice(text: impl Into<String>) -> Step {
    Step { text: text.into(), command: None }
}

fn step(text: impl Into<String>, command: String) -> Step {
    Step { text: text.into(), command: Some(command) }
}

pub struct Case<'a> {
    pub survey: &'a Survey,
    pub identity: &'a Identity,
    pub data: Data,
    /// The credentials, as etcdctl's flags.
    pub etcdctl_flags: Vec<String>,
    /// The names of etcdctl's variables that the user's shell has set.
    pub etcdctl_variables: Vec<String>,
    /// The warnings about certificates near expiry.
    pub expiring: Vec<String>,
}

impl Case<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        // Whatever else looks wrong about this member follows from its not belonging.
        let joining = joining::finding(self);
        let rest = upkeep::findings(self, joining.is_some());
        joining.into_iter().chain(rest).collect()
    }

    fn etcdctl_at(&self, url: &str, words: &[&str]) -> String {
        let endpoints = format!("--endpoints={url}");
        let (mut variables, mut flags) = (Vec::new(), Vec::new());
        for flag in [&endpoints].into_iter().chain(&self.etcdctl_flags) {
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
    fn etcdctl(&self, except: Option<u64>, words: &[&str]) -> String {
        let is_usable = |seen: &&Seen| {
            Some(seen.member.id) != except && seen.look.client_url.is_some() && !seen.member.is_learner
        };
        let candidates = self.survey.members.iter().chain(&self.survey.others).filter(is_usable);
        let best = candidates.max_by_key(|seen| (seen.look.reads_work(), !self.survey.is_local(seen)));
        self.etcdctl_at(
            best.and_then(|seen| seen.look.client_url.as_deref()).unwrap_or("URL-OF-A-LIVE-MEMBER"),
            words,
        )
    }
}
