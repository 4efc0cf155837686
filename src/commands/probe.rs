//! `etcd-vitals probe`: asks the sidecar, or else takes one look at etcd itself.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use hyper::StatusCode;

use super::{Failure, block_on, say, with_deadline};
use crate::config::{self, Connection, Env, ProbeFlags, ProbeSettings};
use crate::health::{self, Probe, State};
use crate::http::{ENDPOINT_HEADER, VERDICT_HEADER};
use crate::monitor::Monitor;
use crate::observe::{self, Observer};

const WAIT_PACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Question {
    Livez,
    Readyz,
    Startupz,
    SafeToStop,
}

impl Question {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Whether a failure gets etcd restarted.
    fn restarts(self) -> bool {
        matches!(self, Self::Livez | Self::Startupz)
    }
}

type Answer = (bool, String);

pub fn run(question: Question, flags: &ProbeFlags, env: &Env) -> Result<ExitCode, Failure> {
    let (passed, reason) = match ask_until_good(question, flags, env) {
        Ok(answer) => answer,
        Err(error) if question.restarts() => (
            true,
            format!("passing, since this is no fault of etcd's: {}", error.to_string().replace('\n', "; ")),
        ),
        Err(error) => return Err(error),
    };
    say(format!("{} {}: {reason}", question.name(), if passed { "ok" } else { "failed" }));
    Ok(ExitCode::from(u8::from(!passed)))
}

fn ask_until_good(question: Question, flags: &ProbeFlags, env: &Env) -> Result<Answer, Failure> {
    let default_deadline = if question == Question::SafeToStop { "30s" } else { "5s" };
    let settings = ProbeSettings::resolve(flags, default_deadline, env)?;
    let ProbeSettings { deadline, wait, .. } = settings;
    let began = Instant::now();
    loop {
        let (settings, flags, env) = (settings.clone(), flags.clone(), env.clone());
        let answer = with_deadline(deadline, move || block_on(decide(question, settings, &flags, &env))?)?;
        if answer.0 || wait.is_none_or(|wait| began.elapsed() + WAIT_PACE > wait) {
            return Ok(answer);
        }
        std::thread::sleep(WAIT_PACE);
    }
}

async fn decide(
    question: Question,
    ProbeSettings { url, url_is_given, deadline, .. }: ProbeSettings,
    flags: &ProbeFlags,
    env: &Env,
) -> Result<Answer, Failure> {
    // The sidecar answers the probes from memory, but first asks the peers whether it is safe to stop.
    let for_sidecar = if question == Question::SafeToStop { deadline * 2 / 3 } else { deadline / 4 };
    let for_etcd = (deadline - for_sidecar) * 4 / 5;
    let is_another = async |watched: &str| {
        let (flags, env, watched) = (flags.clone(), env.clone(), watched.to_owned());
        let check = tokio::task::spawn_blocking(move || config::names_another_member(&flags, &env, &watched));
        // A stuck disk must not hide the verdict that is about it.
        matches!(tokio::time::timeout(deadline / 20, check).await, Ok(Ok(Some(true))))
    };
    let (path, headers) = (format!("/{}", question.name()), [VERDICT_HEADER, ENDPOINT_HEADER]);
    let why = match observe::ask(&url, &path, headers, for_sidecar).await {
        Ok((status @ (StatusCode::OK | StatusCode::SERVICE_UNAVAILABLE), [Some(verdict), endpoint])) => {
            let (passed, endpoint) = (status == StatusCode::OK, endpoint.unwrap_or_default());
            if url_is_given || !is_another(&endpoint).await {
                return Ok((passed, verdict));
            }
            format!("the one there watches {endpoint}; give --url if that is this member")
        }
        Ok(_) => "something else answers there".into(),
        Err(why) => why,
    };
    // Read only now: a mistake here must not hide the sidecar's verdict.
    let connection = Connection::resolve_alone(&flags.connection, env)?;
    let (passed, reason) = match question {
        Question::Livez | Question::Startupz => {
            health::is_alive(&observe::knock_all(&connection, for_etcd).await?)
        }
        Question::Readyz => readiness(connection, for_etcd).await?,
        Question::SafeToStop => {
            observe::survey_once(&connection, true, &[], for_etcd / 2).await?.survey.safe_to_stop()
        }
    };
    Ok((passed, format!("{reason} (one look at etcd; no sidecar at {url}: {why})")))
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
