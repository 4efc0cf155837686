//! `etcd-vitals serve`: wires the collectors, the engine and the routes together.

use std::process::ExitCode;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::io::{Failure, block_on};
use super::{install, logging};
use crate::app::App;
use crate::collect::Collectors;
use crate::config::{self, Env, Serve, ServeFlags};
use crate::http;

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
    let app = Arc::new(App::new(config.policy.clone(), &config.connection)?);
    let collectors = Collectors::start(config.connection, config.policy, config.canary)?;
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

    // A task of its own: if it panics, the routes go on and the evidence decays.
    let sampling = app.clone();
    tokio::spawn(async move { sampling.run_until(collectors, |_| false).await });
    let stop = CancellationToken::new();
    let supervise = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        stop.cancel();
    };
    let metrics = async {
        if let Some(listener) = metrics_listener {
            http::serve(listener, http::metrics_only(app.clone()), stop.clone()).await;
        }
    };
    tokio::join!(http::serve(listener, http::routes(app.clone()), stop.clone()), metrics, supervise);
    Ok(())
}
