//! `etcd-vitals doctor`: the findings about one snapshot, with their cures.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use serde::Serialize;

use super::cluster::sample_cluster;
use super::io::{Failure, exit, say, say_json, with_deadline};
use crate::config::{ClusterFlags, ClusterSettings, Env, Output};
use crate::etcd::data_dir;
use crate::findings::{self, Case, Finding};
use crate::model::DataDir;
use crate::output::json::{self, FindingJson};
use crate::output::members::margin;

#[derive(Serialize)]
struct Json<'a> {
    findings: Vec<FindingJson<'a>>,
    unchecked: Option<String>,
}

pub fn run(flags: &ClusterFlags, env: &Env) -> Result<ExitCode, Failure> {
    let settings = ClusterSettings::resolve(flags, env)?;
    let (cluster, expiries) = sample_cluster(&settings)?;
    let (connection, identity) = (&settings.connection, &settings.connection.identity);
    let (folder, wal_dir) = (identity.data_dir.clone(), identity.wal_dir.clone().map(PathBuf::from));
    // On a stuck disk this read would never return.
    let read = move || {
        Ok(folder.map_or(DataDir::Unreadable, |folder| data_dir::read(folder.as_ref(), wal_dir.as_deref())))
    };
    let data = with_deadline(settings.timeout, read).unwrap_or(DataDir::Unreadable);
    let is_set = |(name, value): &(&String, &String)| name.starts_with("ETCDCTL_") && !value.is_empty();
    let findings = findings::find(&Case {
        cluster: &cluster,
        split: cluster.split_brain(),
        identity,
        data,
        etcdctl_flags: &connection.etcdctl_flags(),
        etcdctl_variables: env.iter().filter(is_set).map(|(name, _)| name.clone()).collect(),
        expiring: findings::expiring(&expiries, SystemTime::now()).collect(),
    });
    let unchecked = match (&identity.name, data) {
        (None, _) => Some(
            "This member's name and peer URL are not known, so its membership was not checked. Give --etcd-config, or its ETCD_* variables.".into(),
        ),
        (_, DataDir::Unreadable) => Some(format!(
            "Its data folder {:?} is missing or unreadable, so lost or foreign data may have been missed. If it was deleted, make it anew, empty, and run this again.",
            identity.data_dir.as_deref().unwrap_or_default()
        )),
        _ => None,
    };
    if settings.output == Output::Json {
        say_json(&Json {
            findings: findings.iter().map(|finding| json::finding(finding, None)).collect(),
            unchecked,
        });
    } else {
        findings.iter().for_each(print);
        if findings.is_empty() {
            say(format!("No problem found. {}", margin(&cluster)));
        }
        unchecked.iter().for_each(say);
    }
    exit(findings.is_empty())
}

fn print(finding: &Finding) {
    say(format!("[{}] {}", finding.problem.name(), finding.cause));
    for (number, step) in (1..).zip(&finding.steps) {
        say(format!("  {number}. {}", step.text));
        step.command.iter().for_each(|command| say(format!("       {command}")));
    }
    say("");
}
