//! The real binary, and what tests expect of it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::member::Member;
use super::process::{Process, show_if_failing};
use super::{endure, until, web};

pub const INTERVAL: Duration = Duration::from_millis(250);
pub const TIMEOUT: Duration = Duration::from_millis(1500);
pub const STALL_TIMEOUT: Duration = Duration::from_secs(4);
/// By when a stall must have become a wedge: the stall timeout, two timeouts and an interval.
pub const WEDGE_DEADLINE: Duration =
    STALL_TIMEOUT.saturating_add(TIMEOUT.saturating_mul(2)).saturating_add(INTERVAL);

/// The documented answers of `/startupz`, `/livez` and `/readyz`.
fn codes(state: &str) -> [u16; 3] {
    match state {
        "down" | "wedged" => [503, 503, 503],
        "loading" => [503, 200, 503],
        "serving" => [200, 200, 200],
        "busy" | "stalled" | "corrupt" | "learner" | "no_quorum" | "unfit" | "unknown" => [200, 200, 503],
        _ => panic!("no such state: {state}"),
    }
}

/// The build under test, unless `VITALS_BIN` names another.
pub fn binary() -> std::path::PathBuf {
    std::env::var_os("VITALS_BIN").unwrap_or(env!("CARGO_BIN_EXE_etcd-vitals").into()).into()
}

pub fn command(subcommand: &str) -> Command {
    let mut command = Command::new(binary());
    command.env_clear().arg(subcommand);
    command
}

/// `serve` with short timeouts, which later flags override.
pub fn serve() -> Command {
    let mut command = command("serve");
    for (flag, value) in [("interval", INTERVAL), ("timeout", TIMEOUT), ("stall-timeout", STALL_TIMEOUT)] {
        command.arg(format!("--{flag}={}ms", value.as_millis()));
    }
    command
}

/// The same command as root with no capability, which is how the kubeadm patch runs the sidecar.
pub fn unprivileged(command: &Command) -> Command {
    wrapped(command, "setpriv", &["--bounding-set=-all", "--inh-caps=-all", "--pdeathsig=KILL"])
}

/// The same command where it sees no other process, as in a pod without `shareProcessNamespace`.
pub fn blind(command: &Command) -> Command {
    wrapped(command, "unshare", &["--pid", "--mount-proc", "--kill-child"])
}

pub fn wrapped(command: &Command, program: &str, flags: &[&str]) -> Command {
    let mut wrapper = Command::new(format!("/usr/bin/{program}"));
    wrapper.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapper.args(flags).arg(command.get_program()).args(command.get_args());
    wrapper
}

pub fn url_flags(member: &Member) -> [String; 3] {
    [
        format!("--endpoint={}", member.client_url),
        format!("--metrics-url={}", member.metrics_url),
        format!("--peer-url={}", member.peer_url),
    ]
}

pub struct Sidecar {
    pub process: Process,
    pub address: String,
    log: NamedTempFile,
}

impl Sidecar {
    pub fn beside(member: &Member) -> Self {
        Self::with(member, &[] as &[&str])
    }

    pub fn with(member: &Member, flags: &[impl AsRef<std::ffi::OsStr>]) -> Self {
        Self::start(serve().args(url_flags(member)).args(flags))
    }

    /// Beside a member, once it reports `serving`.
    #[track_caller]
    pub fn serving(member: &Member) -> Self {
        let sidecar = Self::beside(member);
        sidecar.expect_serving();
        sidecar
    }

    pub fn start(command: &mut Command) -> Self {
        let address = format!("127.0.0.1:{}", super::free_port());
        Self::start_at(command.arg(format!("--listen={address}")), &address)
    }

    pub fn start_at(command: &mut Command, address: &str) -> Self {
        let log = NamedTempFile::with_prefix("etcd-vitals-").unwrap();
        let process = Process::spawn(command.stdin(Stdio::null()).stderr(log.reopen().unwrap()));
        let mut sidecar = Self { process, address: address.into(), log };
        until(|| {
            assert_eq!(sidecar.process.0.try_wait().unwrap(), None, "the sidecar exited");
            web::get(&sidecar.url("/statusz"))
        });
        sidecar
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        web::get(&self.url(path)).unwrap()
    }

    #[track_caller]
    pub fn code(&self, path: &str) -> u16 {
        self.get(path).0
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/statusz").1).unwrap()
    }

    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        web::metric(&self.get("/metrics").1, &format!("etcd_vitals_{series}")).expect(series)
    }

    /// How many calls this source has finished.
    pub fn samples(&self, source: &str) -> f64 {
        self.metric(&format!("sample_duration_seconds_count{{source=\"{source}\"}}"))
    }

    #[track_caller]
    pub fn take_samples(&self, source: &str, count: u32) {
        let goal = self.samples(source) + f64::from(count);
        super::until_true("too few samples", || self.samples(source) >= goal);
    }

    /// A restart between two samples is counted only by a sidecar that knows the earlier start time.
    #[track_caller]
    pub fn until_scraped(&self) {
        super::until_true("it has not scraped etcd", || self.samples("metrics") >= 1.0);
    }

    /// Into a file that lasts as long as the value.
    pub fn save_recording(&self) -> NamedTempFile {
        let file = NamedTempFile::with_prefix("etcd-vitals-").unwrap();
        std::fs::write(&file, self.get("/recording").1).unwrap();
        file
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Waits for the state, with its three status codes and this in its reason.
    #[track_caller]
    pub fn expect(&self, state: &str, reason: &str) {
        until(|| {
            let status = self.status();
            let found = ["/startupz", "/livez", "/readyz"].map(|path| self.code(path));
            let matches = status["state"] == state
                && found == codes(state)
                && status["reason"].as_str().unwrap().contains(reason);
            matches.then_some(()).ok_or(format!(
                "wanted {state} ({reason}), got {} {found:?}: {}",
                status["state"], status["reason"]
            ))
        });
    }

    #[track_caller]
    pub fn expect_serving(&self) {
        self.expect("serving", "reads work");
    }

    /// Waits out what was under way when a fault was made: calls that had begun, packets that were queued.
    #[track_caller]
    pub fn until_settled(&self) {
        super::until_true("the state keeps changing", || {
            let entered = self.status()["since"].clone();
            endure(TIMEOUT * 2);
            self.status()["since"] == entered
        });
    }

    /// The state is reached, and is not left until long after a stall would have become a wedge.
    #[track_caller]
    pub fn expect_lasting(&self, state: &str, reason: &str) {
        self.expect(state, reason);
        let (livez, entered) = (self.watch("/livez"), self.status()["since"].clone());
        endure(WEDGE_DEADLINE);
        let status = self.status();
        assert!(
            status["state"] == state && status["since"] == entered,
            "left {state}: {:#}",
            status["transitions"]
        );
        self.expect(state, reason);
        livez.assert_never_failed();
    }

    /// `fault` is when the fault was about to be made, and `made` when it surely was.
    #[track_caller]
    pub fn expect_wedged_in_time(&self, (fault, made): (Instant, Instant), reason: &str) {
        let mut last_pass = made;
        until(|| {
            let asked = Instant::now();
            if self.code("/livez") == 200 {
                last_pass = asked;
                return Err(format!("/livez still passes: {}", self.status()["reason"]));
            }
            Ok(())
        });
        assert!(fault.elapsed() >= STALL_TIMEOUT, "wedged after only {:?}", fault.elapsed());
        assert!(last_pass - made <= WEDGE_DEADLINE, "still passing after {:?}", last_pass - made);
        self.expect("wedged", reason);
    }

    #[track_caller]
    pub fn expect_warning(&self, text: &str) {
        until(|| {
            let warnings = self.status()["warnings"].to_string();
            warnings.contains(text).then_some(()).ok_or(format!("wanted the warning {text}, got {warnings}"))
        });
    }

    #[track_caller]
    pub fn expect_finding(&self, problem: &str) -> Value {
        until(|| {
            let findings = self.status()["findings"].clone();
            let found = findings.as_array().unwrap().iter().find(|finding| finding["problem"] == problem);
            found.cloned().ok_or(format!("wanted {problem}, got {findings}"))
        })
    }

    #[track_caller]
    pub fn expect_metric(&self, series: &str, value: f64) {
        until(|| {
            let found = self.metric(series);
            (found == value).then_some(()).ok_or(format!("wanted {series} to be {value}, got {found}"))
        });
    }

    /// Asks again and again in the background.
    pub fn watch(&self, path: &str) -> Watch {
        let (url, stop) = (self.url(path), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            loop {
                match web::get(&url)? {
                    (200, _) if stopped.load(Ordering::Relaxed) => return Ok(()),
                    (200, _) => std::thread::sleep(Duration::from_millis(50)),
                    (code, body) => return Err(format!("{url} answered {code}: {body}")),
                }
            }
        });
        Watch { stop, thread }
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        show_if_failing("sidecar", self.log.path());
        if let Some(folder) = std::env::var_os("KEEP_RECORDINGS")
            && let Ok((200, recording)) = web::get(&self.url("/recording"))
        {
            let test = std::thread::current().name().unwrap_or_default().replace("::", ".");
            let _ = std::fs::write(
                Path::new(&folder).join(format!("{test}.{}.json", self.process.pid())),
                recording,
            );
        }
    }
}

#[must_use]
pub struct Watch {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<Result<(), String>>,
}

impl Watch {
    /// Gives the first failure, if there was one.
    pub fn end(self) -> Result<(), String> {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.join().unwrap()
    }

    #[track_caller]
    pub fn assert_never_failed(self) {
        self.end().unwrap();
    }
}

/// Makes a fault, and notes the time before and after.
pub fn timed(fault: impl FnOnce()) -> (Instant, Instant) {
    let before = Instant::now();
    fault();
    (before, Instant::now())
}
