//! Runs a recording through the engine again.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use super::{FORMAT, Step};
use crate::engine::Engine;
use crate::health::{Reason, State};
use crate::model::{Policy, Sample, Time};
use crate::text::one_line;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a recording; save one with `curl -o FILE http://127.0.0.1:2385/recording`")]
    NoRecording,
    #[error("it is cut short; download it again")]
    CutShort,
    #[error("it is damaged ({0}); download it again")]
    Damaged(String),
    #[error("it has format {0}, and this release reads up to {FORMAT}; replay it with a newer etcd-vitals")]
    Newer(u64),
}

#[derive(Deserialize)]
struct Head {
    format: Option<u64>,
}

#[derive(Deserialize)]
struct Recording {
    started: String,
    engine: Engine,
    steps: Vec<Step<Box<Sample>>>,
}

/// A step at which the replay's reason or the live run's state changed.
#[derive(Debug)]
pub struct Change {
    pub at: SystemTime,
    pub reason: Reason,
    pub live: State,
}

pub fn replay(text: &str) -> Result<Vec<Change>, Error> {
    let damaged = |error: serde_json::Error| {
        if error.is_eof() { Error::CutShort } else { Error::Damaged(one_line(&error.to_string())) }
    };
    if !text.trim_start().starts_with('{') {
        return Err(Error::NoRecording);
    }
    match serde_json::from_str::<Head>(text).map_err(damaged)?.format {
        None => return Err(Error::NoRecording),
        Some(format) if format > FORMAT => return Err(Error::Newer(format)),
        Some(_) => {}
    }
    let Recording { started, mut engine, steps } = serde_json::from_str(text).map_err(damaged)?;
    let started =
        humantime::parse_rfc3339(&started).map_err(|_| Error::Damaged("`started` is no time".into()))?;
    check(engine.policy(), &steps, started).map_err(|why| Error::Damaged(why.into()))?;

    let (mut changes, mut live) = (Vec::<Change>::new(), State::Unknown);
    for Step { at, sample, state } in steps {
        let reason = engine.step(sample.as_deref(), at).health.reason;
        live = state.unwrap_or(live);
        if changes.last().is_none_or(|last| (last.reason.code(), last.live) != (reason.code(), live)) {
            changes.push(Change { at: started + (at - Time(0)), reason, live });
        }
    }
    Ok(changes)
}

fn check<S>(policy: &Policy, steps: &[Step<S>], started: SystemTime) -> Result<(), &'static str> {
    const YEAR_9999: Duration = Duration::from_secs(253_370_764_800);
    let durations = [policy.interval, policy.timeout, policy.stall_timeout, policy.busy_timeout];
    let last = steps.last().ok_or("it has no steps")?;
    if !durations.iter().all(|duration| Policy::DURATIONS.contains(duration)) {
        return Err("a timeout is out of range");
    }
    let end = started.checked_add(last.at - Time(0));
    if !steps.is_sorted_by_key(|step| step.at)
        || end.is_none_or(|end| end > SystemTime::UNIX_EPOCH + YEAR_9999)
    {
        return Err("its times are out of order");
    }
    Ok(())
}
