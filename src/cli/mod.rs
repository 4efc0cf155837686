//! The command line.

mod doctor;
mod endpoints;
mod examine;
mod install;
mod io;
mod logging;
mod probe;
mod replay;
mod serve;
mod status;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{self, Env};
use io::{complain, done};
use probe::Question;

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
    /// Show every member, and how many more failures the cluster can take
    Status {
        /// Go on, every few seconds
        #[arg(long, short)]
        watch: bool,
        #[command(flatten)]
        flags: config::ClusterFlags,
    },
    /// Print the client URLs of the ready voters, or run a command with them
    Endpoints {
        /// Only one caught-up member, a follower if possible, as a snapshot needs
        #[arg(long)]
        best: bool,
        /// Run this with ETCDCTL_ENDPOINTS set
        #[arg(last = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        flags: config::ClusterFlags,
    },
    /// Find what is wrong with a member or its cluster, and print the cure. It changes nothing.
    Doctor(config::DoctorFlags),
    /// Print the states that a recording leads to, with their reasons
    Replay {
        /// Saved from a sidecar's /recording
        file: PathBuf,
    },
    /// Copy this program into a folder, by atomic rename
    Install {
        /// Made if it is missing
        folder: PathBuf,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man {
        /// Made if it is missing
        folder: PathBuf,
    },
}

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
        Command::Probe { question, flags } => probe::run(question, &flags, env),
        Command::Status { watch, flags } => status::run(&flags, watch, env),
        Command::Endpoints { best, command, flags } => endpoints::run(&flags, best, &command, env),
        Command::Doctor(flags) => doctor::run(&flags, env),
        Command::Replay { file } => replay::run(file),
        Command::Install { folder } => done(install::into(&folder)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "etcd-vitals", &mut script);
            done(std::io::stdout().write_all(&script))
        }
        Command::Man { folder } => done(
            std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .map_err(|error| {
                    format!("cannot write into {folder:?}: {error}; give a folder that this user can write")
                }),
        ),
    };
    result.unwrap_or_else(|error| {
        error.to_string().lines().for_each(complain);
        BAD_USAGE.into()
    })
}
