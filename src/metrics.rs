//! The Prometheus series. Every label comes from a fixed set, never from etcd or a request.

use std::time::{Duration, SystemTime};

use prometheus::core::Collector;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, Result, TextEncoder};
use tokio::runtime::Handle;

use crate::health::{AlarmKind, Probe, State};
use crate::monitor::Report;
use crate::observe::{Certificate, ErrorKind, Source};

const BUCKETS: [f64; 7] = [0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0];

/// What is counted as it happens. The rest is read off the report at each scrape.
pub struct Metrics {
    transitions: IntCounterVec,
    durations: HistogramVec,
    errors: IntCounterVec,
}

fn opts(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("etcd_vitals")
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let durations = HistogramOpts::from(opts("sample_duration_seconds", "How long calls to etcd took."));
        let this = Self {
            transitions: IntCounterVec::new(
                opts("transitions_total", "Times that the state was entered."),
                &["state"],
            )?,
            durations: HistogramVec::new(durations.buckets(BUCKETS.into()), &["source"])?,
            errors: IntCounterVec::new(
                opts("sample_errors_total", "Calls to etcd that failed."),
                &["source", "kind"],
            )?,
        };
        for state in State::ALL {
            this.transitions.with_label_values(&[state.name()]);
        }
        for source in Source::ALL {
            this.durations.with_label_values(&[source.name()]);
            for kind in ErrorKind::ALL {
                this.errors.with_label_values(&[source.name(), kind.name()]);
            }
        }
        Ok(this)
    }

    pub fn count_transition(&self, to: State) {
        self.transitions.with_label_values(&[to.name()]).inc();
    }

    pub fn count_call(&self, source: Source, duration: Duration, error: Option<ErrorKind>) {
        self.durations.with_label_values(&[source.name()]).observe(duration.as_secs_f64());
        if let Some(kind) = error {
            self.errors.with_label_values(&[source.name(), kind.name()]).inc();
        }
    }

    pub fn render(&self, report: &Report) -> Result<String> {
        let registry = Registry::new();
        let verdict = &report.verdict;
        let restarts =
            IntCounterVec::new(opts("etcd_restarts_total", "Restarts of etcd that the sidecar saw."), &[])?;
        restarts.with_label_values::<&str>(&[]).inc_by(verdict.restarts);
        let counted: [Box<dyn Collector>; 4] = [
            Box::new(self.transitions.clone()),
            Box::new(self.durations.clone()),
            Box::new(self.errors.clone()),
            Box::new(restarts),
        ];
        counted.into_iter().try_for_each(|collector| registry.register(collector))?;

        let gauge = |name, help, labels: &[&str], series: Vec<(Vec<&str>, f64)>| {
            let gauge = GaugeVec::new(opts(name, help), labels)?;
            for (labels, value) in series {
                gauge.with_label_values(&labels).set(value);
            }
            registry.register(Box::new(gauge))
        };
        let states = State::ALL.map(|state| (vec![state.name()], (state == verdict.state).into()));
        gauge("state", "1 for the member's current state.", &["state"], states.into())?;
        let probes = Probe::ALL.map(|probe| (vec![probe.name()], verdict.passes(probe).into()));
        gauge("probe_ok", "1 if the probe passes.", &["probe"], probes.into())?;
        let checks = Probe::ALL.into_iter().flat_map(|probe| {
            probe.checks().iter().map(move |check| {
                (vec![probe.name(), check.name()], verdict.failure(*check).is_none().into())
            })
        });
        gauge("check_ok", "1 if the check passes.", &["probe", "check"], checks.collect())?;
        let alarms = AlarmKind::ALL.map(|kind| (vec![kind.name()], verdict.has_alarm(kind).into()));
        gauge("alarm", "1 if the alarm is active on any member.", &["alarm"], alarms.into())?;
        // NaN, since 0 would read as "expired in 1970" to every alert.
        let expiries = Certificate::ALL.iter().map(|certificate| {
            let since_epoch = report
                .expiries
                .get(certificate)
                .and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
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
        let facts = &verdict.facts;
        for (name, help, value) in [
            ("second_hand", "1 if gRPC refuses the sidecar.", Some(verdict.second_hand.into())),
            (
                "split_brain",
                "1 if a peer lastingly belongs to another cluster.",
                Some(verdict.split_brain.into()),
            ),
            (
                "tasks",
                "The sidecar's own live tasks.",
                Handle::try_current().ok().map(|runtime| runtime.metrics().num_alive_tasks() as u64),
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
}
