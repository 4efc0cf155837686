//! One reading of every thread's state.

use procfs::process::Process;

use crate::model::{BlockedThread, ProcessId, Threads};

/// Go stops at 10,000 threads. This many say as much, and keep a recording small.
const MAX_BLOCKED: usize = 32;

/// `None` once the process has gone.
pub fn threads(id: ProcessId) -> Option<Threads> {
    let process = Process::new(id.pid).ok()?;
    let stat = process
        .stat()
        .ok()
        .filter(|stat| stat.starttime == id.start_ticks && !matches!(stat.state, 'Z' | 'X'))?;
    let mut threads = Threads { cpu_ticks: stat.utime + stat.stime, ..Threads::default() };
    for task in process.tasks().ok()?.flatten() {
        match task.stat().map(|stat| stat.state) {
            Ok('R') => threads.runnable = true,
            Ok(state @ ('D' | 't')) if threads.blocked.len() < MAX_BLOCKED => {
                // Not from `schedstat`, which some kernels lack.
                let switches = task.status().ok().and_then(|it| it.voluntary_ctxt_switches);
                threads.blocked.extend(switches.map(|context_switches| BlockedThread {
                    id: task.tid,
                    context_switches,
                    is_traced: state == 't',
                }));
            }
            _ => {}
        }
    }
    Some(threads)
}
