//! One etcd process, with its ports and its folder.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::admin::{Admin, ROOT_PASSWORD};
use super::cgroup::Cgroup;
use super::disk::Disk;
use super::process::{Process, show_if_failing};
use super::strace::{Delay, Tracer};
use super::{free_port, until, until_true, web};

pub fn tool(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: run the tests through `make`"))
        .into()
}

pub fn etcd_bin() -> PathBuf {
    tool("ETCD_BIN")
}

pub fn etcdctl() -> Command {
    let mut command = Command::new(tool("ETCDCTL_BIN"));
    command.env_clear();
    command
}

/// The minor and the patch version of the etcd under test.
pub fn version() -> (u32, u32) {
    static VERSION: LazyLock<(u32, u32)> = LazyLock::new(|| {
        let text =
            String::from_utf8(Command::new(etcd_bin()).arg("--version").output().unwrap().stdout).unwrap();
        let mut numbers =
            text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).skip(1);
        (numbers.next().unwrap(), numbers.next().unwrap())
    });
    *VERSION
}

pub struct Member {
    // In the order of dropping: a traced process cannot be reaped until its tracer is gone.
    tracer: Option<Tracer>,
    process: Option<Process>,
    pub cgroup: Option<Cgroup>,
    pub disk: Option<Disk>,
    pub folder: TempDir,
    pub name: String,
    pub program: PathBuf,
    pub client_url: String,
    pub peer_url: String,
    pub metrics_url: String,
    /// A plain client listener for the test's own calls.
    pub admin_url: String,
    pub flags: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Pass etcd only `flags` and `env`.
    pub bare: bool,
    /// Lets the firewall tell members apart.
    pub group: Option<u32>,
    /// Log to a pipe that nobody reads.
    pub undrained_log: bool,
    /// Auth is on, so the test logs in as root.
    pub auth: bool,
    /// Its limit on open files.
    pub descriptors: Option<u32>,
}

impl Member {
    pub fn new(name: &str) -> Self {
        let url = || format!("http://127.0.0.1:{}", free_port());
        let client_url = url();
        Self {
            tracer: None,
            process: None,
            cgroup: None,
            disk: None,
            folder: tempfile::Builder::new().prefix("etcd-vitals-").tempdir().unwrap(),
            name: name.into(),
            program: etcd_bin(),
            admin_url: client_url.clone(),
            client_url,
            peer_url: url(),
            metrics_url: url(),
            flags: Vec::new(),
            env: Vec::new(),
            bare: false,
            group: None,
            undrained_log: false,
            auth: false,
            descriptors: None,
        }
    }

    /// A cluster of one, serving.
    pub fn single(prepare: impl FnOnce(&mut Self)) -> Self {
        let mut member = Self::new("single");
        prepare(&mut member);
        member.start();
        member.until_serving();
        member
    }

    pub fn flag(&mut self, flag: impl Into<String>) -> &mut Self {
        self.flags.push(flag.into());
        self
    }

    /// Moves the client URL to a TLS port, and keeps the plain one for the test.
    pub fn use_tls(&mut self) -> &mut Self {
        self.client_url = format!("https://127.0.0.1:{}", free_port());
        self
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    pub fn db(&self) -> String {
        self.path("data/member/snap/db")
    }

    pub fn wal(&self) -> String {
        self.path("data/member/wal/0000000000000000-0000000000000000.wal")
    }

    fn usual_flags(&self) -> Vec<String> {
        let mut listen = vec![self.client_url.as_str(), self.admin_url.as_str()];
        listen.dedup();
        vec![
            format!("--name={}", self.name),
            "--data-dir=data".into(),
            format!("--listen-client-urls={}", listen.join(",")),
            format!("--advertise-client-urls={}", self.client_url),
            format!("--listen-peer-urls={}", self.peer_url),
            format!("--initial-advertise-peer-urls={}", self.peer_url),
            format!("--listen-metrics-urls={}", self.metrics_url),
            format!("--initial-cluster={}={}", self.name, self.peer_url),
        ]
    }

    /// Its flags, as the variables that etcd would also take.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let variable = |flag: &String| {
            let (name, value) = flag.strip_prefix("--")?.split_once('=')?;
            Some((format!("ETCD_{}", name.to_uppercase().replace('-', "_")), value.into()))
        };
        self.usual_flags().iter().chain(&self.flags).filter_map(variable).collect()
    }

    #[track_caller]
    pub fn start_and_see_it_exit(&mut self) {
        self.start();
        self.process.take().unwrap().exit_status();
    }

    pub fn start(&mut self) {
        self.start_with(None);
    }

    /// A shell holds etcd back until the tracer, if any, is attached.
    pub fn start_with(&mut self, delay: Option<Delay>) {
        assert!(self.process.is_none(), "{} already runs", self.name);
        let log = std::fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = Command::new("/bin/sh");
        let limit = self.descriptors.map(|count| format!("ulimit -n {count} && ")).unwrap_or_default();
        command.args(["-c", &format!(r#"read -r go && {limit}exec "$0" "$@""#)]).arg(&self.program);
        command.args(if self.bare { Vec::new() } else { self.usual_flags() }).args(&self.flags);
        command.env_clear().envs(self.env.clone()).current_dir(self.folder.path());
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        command.stderr(if self.undrained_log { Stdio::piped() } else { log.into() });
        if let Some(group) = self.group {
            command.gid(group);
        }
        self.process = Some(Process::spawn(&mut command));
        self.cgroup.iter().for_each(|cgroup| cgroup.add(self.process().pid()));
        if let Some(delay) = delay {
            self.delay(delay);
        }
        self.process.as_mut().unwrap().0.stdin.take().unwrap().write_all(b"\n").unwrap();
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("a running member")
    }

    pub fn delay(&mut self, delay: Delay) {
        self.tracer = Some(Tracer::attach(self.process().pid(), &delay));
    }

    pub fn end_delay(&mut self) {
        self.tracer = None;
    }

    /// As a power cut or a kubelet's last resort would.
    pub fn kill(&mut self) {
        if let Some(process) = &self.process {
            process.signal(Signal::SIGKILL);
        }
        // A thread that waits for a disk cannot die.
        self.disk.iter().for_each(Disk::thaw);
        self.cgroup.iter().for_each(Cgroup::lift_limits);
        (self.tracer, self.process) = (None, None);
    }

    pub fn stop(&mut self, signal: Signal) {
        self.process().signal(signal);
        self.process.take().unwrap().exit_status();
    }

    pub fn freeze(&self) {
        self.process().signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.process().signal(Signal::SIGCONT);
    }

    pub fn admin(&self) -> Admin {
        Admin::connect(&self.admin_url, self.auth.then_some(ROOT_PASSWORD))
    }

    #[track_caller]
    pub fn until_serving(&self) {
        until(|| self.admin().read());
    }

    #[track_caller]
    pub fn until_bound(&self) {
        let address = self.admin_url.trim_start_matches("http://");
        until_true("the client port is not bound", || std::net::TcpStream::connect(address).is_ok());
    }

    pub fn metric(&self, prefix: &str) -> Option<f64> {
        web::metric(&web::get(&format!("{}/metrics", self.metrics_url)).ok()?.1, prefix)
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn is_leader(&self) -> bool {
        self.is_running() && self.metric("etcd_server_is_leader ") == Some(1.0)
    }

    /// Needs a small `--quota-backend-bytes`.
    pub fn exhaust_quota(&self) {
        let is_full =
            || self.admin().put(vec![0; 300_000]).is_err_and(|error| error.contains("space exceeded"));
        until_true("the quota is not reached", is_full);
        let own = format!("memberID:{}", self.admin().id());
        until_true("its alarm is not raised yet", || {
            let status = self.admin().call(async |client| client.status().await);
            is_full() && status.is_ok_and(|status| status.errors().concat().contains(&own))
        });
    }

    /// Holds a defrag at the rename that ends it, until [`Self::end_delay`].
    pub fn start_defrag(&mut self) {
        self.delay(Delay::rename(None));
        self.admin().in_background(async |client| drop(client.defragment().await));
        until_true("the defrag has not begun", || {
            self.folder
                .path()
                .join("data/member/snap")
                .read_dir()
                .unwrap()
                .flatten()
                .any(|file| file.file_name().to_string_lossy().starts_with("db.tmp"))
        });
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
        show_if_failing(&self.name, self.path("log").as_ref());
    }
}
