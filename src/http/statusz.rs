//! The JSON of `/statusz`.

use std::time::SystemTime;

use serde_json::{Map, Value, json};

use crate::health::Probe;
use crate::monitor::Report;

pub fn render(report: &Report) -> Value {
    let (verdict, facts) = (&report.verdict, &report.verdict.facts);
    let time = |at: SystemTime| humantime::format_rfc3339_millis(at).to_string();
    // As etcdctl prints them; as numbers they would not survive JavaScript.
    let id = |id: Option<u64>| id.map(|id| format!("{id:x}"));
    let checks = Probe::ALL.into_iter().flat_map(|probe| {
        probe.checks().iter().map(move |check| {
            let reason = verdict.failure(*check).map(|failure| &failure.reason);
            json!({ "probe": probe.name(), "name": check.name(), "ok": reason.is_none(), "reason": reason })
        })
    });
    let alarms = verdict
        .alarms
        .iter()
        .map(|alarm| json!({ "alarm": alarm.kind.name(), "member_id": id(alarm.member_id) }));
    let transitions = report.transitions.iter().map(|change| {
        json!({ "at": time(change.at), "from": change.from.map(|state| state.name()), "state": change.to.name(), "reason": change.reason })
    });
    json!({
        "state": verdict.state.name(),
        "reason": verdict.reason,
        "since": report.transitions.last().map(|change| time(change.at)),
        "probes": Map::from_iter(Probe::ALL.map(|probe| (probe.name().into(), verdict.passes(probe).into()))),
        "checks": Value::from_iter(checks),
        "warnings": report.warnings,
        "second_hand": verdict.second_hand,
        "member": {
            "id": id(facts.member_id),
            "cluster_id": id(facts.cluster_id),
            "version": facts.version,
            "has_leader": verdict.role.map(|role| role.has_leader),
            "is_leader": verdict.role.map(|role| role.is_leader),
            "is_learner": verdict.role.map(|role| role.is_learner),
            "leader_id": id(facts.leader_id),
            "term": facts.term,
            "committed_index": facts.committed,
            "applied_index": facts.applied,
            "db_size_bytes": facts.db_size,
            "db_in_use_bytes": facts.db_in_use,
            "db_quota_bytes": facts.db_quota,
            "alarms": Value::from_iter(alarms),
        },
        "cluster": verdict.cluster.as_deref().map(crate::overview::json),
        "transitions": Value::from_iter(transitions),
    })
}
