//! `etcd-vitals replay`: prints the states that a recording leads to.

use std::path::PathBuf;
use std::process::ExitCode;

use super::io::{Failure, complain, exit, say};
use crate::config::File;
use crate::output::json::time;
use crate::recording::{self, Change, MAX_MEBIBYTES};
use crate::text::printable;

pub fn run(path: PathBuf) -> Result<ExitCode, Failure> {
    let file = File { path, origin: "replay".into() };
    let changes = recording::replay(&file.read_at_most(MAX_MEBIBYTES)?)
        .map_err(|error| file.error(error.to_string()))?;
    let agrees = |change: &Change| change.reason.state() == change.live;
    for change in &changes {
        let note = if agrees(change) {
            String::new()
        } else {
            format!(" [the live run was {}]", change.live.name())
        };
        say(format!("{} {}{note}", time(change.at), printable(&change.reason.summary())));
    }
    if !changes.iter().all(agrees) {
        complain(
            "the states differ from the live run's: another release made the recording, or it was edited",
        );
    }
    exit(changes.iter().all(agrees))
}
