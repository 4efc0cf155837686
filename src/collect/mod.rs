//! All I/O with etcd. It runs the tasks that the engine asks for, and reports what happened. It judges nothing.

mod canary;
mod cluster;
mod compare;
mod connection;
mod context;
mod grpc;
mod login;
mod member;
mod network;
pub mod process;
mod timing;
mod tls_files;

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::clock::now;
use crate::config::{Connection, FileError};
use crate::etcd::http_checks::Checks;
use crate::etcd::metrics;
use crate::model::{Call, Contact, Observation, Policy, Sample, Task};
use crate::net::Dialer;
pub use cluster::Once;
pub use compare::FULL_HASH_TIMEOUT;
use context::Context;
pub use member::check_ports;

/// Enough for every source to report at once; a full queue only makes them wait.
const QUEUE: usize = 32;

/// Its tasks run until it is dropped.
pub struct Collectors {
    context: Arc<Context>,
    tasks: JoinSet<()>,
    samples: mpsc::Receiver<Sample>,
}

impl Collectors {
    /// Reads the TLS files, so that a bad one is an error at start.
    pub fn start(settings: Connection, policy: Policy, canary: Option<String>) -> Result<Self, FileError> {
        let (sender, samples) = mpsc::channel(QUEUE);
        let context = Arc::new(Context {
            dialer: Dialer::new(&settings)?,
            settings,
            policy,
            samples: sender,
            link: Default::default(),
            redial: Default::default(),
            token: Default::default(),
            late_read: Default::default(),
            canary,
            canary_lease: Default::default(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(connection::hold(context.clone()));
        if let Some(login) = &context.settings.login {
            tasks.spawn(login::keep(context.clone(), login.clone()));
        }
        if let Some(tls) = &context.dialer.tls {
            tasks.spawn(tls_files::follow(context.clone(), tls.clone()));
        }
        Ok(Self { context, tasks, samples })
    }

    /// Each task has its own deadline, so one that hangs delays no other.
    pub fn spawn(&mut self, task: Task) {
        self.tasks.spawn(run(self.context.clone(), task));
    }

    pub fn redial(&self) {
        self.context.redial.notify_waiters();
    }

    pub async fn next_sample(&mut self) -> Sample {
        loop {
            tokio::select! {
                Some(sample) = self.samples.recv() => return sample,
                Some(ended) = self.tasks.join_next() => {
                    // Exiting would fail an HTTP liveness probe, so carry on and let the evidence decay.
                    if let Err(error) = ended {
                        tracing::error!(%error, "a collector has died; restart the sidecar");
                    }
                }
            }
        }
    }
}

async fn run(context: Arc<Context>, task: Task) {
    let (dialer, timeout, mut began) = (&context.dialer, context.policy.timeout, now());
    let checks = Checks { dialer, url: context.settings.metrics_or_endpoint(), timeout };
    let observation = match task {
        Task::Grpc { call, timeout } => grpc::sample(&context, call, timeout, &mut began).await,
        Task::HttpFallback(Call::Serializable) => Observation::HttpSerializable(checks.serializable().await),
        Task::HttpFallback(Call::Linearizable) => Observation::HttpLinearizable(checks.linearizable().await),
        Task::HttpFallback(Call::Status) => Observation::HttpAlarms(checks.alarms().await),
        Task::Scrape => Observation::Scrape(metrics::scrape(dialer, checks.url, timeout).await),
        Task::CheckPort(port) => {
            let contact = match context.settings.listeners().find(|(known, _)| *known == port) {
                Some((_, url)) => Checks { url, ..checks }.port(port).await,
                None => Contact::Unreachable("its address is not known".into()),
            };
            Observation::Port(port, contact)
        }
        Task::Connect => Observation::NewConnection(Box::pin(connection::try_anew(&context)).await),
        Task::FindProcess(clues) => Observation::Process(process::find(&context.settings, clues).await),
        Task::ReadThreads(id) => Observation::Threads(process::threads(id).await),
        Task::ReadDevices(id) => {
            Observation::Devices(process::written(id, context.settings.identity.folders()).await)
        }
        Task::FindDefragFile(id) => Observation::DefragFile(
            process::has_defrag_file(id, context.settings.identity.data_dir.clone()).await,
        ),
        Task::ReadSockets(snapshot, id) => {
            let members: Vec<_> = snapshot.members.iter().map(|(member, _)| member.clone()).collect();
            Observation::Sockets(network::peer_sockets(&members, id, timeout / 4).await)
        }
        Task::ReadSpace(id) => {
            Observation::Space(process::space(id, context.settings.identity.data_dir.clone()).await)
        }
        Task::Canary => {
            Box::pin(canary::round(&context, context.canary.as_deref().unwrap_or_default())).await
        }
        Task::Time(snapshot) => {
            Observation::Timings(Box::pin(Once::for_sidecar(&context, false).time(&snapshot)).await)
        }
        Task::Compare(snapshot, hashing) => Observation::Comparison(
            Box::pin(Once::for_sidecar(&context, false).compare(&snapshot, hashing)).await,
        ),
        // Boxed, or every task would be as large as this one.
        Task::Cluster { thorough, last } => Observation::Cluster(
            Box::pin(Once::for_sidecar(&context, thorough).snapshot_after(&last, Vec::new())).await.into(),
        ),
    };
    context.report(began, observation).await;
}
