//! The command line.

mod logging;
mod serve;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{self, Env};

const BAD_USAGE: u8 = 2;

/// A health probe sidecar for etcd: a member is restarted only when that helps, and gets traffic only when it can serve.
#[derive(Parser)]
#[command(name = "etcd-vitals", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the local member, and serve /livez, /readyz, /startupz and /metrics
    Serve(config::ServeFlags),
}

type Failure = Box<dyn std::error::Error>;

pub fn run(args: impl IntoIterator<Item = OsString>, env: &Env) -> ExitCode {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { BAD_USAGE.into() } else { ExitCode::SUCCESS };
        }
    };
    let result = match cli.command {
        Command::Serve(flags) => serve::run(&flags, env),
    };
    result.unwrap_or_else(|error| {
        for line in error.to_string().lines() {
            let _ = writeln!(std::io::stderr(), "etcd-vitals: {line}");
        }
        BAD_USAGE.into()
    })
}

/// One thread is plenty, and the smallest.
fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8).build()?;
    let result = runtime.block_on(work);
    // A name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    Ok(result)
}
