//! Child processes that cannot outlive their test.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub struct Process(pub Child);

impl Process {
    #[allow(unsafe_code)]
    pub fn spawn(command: &mut Command) -> Self {
        super::share_machine();
        let prepare = || {
            // SAFETY: prctl is async-signal-safe, and neither call takes a pointer.
            unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                // Lets strace attach without root where Yama is on.
                libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY);
            }
            Ok(())
        };
        // SAFETY: `prepare` neither allocates nor locks.
        let child = unsafe { command.process_group(0).pre_exec(prepare) }.spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        super::until(|| self.0.try_wait().unwrap().ok_or("the process still runs".into()))
    }

    /// A field of `/proc/PID/status`, in KiB.
    pub fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a command that must end by itself and says little.
pub fn output(command: &mut Command) -> Output {
    let mut process =
        Process::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let status = process.exit_status();
    let all = |pipe: &mut dyn std::io::Read| std::io::read_to_string(pipe).unwrap().into_bytes();
    Output {
        status,
        stdout: all(process.0.stdout.as_mut().unwrap()),
        stderr: all(process.0.stderr.as_mut().unwrap()),
    }
}

/// The exit code, and the standard output followed by the standard error.
pub fn said(command: &mut Command) -> (i32, String) {
    let output = output(command);
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = output(command);
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Shows the end of a log when its test fails.
pub fn show_if_failing(name: &str, log: &std::path::Path) {
    if std::thread::panicking() && !super::INTERRUPTED.load(std::sync::atomic::Ordering::Relaxed) {
        let text = std::fs::read_to_string(log).unwrap_or_default();
        let news = text.lines().filter(|line| !line.contains("INFO setting"));
        let lines: Vec<_> = news.map(|line| line.chars().take(480).collect::<String>()).collect();
        let shown = if name == "sidecar" { 8 } else { 3 };
        eprintln!("--- {name}\n{}", lines[lines.len().saturating_sub(shown)..].join("\n"));
    }
}
