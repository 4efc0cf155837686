//! A sync that never returns. strace would go on stopping every other thread at each system call, and
//! the CPU time which that costs etcd can pass for work. Here they run free once one thread is held.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

/// The kernel lets go of etcd when the tracing thread ends, which it does when this is dropped.
pub struct StuckSync(Option<(Sender<()>, JoinHandle<()>)>);

impl StuckSync {
    pub fn attach(pid: u32, path: &str) -> Self {
        // The path may be one in a container.
        let file = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let ((attached, is_attached), (end, ended)) = (mpsc::channel(), mpsc::channel());
        let tracer = std::thread::spawn(move || {
            seize(pid);
            attached.send(()).unwrap();
            trace(pid, &file, &ended);
        });
        is_attached.recv().expect("*** cannot attach: this test needs the right to ptrace ***");
        Self(Some((end, tracer)))
    }
}

impl Drop for StuckSync {
    fn drop(&mut self) {
        if let Some((end, tracer)) = self.0.take() {
            drop(end);
            let _ = tracer.join();
        }
    }
}

/// Each thread of the process, and whether it is traced.
pub fn threads(pid: u32) -> Vec<(Pid, bool)> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let thread = |task: std::fs::DirEntry| {
        let status = std::fs::read_to_string(task.path().join("status")).ok()?;
        Some((Pid::from_raw(task.file_name().to_str()?.parse().ok()?), !status.contains("TracerPid:\t0\n")))
    };
    tasks.filter_map(thread).collect()
}

fn seize(pid: u32) {
    while let Some((thread, _)) = threads(pid).into_iter().find(|(_, is_traced)| !is_traced) {
        let options = Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACECLONE;
        let result = ptrace::seize(thread, options).and_then(|()| ptrace::interrupt(thread));
        // It may have ended meanwhile, or been born traced.
        assert!(result.is_ok() || !threads(pid).contains(&(thread, false)), "ptrace: {result:?}");
    }
}

fn trace(pid: u32, file: &Path, ended: &Receiver<()>) {
    // Without WEXITED, so that etcd's exit stays for its owner to collect.
    let stops = WaitPidFlag::WSTOPPED | WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD;
    let mut held = false;
    while ended.try_recv() == Err(TryRecvError::Empty) {
        let (thread, signal) = match waitid(Id::All, if held { stops | WaitPidFlag::WNOHANG } else { stops })
        {
            Ok(WaitStatus::PtraceSyscall(thread)) if !held && syncs(thread).as_deref() == Some(file) => {
                held = true;
                let others = threads(pid).into_iter().filter(|(other, _)| *other != thread);
                others.for_each(|(other, _)| _ = ptrace::interrupt(other));
                continue;
            }
            Ok(WaitStatus::PtraceEvent(thread, signal, 0)) => (thread, Some(signal)),
            Ok(WaitStatus::PtraceSyscall(thread) | WaitStatus::PtraceEvent(thread, ..)) => (thread, None),
            Ok(_) | Err(Errno::EINTR) => {
                let _ = ended.recv_timeout(Duration::from_millis(10));
                continue;
            }
            Err(_) => return,
        };
        // Either fails only if etcd has just been killed.
        let _ = if held { ptrace::detach(thread, signal) } else { ptrace::syscall(thread, signal) };
    }
}

/// The file that a stopped thread is syncing.
fn syncs(thread: Pid) -> Option<PathBuf> {
    let call = std::fs::read_to_string(format!("/proc/{thread}/syscall")).ok()?;
    let arguments = call.strip_prefix(&format!("{} 0x", libc::SYS_fdatasync))?;
    let descriptor = u32::from_str_radix(arguments.split(' ').next()?, 16).ok()?;
    std::fs::read_link(format!("/proc/{thread}/fd/{descriptor}")).ok()
}
