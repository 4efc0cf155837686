//! `etcd-vitals endpoints`: the client URLs of the voters that serve.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use super::examine::{Depth, Examination};
use super::io::{Failure, complain, exit, say};
use crate::cluster::{ClusterView, MemberView};
use crate::config::{ClusterFlags, ClusterSettings, Env, Output};
use crate::model::Contact;

/// What was tried, when nobody gave a member list.
pub fn attempts(cluster: &ClusterView, settings: &ClusterSettings) -> String {
    let local = format!("{} ({})", settings.connection.endpoint, cluster.local.health.reason.brief());
    let others =
        cluster.others.iter().filter(|view| view.sample.client_url != cluster.local.sample.client_url);
    settings
        .has_local
        .then_some(local)
        .into_iter()
        .chain(others.map(MemberView::describe))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn foreigners(cluster: &ClusterView) -> impl Iterator<Item = String> {
    let foreign = cluster.members.iter().chain(&cluster.others).filter(|view| cluster.is_foreign(view));
    foreign.map(|view| {
        format!("split brain: {} belongs to another cluster; run `etcd-vitals doctor`", view.member.label())
    })
}

pub fn run(flags: &ClusterFlags, best: bool, command: &[OsString], env: &Env) -> Result<ExitCode, Failure> {
    let settings = ClusterSettings::resolve(flags, env)?;
    if !settings.is_configured {
        return Err(
            "nothing was configured: give --endpoint, or set ETCDCTL_ENDPOINTS or ETCD_INITIAL_CLUSTER"
                .into(),
        );
    }
    let Examination { cluster, observed, .. } = Examination::run(&settings, Depth::Members)?;
    foreigners(&cluster).for_each(complain);
    let chosen: Vec<_> = match (cluster.has_rival(), best) {
        (true, _) => Vec::new(),
        (false, true) => cluster.best(&observed.agreement.proven).into_iter().collect(),
        (false, false) => cluster.ready().collect(),
    };
    let urls: Vec<_> = chosen.iter().filter_map(|view| view.sample.client_url.as_deref()).collect();
    if settings.output == Output::Json && command.is_empty() {
        say(serde_json::to_string(&BTreeMap::from([("endpoints", &urls)]))?);
    }
    if urls.is_empty() {
        complain(why_none(&cluster, &settings));
        return exit(false);
    }
    if let [program, args @ ..] = command {
        let error = Command::new(program).args(args).env("ETCDCTL_ENDPOINTS", urls.join(",")).exec();
        return Err(format!("cannot run {program:?}: {error}; check that it is installed and on PATH").into());
    }
    if settings.output == Output::Text {
        say(urls.join(","));
    }
    exit(true)
}

fn why_none(cluster: &ClusterView, settings: &ClusterSettings) -> String {
    let unresolved = |view: &MemberView| {
        view.sample.ports.values().all(|contact| matches!(contact, Contact::Unresolved(_)))
    };
    if cluster.has_rival() {
        "two clusters answer, and either may be the one that you want; name only its members".into()
    } else if !cluster.members.is_empty() {
        let members: Vec<_> = cluster.members.iter().map(MemberView::describe).collect();
        format!("no member is healthy: {}", members.join(", "))
    } else if !cluster.others.is_empty() && cluster.others.iter().all(unresolved) {
        let names: Vec<_> = cluster
            .others
            .iter()
            .flat_map(|view| view.member.client_urls.iter().chain(&view.member.peer_urls))
            .cloned()
            .collect();
        format!(
            "the name does not resolve: {}; check its spelling, and that the Service has pods",
            names.join(", ")
        )
    } else {
        format!("no member is healthy: none gave a member list; tried {}", attempts(cluster, settings))
    }
}
