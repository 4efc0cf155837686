//! Disk faults on a stock etcd, made by delaying its system calls.

use std::process::{Command, Stdio};
use std::time::Duration;

use super::process::Process;
use super::stuck_sync::{StuckSync, threads};

const FOR_EVER: Duration = Duration::from_secs(1800);

pub struct Delay {
    calls: &'static str,
    path: Option<String>,
    duration: Duration,
}

impl Delay {
    pub fn sync(path: String) -> Self {
        Self { calls: "fdatasync", path: Some(path), duration: FOR_EVER }
    }

    pub fn read(path: String) -> Self {
        Self { calls: "read", path: Some(path), duration: FOR_EVER }
    }

    pub fn rename(path: Option<String>) -> Self {
        Self { calls: "?renameat,renameat2", path, duration: FOR_EVER }
    }

    pub fn lasting(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    pub fn every_sync(duration: Duration) -> Self {
        Self { calls: "fdatasync", path: None, duration }
    }
}

/// The delay ends when this is dropped.
pub enum Tracer {
    Strace { _process: Process },
    StuckSync { _hold: StuckSync },
}

impl Tracer {
    pub fn attach(pid: u32, delay: &Delay) -> Self {
        if let Delay { calls: "fdatasync", path: Some(path), duration: FOR_EVER } = delay {
            return Self::StuckSync { _hold: StuckSync::attach(pid, path) };
        }
        let mut command = Command::new("strace");
        command.args(["-f", "-qq", "-o", "/dev/null", "-p", &pid.to_string()]);
        command.args(delay.path.iter().flat_map(|path| ["-P", path]));
        command.arg(format!("-etrace={}", delay.calls));
        command.arg(format!("-einject={}:delay_enter={}", delay.calls, delay.duration.as_micros()));
        let mut strace = Process::spawn(command.stdin(Stdio::null()).stderr(Stdio::null()));
        super::until_true("strace has not attached to every thread", || {
            assert!(
                strace.0.try_wait().unwrap().is_none(),
                "*** strace cannot attach: this test needs the right to ptrace ***"
            );
            threads(pid).iter().all(|(_, is_traced)| *is_traced)
        });
        Self::Strace { _process: strace }
    }
}
