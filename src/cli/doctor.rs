//! `etcd-vitals doctor`: the findings, with their cures.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;

use super::examine::{Depth, Examination, read_data};
use super::io::{Failure, block_on, exit, say, say_json};
use crate::config::{ClusterSettings, DoctorFlags, Env, Output, sidecar_url};
use crate::findings::{self, Finding, Problem, Step};
use crate::model::DataDir;
use crate::net::Dialer;
use crate::net::http::Request;
use crate::output::json::{self, FindingJson};
use crate::output::members::margin;
use crate::text::printable;

/// These take a history, or the canary.
const SIDECARS_OWN: [Problem; 8] = [
    Problem::Diverged,
    Problem::QuotaNear,
    Problem::LeaderChurn,
    Problem::CrashLoop,
    Problem::WatchStuck,
    Problem::LeaseStuck,
    Problem::WriteStuck,
    Problem::DiskSpaceLow,
];

#[derive(Serialize)]
struct Json<'a> {
    findings: Vec<FindingJson<'a>>,
    unchecked: Option<String>,
}

pub fn run(flags: &DoctorFlags, env: &Env) -> Result<ExitCode, Failure> {
    let (settings, url) = (ClusterSettings::resolve(&flags.cluster, env)?, sidecar_url(&flags.url, env)?);
    let examination =
        Examination::run(&settings, if flags.deep { Depth::FullHashes } else { Depth::Timings })?;
    let (cluster, identity, data) =
        (&examination.cluster, &settings.connection.identity, read_data(&settings));
    let mut findings = examination.judge(&settings.connection, env, data, findings::find);
    let mut unchecked = match (&identity.name, data) {
        (None, _) => Some(
            "This member's name and peer URL are not known, so its membership was not checked. Give --etcd-config, or its ETCD_* variables.".into(),
        ),
        (_, DataDir::Unreadable) => Some(format!(
            "Its data folder {:?} is missing or unreadable, so lost or foreign data may have been missed. If it was deleted, make it anew, empty, and run this again.",
            identity.data_dir.as_deref().unwrap_or_default()
        )),
        _ => None,
    };
    let mut summary = margin(cluster);

    let mut body = Vec::new();
    let mut request = Request::new(&Dialer { tls: None }, &url, "/statusz");
    let _ = block_on(request.stream(settings.timeout / 4, 1 << 20, |chunk| body.extend(chunk)))?;
    let statusz: Value = serde_json::from_slice(&body).unwrap_or_default();
    let told = statusz["findings"].as_array().into_iter().flatten().filter_map(told_finding);
    if !settings.is_configured
        && !cluster.members.iter().any(|it| it.health.reads_work)
        && statusz["cluster"].is_object()
    {
        (findings, summary) = (told.collect(), format!("So says the sidecar at {url}."));
        unchecked = Some(format!(
            "Nothing was configured, so this is the view of the sidecar at {url}. For the commands, give --etcd-config, or etcd's ETCD_* variables."
        ));
    } else if cluster.local_id.is_some()
        && statusz["member"]["id"].as_str().and_then(parse_id) == cluster.local_id
    {
        let is_news = |new: &Finding| {
            SIDECARS_OWN.contains(&new.problem) && findings.iter().all(|it| it.problem != new.problem)
        };
        findings.extend(told.filter(is_news).collect::<Vec<_>>());
    }
    if flags.deep
        && !examination.observed.agreement.hashes_match(cluster)
        && examination.observed.agreement.diverged.is_empty()
    {
        let gap = "Not every member's hash could be compared: each must answer, and have the same minor version and compaction.";
        unchecked = Some([gap.into()].into_iter().chain(unchecked).collect::<Vec<String>>().join(" "));
    }

    if settings.output == Output::Json {
        say_json(&Json {
            findings: findings.iter().map(|finding| json::finding(finding, None)).collect(),
            unchecked,
        });
    } else {
        findings.iter().for_each(print);
        if findings.is_empty() {
            say(format!("No problem found. {summary}"));
        }
        unchecked.iter().for_each(say);
    }
    exit(findings.is_empty())
}

fn parse_id(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// Without its commands: their paths are the sidecar's, and anyone on this host may have taken its port.
fn told_finding(json: &Value) -> Option<Finding> {
    let step = |step: &Value| {
        Some(Step { text: printable(step["text"].as_str()?.trim_end_matches(':')), command: None })
    };
    Some(Finding {
        problem: serde_json::from_value(json["problem"].clone()).ok()?,
        member_id: json["member_id"].as_str().and_then(parse_id),
        cause: printable(json["cause"].as_str()?),
        steps: json["steps"].as_array()?.iter().filter_map(step).collect(),
    })
}

fn print(finding: &Finding) {
    say(format!("[{}] {}", finding.problem.name(), finding.cause));
    for (number, step) in (1..).zip(&finding.steps) {
        say(format!("  {number}. {}", step.text));
        step.command.iter().for_each(|command| say(format!("       {command}")));
    }
    say("");
}
