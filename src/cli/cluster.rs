//! `status` and `endpoints`: one snapshot each, presented two ways.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::SystemTime;

use super::io::{Failure, block_on, complain, exit, say, say_json, with_deadline};
use crate::cluster::{ClusterView, MemberView};
use crate::collect::{self, Once};
use crate::config::{ClusterFlags, ClusterSettings, Env, Output};
use crate::health::State;
use crate::model::{Certificate, Contact};
use crate::output::members::{COLUMNS, Table, margin};

/// Name lookups and two rounds of samples take a timeout each, and one is to spare.
const DEADLINE_TIMEOUTS: u32 = 4;

pub fn sample_cluster(
    settings: &ClusterSettings,
) -> Result<(ClusterView, BTreeMap<Certificate, SystemTime>), Failure> {
    let (connection, seeds) = (settings.connection.clone(), settings.seeds.clone());
    let ClusterSettings { has_local, timeout, .. } = *settings;
    with_deadline(timeout * DEADLINE_TIMEOUTS, move || {
        let Once { snapshot, expiries, login_warning } =
            block_on(collect::snapshot_once(&connection, has_local, &seeds, timeout))??;
        // The snapshot stands without a login, on etcd's own checks and metrics.
        login_warning.iter().for_each(complain);
        Ok((ClusterView::new(&snapshot), expiries))
    })
}

/// What was tried, when nobody gave a member list.
fn attempts(cluster: &ClusterView, settings: &ClusterSettings) -> String {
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

fn foreigners(cluster: &ClusterView) -> impl Iterator<Item = String> {
    let foreign = cluster.members.iter().chain(&cluster.others).filter(|view| cluster.is_foreign(view));
    foreign.map(|view| {
        format!("split brain: {} belongs to another cluster; run `etcd-vitals doctor`", view.member.label())
    })
}

pub fn status(flags: &ClusterFlags, env: &Env) -> Result<ExitCode, Failure> {
    let settings = ClusterSettings::resolve(flags, env)?;
    let cluster = sample_cluster(&settings)?.0;
    if settings.output == Output::Json {
        say_json(&Table::new(&cluster, None));
    } else if !cluster.members.is_empty() {
        let rows: Vec<_> = [COLUMNS.map(str::to_uppercase)]
            .into_iter()
            .chain(Table::new(&cluster, None).by_name().iter().map(|row| row.cells()))
            .collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &rows {
            let cells: Vec<_> =
                row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
            say(cells.join("  ").trim_end());
        }
        say("");
        cluster
            .members
            .iter()
            .filter(|view| view.state() != State::Serving)
            .for_each(|view| say(view.describe()));
        foreigners(&cluster).for_each(say);
        say(margin(&cluster));
    }
    if cluster.members.is_empty() {
        complain(format!("no member gave a member list; tried {}", attempts(&cluster, &settings)));
    }
    exit(cluster.failures_tolerated().is_some() && foreigners(&cluster).next().is_none())
}

pub fn endpoints(
    flags: &ClusterFlags,
    best: bool,
    command: &[OsString],
    env: &Env,
) -> Result<ExitCode, Failure> {
    let settings = ClusterSettings::resolve(flags, env)?;
    if !settings.is_configured {
        return Err(
            "nothing was configured: give --endpoint, or set ETCDCTL_ENDPOINTS or ETCD_INITIAL_CLUSTER"
                .into(),
        );
    }
    let cluster = sample_cluster(&settings)?.0;
    foreigners(&cluster).for_each(complain);
    let chosen: Vec<_> = match (cluster.has_rival(), best) {
        (true, _) => Vec::new(),
        (false, true) => cluster.best().into_iter().collect(),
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
