//! The JSON of `/statusz`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::json::{self, FindingJson, id, time};
use super::members::Table;
use crate::health::{Check, Probe, State};
use crate::model::{AlarmKind, Process};
use crate::report::Report;

#[derive(Serialize)]
pub struct Statusz<'a> {
    state: State,
    reason: String,
    reason_code: &'static str,
    since: Option<String>,
    probes: BTreeMap<Probe, bool>,
    checks: Vec<CheckResult>,
    warnings: Vec<String>,
    findings: Vec<FindingJson<'a>>,
    second_hand: bool,
    process: ProcessJson<'a>,
    member: Member<'a>,
    cluster: Option<Table<'a>>,
    transitions: Vec<Transition>,
}

#[derive(Serialize)]
struct CheckResult {
    probe: Probe,
    name: Check,
    ok: bool,
    reason: Option<String>,
}

#[derive(Serialize)]
struct Member<'a> {
    id: Option<String>,
    cluster_id: Option<String>,
    version: Option<&'a str>,
    has_leader: Option<bool>,
    is_leader: Option<bool>,
    is_learner: Option<bool>,
    leader_id: Option<String>,
    term: Option<u64>,
    committed_index: Option<u64>,
    applied_index: Option<u64>,
    db_size_bytes: Option<u64>,
    db_in_use_bytes: Option<u64>,
    db_quota_bytes: Option<u64>,
    alarms: Vec<Alarm>,
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    visible: bool,
    pid: Option<i32>,
    embedded_in: Option<&'a str>,
    note: Option<String>,
}

#[derive(Serialize)]
struct Alarm {
    alarm: AlarmKind,
    member_id: Option<String>,
}

#[derive(Serialize)]
struct Transition {
    at: String,
    from: Option<State>,
    state: State,
    reason: String,
    reason_code: &'static str,
}

fn process(process: Option<&Process>) -> ProcessJson<'_> {
    const HENCE: &str = "so the verdict goes by the peers, and leaves etcd running in doubt";
    let (pid, embedded_in, note) = match process {
        Some(Process::Found(id) | Process::NotListening(id)) => (Some(id.pid), None, None),
        Some(Process::Embedded(name)) => {
            (None, Some(&**name), Some(format!("etcd is embedded in {name}, {HENCE}")))
        }
        Some(Process::NotVisible) => (
            None,
            None,
            Some(format!("no etcd process is visible, {HENCE}; in a pod, set shareProcessNamespace")),
        ),
        None => (None, None, None),
    };
    ProcessJson { visible: pid.is_some(), pid, embedded_in, note }
}

pub fn render(report: &Report) -> Statusz<'_> {
    let verdict = &report.verdict;
    let (health, facts, role) = (&verdict.health, &verdict.health.facts, verdict.health.role);
    let checks = Probe::ALL.into_iter().flat_map(|probe| {
        probe.checks().iter().map(move |&name| {
            let reason = health.checks.failure(name).map(ToString::to_string);
            CheckResult { probe, name, ok: reason.is_none(), reason }
        })
    });
    let alarms =
        verdict.alarms().iter().map(|alarm| Alarm { alarm: alarm.kind, member_id: alarm.member_id.map(id) });
    let transitions = report.transitions.iter().map(|change| Transition {
        at: time(change.at),
        from: change.from,
        state: change.reason.state(),
        reason: change.reason.to_string(),
        reason_code: change.reason.code(),
    });
    Statusz {
        state: verdict.state(),
        reason: health.reason.to_string(),
        reason_code: health.reason.code(),
        since: report.transitions.last().map(|change| time(change.at)),
        probes: Probe::ALL.map(|probe| (probe, verdict.passes(probe))).into(),
        checks: checks.collect(),
        warnings: report.warnings.iter().map(ToString::to_string).collect(),
        findings: report
            .findings
            .iter()
            .map(|(finding, since)| json::finding(finding, Some(*since)))
            .collect(),
        second_hand: verdict.uses_http_fallback,
        process: process(health.process.as_ref()),
        member: Member {
            id: facts.member_id.map(id),
            cluster_id: facts.cluster_id.map(id),
            version: facts.version.as_deref(),
            has_leader: role.map(|role| role.has_leader),
            is_leader: role.map(|role| role.is_leader),
            is_learner: role.map(|role| role.is_learner),
            leader_id: facts.leader_id.map(id),
            term: facts.term,
            committed_index: facts.committed,
            applied_index: facts.applied,
            db_size_bytes: facts.db_size,
            db_in_use_bytes: facts.db_in_use,
            db_quota_bytes: facts.db_quota,
            alarms: alarms.collect(),
        },
        cluster: report.cluster.as_ref().map(|(cluster, age)| Table::new(cluster, Some(*age))),
        transitions: transitions.collect(),
    }
}
