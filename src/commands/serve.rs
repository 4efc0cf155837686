//! `etcd-vitals serve`: wires the samplers, the decision and the routes together.

use std::process::ExitCode;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Failure, block_on, logging};
use crate::config::{Env, Serve, ServeFlags};
use crate::http;
use crate::monitor::Monitor;
use crate::observe::Observer;

pub fn run(flags: &ServeFlags, env: &Env) -> Result<ExitCode, Failure> {
    let config = Serve::resolve(flags, env)?;
    let _log = logging::start(config.log_format, config.log_level);
    block_on(serve(config))??;
    Ok(ExitCode::SUCCESS)
}

async fn serve(config: Serve) -> Result<(), Failure> {
    let (observer, events) = Observer::new(config.connection, config.policy.clone())?;
    let monitor = Arc::new(Monitor::new(config.policy)?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = http::bind(config.listen).map_err(|error| {
        format!(
            "--listen {}: cannot listen there: {error}; choose a free port on an address of this machine",
            config.listen
        )
    })?;
    for setting in &config.settings {
        tracing::info!(name = setting.name, value = setting.value, from = setting.origin, "setting");
    }
    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");

    let mut tasks = observer.start();
    tasks.spawn(monitor.clone().run(events));
    let stop = CancellationToken::new();
    let supervise = async {
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                // Exiting would fail an HTTP liveness probe, so carry on and let the evidence decay.
                Some(ended) = tasks.join_next() => tracing::error!(?ended, "a sampler has died; restart the sidecar"),
            }
        }
        tracing::info!("stopping");
        stop.cancel();
    };
    tokio::join!(http::serve(listener, http::routes(monitor), stop.clone()), supervise);
    Ok(())
}
