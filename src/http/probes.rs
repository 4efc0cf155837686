//! Writes the probes' answers the way that etcd and kube-apiserver do.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::Serialize;

use super::query::Query;
use crate::engine::Verdict;
use crate::health::{Check, Outcome, Probe};

/// Carries the state and its reason, and tells `etcd-vitals probe` that a sidecar has answered.
pub const VERDICT_HEADER: &str = "etcd-vitals-verdict";
pub const REASON_CODE_HEADER: &str = "etcd-vitals-reason-code";
/// Present when a restart depends on a process that the sidecar cannot see. It names the suspect file.
pub const UNSEEN_HEADER: &str = "etcd-vitals-depends-on-process";
/// Says which member the verdict is about.
pub const ENDPOINT_HEADER: &str = "etcd-vitals-endpoint";

pub fn all(probe: Probe, verdict: &Verdict, query: &Query) -> Response {
    answer(probe, probe.checks(), verdict, query)
}

pub fn one(probe: Probe, name: &str, verdict: &Verdict, query: &Query) -> Response {
    match probe.checks().iter().find(|check| check.name().eq_ignore_ascii_case(name)) {
        Some(check) => answer(probe, &[*check], verdict, query),
        None => {
            let known: Vec<_> = probe.checks().iter().map(|check| check.name()).collect();
            (StatusCode::NOT_FOUND, format!("no such check; /{} has {}\n", probe.name(), known.join(", ")))
                .into_response()
        }
    }
}

fn answer(probe: Probe, checks: &[Check], verdict: &Verdict, query: &Query) -> Response {
    let outcome = |check: &Check| query.exclusions.outcome(&verdict.health.checks, *check);
    let failed = checks.iter().any(|check| matches!(outcome(check), Outcome::Failed(_)));
    let mut body = String::new();
    for check in checks.iter().filter(|_| failed || query.verbose) {
        body += &match outcome(check) {
            Outcome::Passed => format!("[+]{} ok\n", check.name()),
            Outcome::Excluded => format!("[+]{} excluded: ok\n", check.name()),
            Outcome::Failed(failure) => format!("[-]{} failed: {failure}\n", check.name()),
        };
    }
    if !query.unknown.is_empty() {
        body += &format!("warn: no such check or alarm to exclude: \"{}\"\n", query.unknown.join("\", \""));
    }
    let reason = &verdict.health.reason;
    let header = [(VERDICT_HEADER, reason.summary()), (REASON_CODE_HEADER, reason.code().into())];
    let header = AppendHeaders(
        header
            .into_iter()
            .chain(verdict.health.depends_on_process.map(|it| (UNSEEN_HEADER, it.name().into()))),
    );
    if failed {
        (StatusCode::SERVICE_UNAVAILABLE, header, format!("{body}{} check failed\n", probe.name()))
            .into_response()
    } else {
        (header, body + "ok\n").into_response()
    }
}

pub fn safe_to_stop((safe, reason): (bool, String)) -> Response {
    let (status, word) =
        if safe { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "not safe to stop") };
    let body = format!("{word}: {reason}\n");
    (status, [(VERDICT_HEADER, crate::text::one_line(&reason))], body).into_response()
}

pub fn health(verdict: &Verdict, query: &Query) -> Response {
    #[derive(Serialize)]
    struct Health<'a> {
        health: String,
        reason: String,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        ignored: &'a [String],
    }
    let failure = query.exclusions.health_failure(&verdict.health.checks, verdict.alarms());
    let status = if failure.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    let body = Health {
        health: failure.is_none().to_string(),
        reason: failure.unwrap_or_default(),
        ignored: &query.unknown,
    };
    (status, Json(body)).into_response()
}
