//! A machine in namespaces, with containerd, a kubelet and kubeadm's etcd pod.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::lab::kubeadm::{self, NEWEST, PATCH, kubernetes, shipped};
use crate::lab::member::tool;
use crate::lab::network::Network;
use crate::lab::process::{Process, run, show_if_failing};
use crate::lab::{until, until_true, until_within, web};

/// The stock probes' budgets, cut from 240 s and 80 s. Ours keep their shipped thresholds.
pub const STARTUP_BUDGET: Duration = Duration::from_secs(16);
pub const LIVENESS_BUDGET: Duration = Duration::from_secs(8);
/// For what a kubelet does in its own time, back-off included.
pub const PATIENCE: Duration = Duration::from_secs(240);

#[derive(Clone, Copy, PartialEq)]
pub enum Probes {
    Stock,
    Ours,
}

pub fn ip(args: &str) {
    run(Command::new("ip").args(args.split(' ')));
}

/// Gives this thread a private network, with a bridge that its nodes plug into and no way out.
pub fn switch() {
    assert!(Path::new("/sys/fs/cgroup/memory").exists(), "these tests need a host with cgroup v1");
    Network::private().expect("these tests need root");
    ip("link add switch up type bridge");
    ip("address add 10.77.0.254/24 dev switch");
}

pub struct Node {
    machine: Option<Process>,
    disk: TempDir,
    pub index: usize,
    version: &'static str,
    boots: u32,
}

impl Node {
    /// Booted, with kubeadm's configuration and patches written and no kubelet yet.
    pub fn new(version: &'static str, index: usize, size: usize, probes: Probes) -> Self {
        let disk = tempfile::Builder::new().prefix("etcd-vitals-").tempdir().unwrap();
        let mut node = Self { machine: None, disk, index, version, boots: 0 };
        node.boot();
        node.import(&["pause-1", "etcd-3.5.30"]);
        node.run(&[
            "ctr",
            "-n=k8s.io",
            "images",
            "import",
            concat!(env!("CARGO_MANIFEST_DIR"), "/dist/etcd-vitals-image.tar"),
        ]);
        node.write(
            "kubernetes/kubeadm.yaml",
            &kubeadm::config(version, index, size, "/etc/kubernetes/patches", "/etc/kubernetes/pki"),
        );
        let pace = |threshold: Duration| json!({ "initialDelaySeconds": 0, "periodSeconds": 2, "timeoutSeconds": 2, "failureThreshold": threshold.as_secs() / 2 });
        let containers = match probes {
            Probes::Stock => {
                json!([{ "name": "etcd", "startupProbe": pace(STARTUP_BUDGET), "livenessProbe": pace(LIVENESS_BUDGET) }])
            }
            Probes::Ours => {
                node.write(
                    "kubernetes/patches/etcd+strategic.yaml",
                    &std::fs::read_to_string(shipped(PATCH)).unwrap(),
                );
                json!([
                    { "name": "etcd", "startupProbe": { "periodSeconds": 2 }, "livenessProbe": { "periodSeconds": 1 } },
                    { "name": "etcd-vitals", "env": [{ "name": "ETCD_VITALS_STALL_TIMEOUT", "value": "6s" }] },
                ])
            }
        };
        node.patch("timings", json!({ "terminationGracePeriodSeconds": 3, "containers": containers }));
        node
    }

    /// A cluster of one, with its etcd pod Ready.
    pub fn single(version: &'static str, probes: Probes) -> Self {
        let mut node = Self::new(version, 0, 1, probes);
        node.make_etcd_pod();
        node.start_kubelet();
        node.until_ready();
        node
    }

    /// Applied after the shipped patch, since kubeadm goes by name.
    pub fn patch(&self, name: &str, spec: Value) {
        self.write(
            &format!("kubernetes/patches/etcd{name}+strategic.json"),
            &json!({ "spec": spec }).to_string(),
        );
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.disk.path().join(file)
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), text).unwrap();
    }

    pub fn address(&self) -> String {
        kubeadm::address(self.index)
    }

    fn cgroup(&self) -> &str {
        self.disk.path().file_name().unwrap().to_str().unwrap()
    }

    /// The node's process 1, as the host numbers it.
    pub fn init(&self) -> String {
        let outer = self.machine.as_ref().unwrap().pid();
        until(|| {
            let children = std::fs::read_to_string(format!("/proc/{outer}/task/{outer}/children")).unwrap();
            let booted = |pid: &&str| Path::new(&format!("/proc/{pid}/root/run/booted")).exists();
            children.split_whitespace().find(booted).map(Into::into).ok_or("the node has not booted".into())
        })
    }

    pub fn boot(&mut self) {
        let mut boot = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kubernetes/boot"));
        boot.arg(self.disk.path()).args([&format!("n{}", self.index), self.cgroup()]);
        self.machine = Some(Process::spawn(boot.stdin(Stdio::piped())));
        self.boots += 1;
        ip(&format!(
            "link add n{}-{} up master switch type veth peer eth0 netns {}",
            self.index,
            self.boots,
            self.init()
        ));
        self.run(&["ip", "address", "add", &format!("{}/24", self.address()), "dev", "eth0"]);
        // The same on every boot, or the other nodes' ARP caches would be wrong.
        self.run(&["ip", "link", "set", "eth0", "up", "address", &format!("02:00:00:00:00:0{}", self.index)]);
        self.write("kubernetes/containerd.toml", include_str!("containerd.toml"));
        self.daemon("containerd --config=/etc/kubernetes/containerd.toml");
        let socket = format!("/proc/{}/root/run/containerd/containerd.sock", self.init());
        until_true("containerd has not started", || Path::new(&socket).exists());
    }

    /// Ends every process of the node at once.
    pub fn power_cut(&mut self) {
        self.machine = None;
        until_true("the node's cgroups are still in use", || {
            let remove = |hierarchy: std::fs::DirEntry| {
                let group = hierarchy.path().join(self.cgroup());
                let mut find = Command::new("find");
                !group.exists()
                    || find
                        .arg(group)
                        .args(["-type", "d", "-delete"])
                        .stderr(Stdio::null())
                        .status()
                        .unwrap()
                        .success()
            };
            std::fs::read_dir("/sys/fs/cgroup").unwrap().flatten().all(remove)
        });
    }

    fn daemon(&mut self, line: &str) {
        writeln!(self.machine.as_mut().unwrap().0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--net", "--uts", "--pid", "--target", &self.init()]);
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        run(self.command().args(args))
    }

    pub fn import(&self, images: &[&str]) {
        for image in images {
            run(self
                .command()
                .args(["ctr", "-n=k8s.io", "images", "import"])
                .arg(tool("IMAGES").join(format!("{image}.tar"))));
        }
    }

    #[track_caller]
    pub fn kubeadm(&self, args: &str) -> String {
        let mut command = self.command();
        command.args(["timeout", "400"]).arg(kubernetes(self.version, "kubeadm")).args(args.split(' '));
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "kubeadm {args}: {text}");
        text
    }

    pub fn make_etcd_pod(&self) {
        for phase in [
            "certs etcd-ca",
            "certs etcd-server",
            "certs etcd-peer",
            "certs etcd-healthcheck-client",
            "etcd local",
        ] {
            self.kubeadm(&format!("init phase {phase} --config=/etc/kubernetes/kubeadm.yaml"));
        }
    }

    /// It joins the API server if kubeadm has given it credentials.
    pub fn start_kubelet(&mut self) {
        self.write("kubernetes/kubelet.yaml", include_str!("kubelet.yaml"));
        let joins = if self.path("kubernetes/kubelet.conf").exists() {
            "--kubeconfig=/etc/kubernetes/kubelet.conf"
        } else {
            ""
        };
        let kubelet = kubernetes(self.version, "kubelet");
        self.daemon(&format!(
            "{} --config=/etc/kubernetes/kubelet.yaml --node-ip={} -v=2 {joins}",
            kubelet.display(),
            self.address()
        ));
    }

    /// The kubelet's own view of a container of the etcd pod.
    pub fn container(&self, name: &str) -> Value {
        let pods = web::get(&format!("http://{}:10255/pods", self.address()))
            .ok()
            .and_then(|(_, body)| serde_json::from_str(&body).ok());
        let pods: Value = pods.unwrap_or_default();
        let pod = pods["items"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|pod| pod["metadata"]["name"] == format!("etcd-n{}", self.index));
        let mut statuses =
            pod.and_then(|pod| pod["status"]["containerStatuses"].as_array()).into_iter().flatten();
        statuses.find(|status| status["name"] == name).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn until(&self, container: &str, condition: impl Fn(&Value) -> bool) {
        until_within(PATIENCE, || {
            std::thread::sleep(Duration::from_millis(200));
            let status = self.container(container);
            condition(&status).then_some(()).ok_or(format!("{container}: {status}"))
        });
    }

    #[track_caller]
    pub fn until_ready(&self) {
        self.until("etcd", |etcd| etcd["ready"] == true);
    }

    /// The sidecar itself answers, on first-hand evidence.
    #[track_caller]
    pub fn assert_sidecar_says_serving(&self) {
        let answer = self.run(&["/var/lib/etcd-vitals/etcd-vitals", "probe", "readyz"]);
        assert_eq!(answer, "readyz ok: serving: serializable and linearizable reads work\n");
        let (_, page) = web::get(&format!("http://{}:2386/metrics", self.address())).unwrap();
        assert_eq!(web::metric(&page, "etcd_vitals_second_hand"), Some(0.0));
    }

    /// How many etcd containers the kubelet has killed for a failed probe.
    pub fn kills(&self) -> usize {
        let log = std::fs::read_to_string(self.path("log/kubelet.log")).unwrap();
        let kills = log
            .lines()
            .filter(|line| line.contains("Container etcd failed") && line.contains("will be restarted"));
        let ids = kills.filter_map(|line| line.split_once("containerStatusID=")?.1.split(' ').next());
        ids.collect::<BTreeSet<_>>().len()
    }

    #[track_caller]
    pub fn until_killed(&self, times: usize) {
        self.until("etcd", |_| self.kills() >= times);
    }

    /// The host's number for the process of this name on this node.
    pub fn pid(&self, name: &str) -> u32 {
        let is_it = |pid: &u32| {
            let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            read("comm").trim() == name && read("cgroup").contains(self.cgroup())
        };
        until(|| {
            let mut pids = std::fs::read_dir("/proc")
                .unwrap()
                .flatten()
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            pids.find(is_it).ok_or(format!("{name} does not run"))
        })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.power_cut();
        show_if_failing("kubelet", &self.path("log/kubelet.log"));
    }
}

pub fn newest(probes: Probes) -> Node {
    switch();
    Node::single(NEWEST, probes)
}
