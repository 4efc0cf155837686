//! A health probe sidecar for etcd. The interface is the `etcd-vitals` program; see its README.

#![forbid(unsafe_code)]

mod app;
mod cli;
mod clock;
mod cluster;
mod collect;
mod config;
mod engine;
mod etcd;
mod findings;
mod health;
mod http;
mod model;
mod net;
mod output;
mod process;
mod recording;
mod report;
mod text;

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs the program with these arguments, the first being its name, and these variables.
pub fn run(
    args: impl IntoIterator<Item = OsString>,
    env: impl IntoIterator<Item = (OsString, OsString)>,
) -> ExitCode {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    cli::run(args, &env.into_iter().map(|(name, value)| (text(name), text(value))).collect())
}

/// A fixed seed keeps CI free of surprises; `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(2385), ..config },
        RngSeed::Fixed(_) => config,
    }
}
