//! `status`, `endpoints` and `doctor`: one survey each, presented three ways.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{Failure, block_on, complain, say, with_deadline};
use crate::config::{ClusterFlags, ClusterSettings, Connection, Env, Output};
use crate::health::cluster::{Seen, Survey};
use crate::health::doctor::{Case, Data, Finding};
use crate::health::{self, Contact};
use crate::observe::{self, Surveyed, UNRESOLVED};
use crate::overview::{self, COLUMNS};

/// Name lookups and two rounds of looks take a timeout each, and one is to spare.
const DEADLINE_TIMEOUTS: u32 = 4;

struct Examined {
    survey: Survey,
    expiring: Vec<String>,
}

fn examine(settings: &ClusterSettings) -> Result<Examined, Failure> {
    let (connection, seeds, timeout) =
        (settings.connection.clone(), settings.seeds.clone(), settings.timeout);
    let has_local = settings.has_local;
    with_deadline(timeout * DEADLINE_TIMEOUTS, move || {
        let Surveyed { survey, expiries, login_warning } =
            block_on(observe::survey_once(&connection, has_local, &seeds, timeout))??;
        // The survey stands without a login, on etcd's own checks and metrics.
        login_warning.iter().for_each(complain);
        let expiring = expiries
            .iter()
            .filter_map(|(which, at)| health::about_certificate(which.name(), *at, SystemTime::now()));
        Ok(Examined { survey, expiring: expiring.collect() })
    })
}

fn exit(good: bool) -> Result<ExitCode, Failure> {
    Ok(ExitCode::from(u8::from(!good)))
}

/// What was tried, when nobody gave a member list.
fn attempts(survey: &Survey, settings: &ClusterSettings) -> String {
    let local = format!("{} ({})", settings.connection.endpoint, survey.local.standing(false).1);
    let others = survey.others.iter().filter(|seen| seen.look.client_url != survey.local.client_url);
    settings
        .has_local
        .then_some(local)
        .into_iter()
        .chain(others.map(Seen::describe))
        .collect::<Vec<_>>()
        .join(", ")
}

fn foreigners(survey: &Survey) -> impl Iterator<Item = String> {
    let foreign = survey.members.iter().chain(&survey.others).filter(|seen| survey.is_foreign(seen));
    foreign.map(|seen| {
        format!("split brain: {} belongs to another cluster; run `etcd-vitals doctor`", seen.member.label())
    })
}

pub fn status(flags: &ClusterFlags, env: &Env) -> Result<ExitCode, Failure> {
    let settings = ClusterSettings::resolve(flags, env)?;
    let survey = examine(&settings)?.survey;
    if settings.output == Output::Json {
        say(format!("{:#}", overview::json(&survey)));
    } else if !survey.members.is_empty() {
        let rows: Vec<_> =
            [COLUMNS.map(str::to_uppercase)].into_iter().chain(overview::rows(&survey)).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &rows {
            let cells: Vec<_> =
                row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
            say(cells.join("  ").trim_end());
        }
        say("");
        survey.members.iter().filter(|seen| !seen.is_serving()).for_each(|seen| say(seen.describe()));
        foreigners(&survey).for_each(say);
        say(overview::margin(&survey));
    }
    if survey.members.is_empty() {
        complain(format!("no member gave a member list; tried {}", attempts(&survey, &settings)));
    }
    exit(survey.failures_tolerated().is_some() && foreigners(&survey).next().is_none())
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
    let survey = examine(&settings)?.survey;
    foreigners(&survey).for_each(complain);
    let chosen: Vec<_> = match (survey.has_rival(), best) {
        (true, _) => Vec::new(),
        (false, true) => survey.best().into_iter().collect(),
        (false, false) => survey.ready().collect(),
    };
    let urls: Vec<_> = chosen.iter().filter_map(|seen| seen.look.client_url.as_deref()).collect();
    if settings.output == Output::Json && command.is_empty() {
        say(json!({ "endpoints": urls }).to_string());
    }
    if urls.is_empty() {
        complain(why_none(&survey, &settings));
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

fn why_none(survey: &Survey, settings: &ClusterSettings) -> String {
    let unresolved = |seen: &Seen| {
        [&seen.look.client, &seen.look.peer]
            .into_iter()
            .flatten()
            .all(|c| matches!(c, Contact::Unreachable(why) if why.starts_with(UNRESOLVED)))
    };
    if survey.has_rival() {
        "two clusters answer, and either may be the one that you want; name only its members".into()
    } else if !survey.members.is_empty() {
        let members: Vec<_> = survey.members.iter().map(Seen::describe).collect();
        format!("no member is healthy: {}", members.join(", "))
    } else if !survey.others.is_empty() && survey.others.iter().all(unresolved) {
        let names: Vec<_> = survey
            .others
            .iter()
            .flat_map(|seen| seen.member.client_urls.iter().chain(&seen.member.peer_urls))
            .cloned()
            .collect();
        format!("{UNRESOLVED}: {}; check its spelling, and that the Service has pods", names.join(", "))
    } else {
        format!("no member is healthy: none gave a member list; tried {}", attempts(survey, settings))
    }
}

pub fn doctor(flags: &ClusterFlags, env: &Env) -> Result<ExitCode, Failure> {
    let settings = ClusterSettings::resolve(flags, env)?;
    let Examined { survey, expiring } = examine(&settings)?;
    let (connection, identity) = (&settings.connection, &settings.connection.identity);
    let (folder, wal_dir) = (identity.data_dir.clone(), identity.wal_dir.clone().map(PathBuf::from));
    // On a stuck disk this read would never return.
    let read = move || {
        Ok(folder
            .map_or(Data::Unreadable, |folder| observe::read_data_dir(folder.as_ref(), wal_dir.as_deref())))
    };
    let data = with_deadline(settings.timeout, read).unwrap_or(Data::Unreadable);
    let is_set = |(name, value): &(&String, &String)| name.starts_with("ETCDCTL_") && !value.is_empty();
    let etcdctl_variables = env.iter().filter(is_set).map(|(name, _)| name.clone()).collect();
    let findings = Case {
        survey: &survey,
        identity,
        data,
        etcdctl_flags: etcdctl_flags(connection),
        etcdctl_variables,
        expiring,
    }
    .findings();
    let unchecked = match (&identity.name, data) {
        (None, _) => Some(
            "This member's name and peer URL are not known, so its membership was not checked. Give --etcd-config, or its ETCD_* variables.".into(),
        ),
        (_, Data::Unreadable) => Some(format!(
            "Its data folder {:?} is missing or unreadable, so lost or foreign data may have been missed. If it was deleted, make it anew, empty, and run this again.",
            identity.data_dir.as_deref().unwrap_or_default()
        )),
        _ => None,
    };
    if settings.output == Output::Json {
        say(format!(
            "{:#}",
            json!({ "findings": Value::from_iter(findings.iter().map(finding_json)), "unchecked": unchecked })
        ));
    } else {
        findings.iter().for_each(print_finding);
        if findings.is_empty() {
            say(format!("No problem found. {}", overview::margin(&survey)));
        }
        unchecked.iter().for_each(say);
    }
    exit(findings.is_empty())
}

fn etcdctl_flags(Connection { tls, login, endpoint, .. }: &Connection) -> Vec<String> {
    let identity = tls.identity.iter().flat_map(|(cert, key)| [("cert", cert), ("key", key)]);
    let files = tls
        .cacert
        .iter()
        .map(|file| ("cacert", file))
        .chain(identity)
        .map(|(flag, file)| format!("--{flag}={}", file.shown()));
    let skip = ["--insecure-skip-tls-verify", "--insecure-transport=false"]
        .into_iter()
        .filter(|_| tls.skip_verify && endpoint.tls)
        .map(Into::into);
    // etcdctl asks for the password itself.
    files.chain(skip).chain(login.iter().map(|login| format!("--user={}", login.user))).collect()
}

fn finding_json(finding: &Finding) -> Value {
    let steps = finding.steps.iter().map(|step| json!({ "text": step.text, "command": step.command }));
    json!({ "problem": finding.problem, "cause": finding.cause, "steps": Value::from_iter(steps) })
}

fn print_finding(finding: &Finding) {
    say(format!("[{}] {}", finding.problem, finding.cause));
    for (number, step) in (1..).zip(&finding.steps) {
        say(format!("  {number}. {}", step.text));
        step.command.iter().for_each(|command| say(format!("       {command}")));
    }
    say("");
}
