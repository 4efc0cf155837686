//! What every command needs: output, exit codes and deadlines.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Unlike `println!`, these two survive a closed pipe.
pub fn say(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", line.as_ref());
}

pub fn complain(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "etcd-vitals: {}", line.as_ref());
}

/// On a thread, so that even a hanging file read or a panic ends in time.
pub fn with_deadline<T: Send + 'static>(
    deadline: Duration,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    receiver.recv_timeout(deadline).map_err(|_| "the command itself did not finish in time")?
}

pub fn say_json(value: &impl serde::Serialize) {
    say(serde_json::to_string_pretty(value).unwrap_or_default());
}

pub fn exit(good: bool) -> Result<ExitCode, Failure> {
    Ok(ExitCode::from(u8::from(!good)))
}

pub fn done(result: Result<(), impl Into<Failure>>) -> Result<ExitCode, Failure> {
    result.map(|()| ExitCode::SUCCESS).map_err(Into::into)
}

/// One thread is plenty, and the smallest.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    Ok(result)
}
