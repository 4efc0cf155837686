//! The series that are counted as things happen.

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, Result};

use crate::health::{Read, Reply, State};
use crate::model::{Call, Contact, GrpcError, HttpError, Observation, Port, Sample, Time, named};

const BUCKETS: [f64; 7] = [0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0];

named!(Source {
    Status = "status",
    Serializable = "serializable_read",
    Linearizable = "linearizable_read",
    Metrics = "metrics",
    HttpChecks = "http_checks",
    Ports = "ports",
    Login = "login",
});
named!(ErrorKind { Timeout = "timeout", Connect = "connect", Denied = "denied", Protocol = "protocol" });

pub struct Counters {
    transitions: IntCounterVec,
    durations: HistogramVec,
    errors: IntCounterVec,
}

pub fn opts(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("etcd_vitals")
}

impl Counters {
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

    pub fn count_sample(&self, sample: &Sample, now: Time) {
        let Some((source, error)) = labels(&sample.observation) else { return };
        self.durations.with_label_values(&[source.name()]).observe((now - sample.began).as_secs_f64());
        if let Some(kind) = error {
            self.errors.with_label_values(&[source.name(), kind.name()]).inc();
        }
    }

    pub(super) fn register(&self, registry: &Registry) -> Result<()> {
        registry.register(Box::new(self.transitions.clone()))?;
        registry.register(Box::new(self.durations.clone()))?;
        registry.register(Box::new(self.errors.clone()))
    }
}

fn labels(observation: &Observation) -> Option<(Source, Option<ErrorKind>)> {
    let grpc = |call, error: Option<&GrpcError>| match Reply::of(call, error) {
        Reply::Read(Read::Hang) => Some(ErrorKind::Timeout),
        Reply::Read(_) => None,
        Reply::NoConnection => Some(ErrorKind::Connect),
        Reply::Denied(_) => Some(ErrorKind::Denied),
        Reply::Garbled(_) => Some(ErrorKind::Protocol),
    };
    let http = |error: &HttpError| match error {
        HttpError::NoConnection(_) => ErrorKind::Connect,
        HttpError::Silent => ErrorKind::Timeout,
        HttpError::Failed(_) => ErrorKind::Protocol,
    };
    Some(match observation {
        Observation::Status(reply) => (Source::Status, grpc(Call::Status, reply.as_ref().err())),
        Observation::Serializable(reply) => {
            (Source::Serializable, grpc(Call::Serializable, reply.as_ref().err()))
        }
        Observation::Linearizable(reply) => {
            (Source::Linearizable, grpc(Call::Linearizable, reply.as_ref().err()))
        }
        Observation::Login(reply) => {
            let kind = grpc(Call::Status, reply.as_ref().err());
            (
                Source::Login,
                kind.map(|kind| if kind == ErrorKind::Protocol { ErrorKind::Denied } else { kind }),
            )
        }
        Observation::HttpSerializable(reply) | Observation::HttpLinearizable(reply) => {
            (Source::HttpChecks, reply.as_ref().err().map(http))
        }
        Observation::HttpAlarms(reply) => (Source::HttpChecks, reply.as_ref().err().map(http)),
        Observation::Scrape(reply) => (Source::Metrics, reply.as_ref().err().map(http)),
        Observation::Port(Port::Metrics | Port::Peer, contact) => {
            let kind = match contact {
                Contact::Answered => None,
                Contact::Rejected(_) => Some(ErrorKind::Denied),
                _ if contact.is_bound() => Some(ErrorKind::Timeout),
                _ => Some(ErrorKind::Connect),
            };
            (Source::Ports, kind)
        }
        _ => return None,
    })
}
