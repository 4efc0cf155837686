//! `etcd-vitals status`: a row for each member, and the findings without their cures.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::endpoints::{attempts, foreigners};
use super::examine::{Depth, Examination};
use super::io::{Failure, complain, exit};
use crate::cluster::ClusterView;
use crate::config::{ClusterFlags, ClusterSettings, Env, Output};
use crate::findings::{self, Finding, Problem};
use crate::health::State;
use crate::model::DataDir;
use crate::output::json::{self, FindingJson};
use crate::output::members::{COLUMNS, Table, margin};

const WATCH_PAUSE: Duration = Duration::from_secs(2);

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    table: Table<'a>,
    findings: Vec<FindingJson<'a>>,
}

pub fn run(flags: &ClusterFlags, watch: bool, env: &Env) -> Result<ExitCode, Failure> {
    let settings = ClusterSettings::resolve(flags, env)?;
    loop {
        let examination = Examination::run(&settings, Depth::Timings)?;
        let (cluster, findings) = (
            &examination.cluster,
            examination.judge(&settings.connection, env, DataDir::NotRead, findings::find),
        );
        let json = Json {
            table: Table::new(cluster, None),
            findings: findings.iter().map(|it| json::finding(it, None)).collect(),
        };
        let shown = match (settings.output, watch) {
            (Output::Json, false) => serde_json::to_string_pretty(&json)? + "\n",
            (Output::Json, true) => serde_json::to_string(&json)? + "\n",
            (Output::Text, false) => text(cluster, &findings),
            (Output::Text, true) => {
                let clear = if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
                format!(
                    "{clear}{}\n{}\n",
                    humantime::format_rfc3339_seconds(SystemTime::now()),
                    text(cluster, &findings)
                )
            }
        };
        let is_read = std::io::stdout().write_all(shown.as_bytes()).is_ok();
        if cluster.members.is_empty() {
            complain(format!("no member gave a member list; tried {}", attempts(cluster, &settings)));
        }
        if !(watch && is_read) {
            return exit(cluster.failures_tolerated().is_some() && foreigners(cluster).next().is_none());
        }
        std::thread::sleep(WATCH_PAUSE);
    }
}

fn text(cluster: &ClusterView, findings: &[Finding]) -> String {
    if cluster.members.is_empty() {
        return String::new();
    }
    let table = Table::new(cluster, None);
    let version = table.cluster_version.map(|version| format!("The cluster version is {version}."));
    let rows: Vec<_> = [COLUMNS.map(str::to_uppercase)]
        .into_iter()
        .chain(table.by_name().iter().map(|row| row.cells()))
        .collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &[String]| {
        let cells: Vec<_> =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        cells.join("  ").trim_end().to_owned()
    };
    let mut lines: Vec<_> = rows.iter().map(|row| line(row)).chain([String::new()]).collect();
    lines.extend(
        cluster.members.iter().filter(|view| view.state() != State::Serving).map(|view| view.describe()),
    );
    lines.extend(foreigners(cluster));
    // The lines above say as much.
    let is_news = |it: &&Finding| {
        ![Problem::MemberNotServing, Problem::NoQuorum, Problem::SplitBrain].contains(&it.problem)
    };
    lines.extend(findings.iter().filter(is_news).map(|it| format!("[{}] {}", it.problem.name(), it.cause)));
    lines.extend(findings.first().map(|_| "`etcd-vitals doctor` has the steps.".into()));
    lines.extend(version.into_iter().chain([margin(cluster)]));
    lines.join("\n") + "\n"
}
