//! The command line.

mod install;
mod logging;
mod probe;
mod serve;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};

use crate::config::{self, Env};
use crate::health::Probe;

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
    /// Ask the sidecar, or etcd itself if there is none, and exit 0 or 1
    Probe {
        question: Question,
        #[command(flatten)]
        flags: config::ProbeFlags,
    },
    /// Copy this program into a folder, by atomic rename
    Install { folder: PathBuf },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man { folder: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
enum Question {
    Livez,
    Readyz,
    Startupz,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub fn run(args: impl IntoIterator<Item = OsString>, env: &Env) -> ExitCode {
    let args: Vec<_> = args.into_iter().collect();
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            // The kubelet would restart etcd for a misspelt flag, again and again.
            let decides_restarts = args.get(1).is_some_and(|command| command == "probe")
                && args.iter().any(|arg| arg == "livez" || arg == "startupz");
            return if error.use_stderr() && !decides_restarts {
                BAD_USAGE.into()
            } else {
                ExitCode::SUCCESS
            };
        }
    };
    let result = match cli.command {
        Command::Serve(flags) => serve::run(&flags, env),
        Command::Probe { question, flags } => match question {
            Question::Livez => probe::run(Probe::Livez, flags, env),
            Question::Readyz => probe::run(Probe::Readyz, flags, env),
            Question::Startupz => probe::run(Probe::Startupz, flags, env),
        },
        Command::Install { folder } => done(install::into(&folder)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "etcd-vitals", &mut script);
            done(std::io::stdout().write_all(&script))
        }
        Command::Man { folder } => done(
            clap_mangen::generate_to(Cli::command(), &folder)
                .map_err(|error| format!("cannot write into {folder:?}: {error}; give a folder that exists")),
        ),
    };
    result.unwrap_or_else(|error| {
        for line in error.to_string().lines() {
            let _ = writeln!(std::io::stderr(), "etcd-vitals: {line}");
        }
        BAD_USAGE.into()
    })
}

fn done(result: Result<(), impl Into<Failure>>) -> Result<ExitCode, Failure> {
    result.map(|()| ExitCode::SUCCESS).map_err(Into::into)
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
