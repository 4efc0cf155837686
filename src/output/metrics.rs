//! The Prometheus series. Every label comes from a fixed set, never from etcd or a request.

use std::time::SystemTime;

use prometheus::{GaugeVec, IntCounter, Registry, Result, TextEncoder};
use tokio::runtime::Handle;

use super::counters::{Counters, opts};
use crate::findings::Problem;
use crate::health::{Probe, State};
use crate::model::{AlarmKind, Certificate, Process};
use crate::report::Report;

pub fn render(counters: &Counters, report: &Report) -> Result<String> {
    let registry = Registry::new();
    let verdict = &report.verdict;
    for (name, help, count) in [
        ("etcd_restarts_total", "Restarts of etcd that the sidecar saw.", verdict.restarts),
        (
            "leader_changes_total",
            "Elections that the sidecar saw, through etcd's restarts.",
            verdict.leader_changes,
        ),
    ] {
        let counter = IntCounter::with_opts(opts(name, help))?;
        counter.inc_by(count);
        registry.register(Box::new(counter))?;
    }
    counters.register(&registry)?;

    let gauge = |name, help, labels: &[&str], series: Vec<(Vec<&str>, f64)>| {
        let gauge = GaugeVec::new(opts(name, help), labels)?;
        for (labels, value) in series {
            gauge.with_label_values(&labels).set(value);
        }
        registry.register(Box::new(gauge))
    };
    let states = State::ALL.map(|state| (vec![state.name()], (state == verdict.state()).into()));
    gauge("state", "1 for the member's current state.", &["state"], states.into())?;
    let role = verdict.health.role.map(|role| {
        if role.is_learner {
            "learner"
        } else if role.is_leader {
            "leader"
        } else {
            "follower"
        }
    });
    let roles = ["leader", "follower", "learner"].map(|name| (vec![name], (role == Some(name)).into()));
    gauge("role", "1 for the member's role; all 0 if it does not say.", &["role"], roles.into())?;
    let probes = Probe::ALL.map(|probe| (vec![probe.name()], verdict.passes(probe).into()));
    gauge("probe_ok", "1 if the probe passes.", &["probe"], probes.into())?;
    let checks = Probe::ALL.into_iter().flat_map(|probe| {
        probe.checks().iter().map(move |check| {
            (vec![probe.name(), check.name()], verdict.health.checks.failure(*check).is_none().into())
        })
    });
    gauge("check_ok", "1 if the check passes.", &["probe", "check"], checks.collect())?;
    let alarms = AlarmKind::ALL
        .map(|kind| (vec![kind.name()], verdict.alarms().iter().any(|alarm| alarm.kind == kind).into()));
    gauge("alarm", "1 if the alarm is active on any member.", &["alarm"], alarms.into())?;
    let findings = Problem::ALL.map(|problem| (vec![problem.name()], report.has(problem).into()));
    gauge(
        "finding",
        "1 if this member or the whole cluster has the problem.",
        &["problem"],
        findings.into(),
    )?;
    // NaN, since 0 would read as "expired in 1970" to every alert.
    let expiries = Certificate::ALL.iter().map(|certificate| {
        let since_epoch =
            verdict.expiries.get(certificate).and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        (vec![certificate.name()], since_epoch.map_or(f64::NAN, |time| time.as_secs_f64()))
    });
    let help = "When the certificate expires; NaN if there is none.";
    gauge("certificate_expiry_timestamp_seconds", help, &["certificate"], expiries.collect())?;
    gauge(
        "build_info",
        "The sidecar's version.",
        &["version"],
        vec![(vec![env!("CARGO_PKG_VERSION")], 1.0)],
    )?;
    let facts = &verdict.health.facts;
    for (name, help, value) in [
        ("second_hand", "1 if gRPC refuses the sidecar.", Some(verdict.uses_http_fallback.into())),
        (
            "split_brain",
            "1 if a peer lastingly belongs to another cluster.",
            Some(verdict.split.is_some().into()),
        ),
        (
            "tasks",
            "The sidecar's own live tasks.",
            Handle::try_current().ok().map(|runtime| runtime.metrics().num_alive_tasks() as u64),
        ),
        (
            "process_visible",
            "1 if the sidecar sees etcd's process.",
            Some(matches!(verdict.health.process, Some(Process::Found(_))).into()),
        ),
        ("db_size_bytes", "The size of the database file; 0 if not known.", facts.db_size),
        ("db_in_use_bytes", "The part of it in use; 0 if not known.", facts.db_in_use),
        ("db_quota_bytes", "The backend quota; 0 if not known.", facts.db_quota),
        ("apply_lag_entries", "Entries committed and not yet applied.", facts.apply_lag()),
    ] {
        gauge(name, help, &[], vec![(vec![], value.unwrap_or(0) as f64)])?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
