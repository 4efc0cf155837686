//! `etcd-vitals probe`: asks the sidecar, or else takes one look at etcd itself.

use std::io::Write;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hyper::StatusCode;

use super::{Failure, block_on};
use crate::config::{Connection, Env, ProbeFlags, ProbeSettings};
use crate::health::{self, Probe, State};
use crate::monitor::Monitor;
use crate::observe::{self, Observer};
use crate::text::one_line;

type Answer = (bool, String);

pub fn run(probe: Probe, flags: ProbeFlags, env: &Env) -> Result<ExitCode, Failure> {
    let result = ProbeSettings::resolve(&flags, env).map_err(Failure::from).and_then(|settings| {
        let (sender, receiver) = mpsc::channel();
        let (env, deadline) = (env.clone(), settings.deadline);
        // On a thread, so that even a hanging file read or a panic ends within the deadline.
        std::thread::Builder::new().spawn(move || {
            sender.send(
                block_on(decide(probe, &settings, &flags, &env)).unwrap_or_else(|error| Err(error.into())),
            )
        })?;
        receiver.recv_timeout(deadline).map_err(|_| "the probe itself did not finish within --deadline")?
    });
    let (passed, reason) = match result {
        Ok(answer) => answer,
        Err(error) if probe.restarts() => (
            true,
            format!("passing, since this is no fault of etcd's: {}", error.to_string().replace('\n', "; ")),
        ),
        Err(error) => return Err(error),
    };
    let _ =
        writeln!(std::io::stdout(), "{} {}: {reason}", probe.name(), if passed { "ok" } else { "failed" });
    Ok(ExitCode::from(u8::from(!passed)))
}

async fn decide(
    probe: Probe,
    settings: &ProbeSettings,
    flags: &ProbeFlags,
    env: &Env,
) -> Result<Answer, Failure> {
    // The sidecar answers from memory, so most of the time is kept for etcd.
    let (for_sidecar, for_etcd) = (settings.deadline / 4, settings.deadline * 3 / 5);
    let path = format!("/{}", probe.name());
    let why = match observe::ask(&settings.url, &path, crate::http::VERDICT_HEADER, for_sidecar).await {
        Ok((status @ (StatusCode::OK | StatusCode::SERVICE_UNAVAILABLE), Some(verdict))) => {
            return Ok((status == StatusCode::OK, verdict));
        }
        Ok(_) => "something else answers there".into(),
        Err(why) => why,
    };
    // Read only now: a mistake here must not hide the sidecar's verdict.
    let connection = Connection::resolve_alone(&flags.connection, env)?;
    let (passed, reason) = if probe.restarts() {
        health::is_alive(&observe::knock_all(&connection, for_etcd).await?)
    } else {
        readiness(connection, for_etcd).await?
    };
    Ok((passed, format!("{reason} (one look at etcd; no sidecar at {}: {})", settings.url, one_line(&why))))
}

/// Runs the sidecar's own sources until they first agree on a state.
async fn readiness(connection: Connection, limit: Duration) -> Result<Answer, Failure> {
    let policy = connection.policy(limit / 4, limit * 2 / 3, Duration::MAX, Duration::MAX);
    let (observer, events) = Observer::new(connection, policy.clone())?;
    let monitor = Arc::new(Monitor::new(policy)?);
    let _sources = observer.start();
    let _ = tokio::time::timeout(limit, monitor.run_until(events, |state| state != State::Unknown)).await;
    let verdict = monitor.verdict();
    Ok((verdict.passes(Probe::Readyz), verdict.summary()))
}
