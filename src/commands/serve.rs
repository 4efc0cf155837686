//! `etcd-vitals serve`: wires the samplers, the decision and the routes together.

use std::process::ExitCode;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Failure, block_on, install, logging};
use crate::config::{self, Env, Serve, ServeFlags};
use crate::http;
use crate::monitor::Monitor;
use crate::observe::Observer;

pub fn run(flags: &ServeFlags, env: &Env) -> Result<ExitCode, Failure> {
    let installed = config::install_folder(flags, env).map(|folder| install::into(&folder));
    let config = Serve::resolve(flags, env)?;
    let _log = logging::start(config.log_format, config.log_level);
    // A copy from an earlier start may be there, and it needs a sidecar to ask.
    if let Some(Err(error)) = installed {
        tracing::error!("--install: {error}");
    }
    block_on(serve(config))??;
    Ok(ExitCode::SUCCESS)
}

async fn serve(config: Serve) -> Result<(), Failure> {
    let (observer, events) = Observer::new(config.connection, config.policy.clone())?;
    let monitor = Arc::new(Monitor::new(config.policy)?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let bind = |flag, address| {
        http::bind(address).map_err(|error| format!("{flag} {address}: cannot listen there: {error}; choose a free port on an address of this machine"))
    };
    let listener = bind("--listen", config.listen)?;
    let metrics_listener =
        config.metrics_listen.map(|address| bind("--metrics-listen", address)).transpose()?;
    for setting in &config.settings {
        tracing::info!(name = setting.name, value = setting.value, from = setting.origin, "setting");
    }
    for warning in &config.ignored {
        tracing::warn!("{warning}");
    }
    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");

    let (mut tasks, bell) = observer.start();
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
    let metrics = async {
        if let Some(listener) = metrics_listener {
            http::serve(listener, http::metrics_only(monitor.clone()), stop.clone()).await;
        }
    };
    tokio::join!(
        http::serve(listener, http::routes(monitor.clone(), bell), stop.clone()),
        metrics,
        supervise
    );
    Ok(())
}
