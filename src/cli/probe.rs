//! `etcd-vitals probe`: asks the sidecar, or else samples etcd itself.

use std::pin::pin;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use futures_util::future::maybe_done;
use hyper::StatusCode;
use serde::Serialize;

use super::examine::{Depth, Examination};
use super::io::{Failure, block_on, exit, say, say_json, with_deadline};
use crate::app::App;
use crate::collect::process;
use crate::collect::{self, Collectors, Once};
use crate::config::{self, Connection, Env, Output, ProbeFlags, ProbeSettings, Url};
use crate::findings;
use crate::health::{self, Probe, Reason, State, Suspect, ThreadHistory, Witnesses, Work};
use crate::http::{ENDPOINT_HEADER, REASON_CODE_HEADER, UNSEEN_HEADER, VERDICT_HEADER};
use crate::model::{Clues, Contact, DataDir, Folders, MemberSample, Port, Process};
use crate::net::http::Request;
use crate::net::{Dialer, within};
use crate::process::Wanted;

const WAIT_PACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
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

#[derive(Serialize)]
struct Answer {
    ok: bool,
    reason: String,
    /// A sidecar of the first release gives none, and neither does `safe-to-stop`.
    reason_code: Option<String>,
    /// `sidecar`, `etcd`, or `none` if the probe passes because of an error of its own.
    source: &'static str,
}

impl Answer {
    fn from_etcd(ok: bool, reason: String, code: Option<&Reason>) -> Self {
        Self { ok, reason, reason_code: code.map(|reason| reason.code().into()), source: "etcd" }
    }
}

pub fn run(question: Question, flags: &ProbeFlags, env: &Env) -> Result<ExitCode, Failure> {
    #[derive(Serialize)]
    struct Json {
        probe: Question,
        #[serde(flatten)]
        answer: Answer,
    }
    let answer = match ask_until_good(question, flags, env) {
        Ok(answer) => answer,
        Err(error) if question.restarts() => {
            let reason = format!(
                "passing, since this is no fault of etcd's: {}",
                error.to_string().replace('\n', "; ")
            );
            Answer { ok: true, reason, reason_code: None, source: "none" }
        }
        Err(error) => return Err(error),
    };
    let ok = answer.ok;
    match config::probe_output(flags) {
        Output::Json => say_json(&Json { probe: question, answer }),
        Output::Text => {
            say(format!("{} {}: {}", question.name(), if ok { "ok" } else { "failed" }, answer.reason))
        }
    }
    exit(ok)
}

fn ask_until_good(question: Question, flags: &ProbeFlags, env: &Env) -> Result<Answer, Failure> {
    let default_deadline = if question == Question::SafeToStop { "30s" } else { "5s" };
    let settings = ProbeSettings::resolve(flags, default_deadline, env)?;
    let ProbeSettings { deadline, wait, .. } = settings;
    let began = Instant::now();
    loop {
        let (settings, flags, env) = (settings.clone(), flags.clone(), env.clone());
        let answer = with_deadline(deadline, move || block_on(decide(question, settings, &flags, &env))?)?;
        if answer.ok || wait.is_none_or(|wait| began.elapsed() + WAIT_PACE > wait) {
            return Ok(answer);
        }
        std::thread::sleep(WAIT_PACE);
    }
}

async fn decide(
    question: Question,
    settings: ProbeSettings,
    flags: &ProbeFlags,
    env: &Env,
) -> Result<Answer, Failure> {
    let deadline = settings.deadline;
    // The sidecar answers the probes from memory, but first asks the peers whether it is safe to stop.
    let for_sidecar = if question == Question::SafeToStop { deadline * 2 / 3 } else { deadline / 4 };
    let why = match ask_sidecar(question, &settings, for_sidecar, flags, env).await {
        Ok(answer) => return Ok(answer),
        Err(why) => why,
    };
    // Read only now: a mistake here must not hide the sidecar's verdict.
    let connection = Connection::resolve_alone(&flags.connection, env)?;
    let limit = (deadline - for_sidecar) * 4 / 5;
    let answer = match question {
        Question::Livez => by_ports(Probe::Livez, &connection, limit).await?,
        Question::Startupz => by_ports(Probe::Startupz, &connection, limit).await?,
        Question::Readyz => readiness(connection, limit).await?,
        Question::SafeToStop => {
            let (once, timeout) = (Once::new(&connection, true, limit / 4)?, limit / 4);
            let examination =
                Examination::with(&once, &once.snapshot(&[]).await, timeout, Depth::Members).await;
            let (safe, reason) =
                examination.judge(&connection, env, DataDir::NotRead, findings::safe_to_stop);
            Answer::from_etcd(safe, reason, None)
        }
    };
    let reason = format!("{} (one sample of etcd; no sidecar at {}: {why})", answer.reason, settings.url);
    Ok(Answer { reason, ..answer })
}

/// Fails with why there is no sidecar for this member.
async fn ask_sidecar(
    question: Question,
    settings: &ProbeSettings,
    limit: Duration,
    flags: &ProbeFlags,
    env: &Env,
) -> Result<Answer, String> {
    let (dialer, path) = (Dialer { tls: None }, format!("/{}", question.name()));
    let mut request = Request::new(&dialer, &settings.url, &path);
    let (status, _) = request.text(limit).await.map_err(|error| error.to_string())?;
    let verdict = request
        .header(VERDICT_HEADER)
        .filter(|_| matches!(status, StatusCode::OK | StatusCode::SERVICE_UNAVAILABLE));
    let reason = verdict.ok_or("something else answers there")?;
    if !settings.url_is_given {
        let watched = request.header(ENDPOINT_HEADER).unwrap_or_default();
        let (flags, env, endpoint) = (flags.clone(), env.clone(), watched.clone());
        let check =
            tokio::task::spawn_blocking(move || config::names_another_member(&flags, &env, &endpoint));
        // A stuck disk must not hide the verdict that is about it.
        if let Ok(Ok(Some(true))) = tokio::time::timeout(settings.deadline / 20, check).await {
            return Err(format!("the one there watches {watched}; give --url if that is this member"));
        }
    }
    let reason_code = request.header(REASON_CODE_HEADER);
    let answer = Answer { ok: status == StatusCode::OK, reason, reason_code, source: "sidecar" };
    let watched = request.header(ENDPOINT_HEADER).and_then(|url| Url::parse(&url, false).ok());
    let suspect = request.header(UNSEEN_HEADER).filter(|_| question.restarts());
    let suspect = Suspect::ALL.into_iter().find(|it| Some(it.name()) == suspect.as_deref());
    Ok(match watched.zip(suspect) {
        Some((watched, suspect)) => {
            by_process(&watched, suspect, settings.deadline / 2).await.unwrap_or(answer)
        }
        None => answer,
    })
}

/// An exec probe runs in etcd's container, so it sees the process even if the sidecar does not.
async fn by_process(endpoint: &Url, suspect: Suspect, duration: Duration) -> Option<Answer> {
    let found = process::find_at(endpoint, Wanted::default()).await;
    let Process::Found(id) = found else { return None };
    let (mut history, written) = (ThreadHistory::default(), || process::written(id, Folders::default()));
    let (before, readings, after) =
        (written().await, process::watch(&found, duration).await, written().await);
    let now = readings.last()?.at;
    readings.iter().for_each(|reading| history.record(&reading.value, reading.at, duration));
    before.into_iter().chain(after).for_each(|written| history.record_devices(written, now, duration));
    let is_idle = history.work(now, duration, 0.0, suspect)? == Work::None;
    // On a stuck disk this may never return.
    let defrags = || within(duration / 10, process::has_defrag_file(Some(id), None));
    let (ok, code, reason) = match is_idle && defrags().await != Some(true) {
        true => (
            false,
            "stall_timeout",
            "wedged: the sidecar has seen no progress for its --stall-timeout, and etcd's process is idle",
        ),
        false => {
            (true, "process_at_work", "busy: the sidecar has seen no progress, but etcd's process is at work")
        }
    };
    Some(Answer { ok, reason: reason.into(), reason_code: Some(code.into()), source: "etcd" })
}

async fn by_ports(probe: Probe, connection: &Connection, limit: Duration) -> Result<Answer, Failure> {
    // A peer port with TLS shows life during a load too, and that is enough only for `livez`.
    let is_enough = |(port, contact): (&Port, &Contact)| {
        *contact == Contact::Answered
            || contact.shows_life() && (probe == Probe::Livez || *port == Port::Client)
    };
    let has_enough = |sample: &MemberSample| sample.ports.iter().any(is_enough);
    let witnesses = async {
        let began = Instant::now();
        let Some(process) = within(limit, process::find(connection, Clues::default())).await else {
            return Witnesses::default();
        };
        let threads = process::watch(&process, limit.saturating_sub(began.elapsed())).await;
        Witnesses { threads, process: Some(process), ..Witnesses::default() }
    };
    let mut witnesses = pin!(maybe_done(witnesses));
    let mut ports = pin!(collect::check_ports(connection, limit, has_enough));
    let sample = tokio::select! {
        sample = &mut ports => sample?,
        () = &mut witnesses => ports.await?,
    };
    if !has_enough(&sample) {
        witnesses.as_mut().await;
    }
    let health = health::assess_with(&sample, witnesses.take_output().unwrap_or_default());
    // One sample has no stall clock, so here the kubelet's failure threshold is the clock.
    let ok = has_enough(&sample) || health.checks.pass(probe) && health.reason.state() != State::Stalled;
    let ports = connection.listeners().filter_map(|(port, url)| {
        Some(match sample.ports.get(&port)? {
            Contact::Refused => format!("{url} refuses"),
            Contact::TimedOut => format!("{url} takes no connection"),
            Contact::Bound | Contact::Silent => format!("{url} is silent"),
            contact if contact.shows_life() => format!("{url} answers"),
            contact => format!("{url} cannot be tried: {contact}"),
        })
    });
    let ports = ports.collect::<Vec<_>>().join(", ");
    Ok(match has_enough(&sample) {
        true => Answer::from_etcd(ok, ports, None),
        false => {
            Answer::from_etcd(ok, format!("{}: {ports}", health.reason.state().name()), Some(&health.reason))
        }
    })
}

/// Runs the sidecar's own loop until it first has a state.
async fn readiness(connection: Connection, limit: Duration) -> Result<Answer, Failure> {
    let policy = connection.policy(limit / 4, limit * 2 / 3, Duration::MAX, Duration::MAX);
    let app = App::new(policy.clone(), &connection)?;
    let collectors = Collectors::start(connection, policy, None)?;
    let _ = tokio::time::timeout(limit, app.run_until(collectors, |state| state != State::Unknown)).await;
    let verdict = app.verdict();
    let reason = &verdict.health.reason;
    Ok(Answer::from_etcd(verdict.passes(Probe::Readyz), reason.summary(), Some(reason)))
}
