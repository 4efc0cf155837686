//! kubeadm's etcd pod, with its stock probes and with ours.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::lab::kubeadm::{NEWEST, OLDEST};
use crate::lab::member::tool;
use crate::lab::process::{Process, run};
use crate::lab::strace::{Delay, Tracer};
use crate::lab::{endure, until_true};
use crate::node::Probes::{self, Ours, Stock};
use crate::node::{LIVENESS_BUDGET, Node, STARTUP_BUDGET, newest, switch};

fn etcdctl(node: &Node, args: &[&str]) -> Process {
    let mut command = node.command();
    command.arg(tool("ETCDCTL_BIN")).args(["--endpoints=https://127.0.0.1:2379", "--command-timeout=300s"]);
    for (flag, file) in
        [("cacert", "ca.crt"), ("cert", "healthcheck-client.crt"), ("key", "healthcheck-client.key")]
    {
        command.arg(format!("--{flag}=/etc/kubernetes/pki/etcd/{file}"));
    }
    Process::spawn(command.args(args).stdout(Stdio::null()).stderr(Stdio::null()))
}

/// The defrag lasts until the result is dropped.
fn defrag(node: &Node) -> (Tracer, Process) {
    let held = (Tracer::attach(node.pid("etcd"), &Delay::rename(None)), etcdctl(node, &["defrag"]));
    let copying = |file: std::fs::DirEntry| file.file_name().to_string_lossy().starts_with("db.tmp");
    until_true("no defrag yet", || {
        node.path("lib/etcd/member/snap").read_dir().unwrap().flatten().any(copying)
    });
    held
}

fn stick_wal(node: &Node) -> (Tracer, Process) {
    let wal = "/var/lib/etcd/member/wal/0000000000000000-0000000000000000.wal";
    (Tracer::attach(node.pid("etcd"), &Delay::sync(wal.into())), etcdctl(node, &["put", "key", "value"]))
}

/// Reboots into a load that lasts until the result is dropped: etcd waits for its database's lock.
fn reboot_into_long_load(node: &mut Node) -> std::fs::File {
    node.power_cut();
    let db = std::fs::File::open(node.path("lib/etcd/member/snap/db")).unwrap();
    db.lock().unwrap();
    node.boot();
    node.start_kubelet();
    node.pid("etcd");
    db
}

fn first_of_three_back(probes: Probes) -> Vec<Node> {
    switch();
    let mut nodes: Vec<_> = (0..3).map(|index| Node::new(NEWEST, index, 3, probes)).collect();
    nodes[0].make_etcd_pod();
    for node in &nodes[1..] {
        for file in ["kubernetes/pki/etcd/ca.crt", "kubernetes/pki/etcd/ca.key"] {
            node.write(file, &std::fs::read_to_string(nodes[0].path(file)).unwrap());
        }
        node.make_etcd_pod();
    }
    nodes.iter_mut().for_each(Node::start_kubelet);
    nodes.iter().for_each(Node::until_ready);
    nodes.iter_mut().for_each(Node::power_cut);
    nodes[0].boot();
    nodes[0].start_kubelet();
    nodes[0].pid("etcd");
    nodes
}

#[test]
fn stock_probes_kill_the_first_member_back_again_and_again() {
    let nodes = first_of_three_back(Stock);
    nodes[0].until_killed(nodes[0].kills() + 2);
}

#[test]
fn ours_let_the_first_member_back_wait() {
    let mut nodes = first_of_three_back(Ours);
    endure(STARTUP_BUDGET * 3);
    nodes[0].until("etcd", |etcd| etcd["started"] == true && etcd["ready"] == false);
    for node in &mut nodes[1..] {
        node.boot();
        node.start_kubelet();
    }
    nodes.iter().for_each(Node::until_ready);
    assert_eq!(nodes.iter().map(Node::kills).sum::<usize>(), 0);
}

#[test]
fn stock_probes_miss_a_stuck_wal_and_kill_a_defrag_and_a_load() {
    let mut node = newest(Stock);
    let stuck = stick_wal(&node);
    node.until("etcd", |etcd| etcd["ready"] == false);
    endure(LIVENESS_BUDGET * 4);
    assert_eq!(node.kills(), 0);
    drop(stuck);
    node.until_ready();

    let held = defrag(&node);
    node.until_killed(1);
    drop(held);
    let _load = reboot_into_long_load(&mut node);
    node.until_killed(2);
}

fn ours_spare_long_work_and_restart_a_stuck_wal(version: &'static str) {
    switch();
    let mut node = Node::single(version, Ours);
    node.assert_sidecar_says_serving();
    let held = defrag(&node);
    endure(LIVENESS_BUDGET * 4);
    drop(held);
    node.until_ready();
    let load = reboot_into_long_load(&mut node);
    endure(STARTUP_BUDGET * 2);
    assert_eq!(node.container("etcd")["started"], false);
    load.unlock().unwrap();
    node.until_ready();
    assert_eq!(node.kills(), 0);

    let before = node.container("etcd")["containerID"].clone();
    let stuck = stick_wal(&node);
    node.until_killed(1);
    drop(stuck);
    node.until("etcd", |etcd| etcd["ready"] == true && etcd["containerID"] != before);
    endure(LIVENESS_BUDGET);
    assert_eq!(node.kills(), 1);
}

#[test]
fn ours_spare_long_work_and_restart_a_stuck_wal_on_the_newest_kubernetes() {
    ours_spare_long_work_and_restart_a_stuck_wal(NEWEST);
}

#[test]
fn ours_spare_long_work_and_restart_a_stuck_wal_on_the_oldest_kubernetes() {
    ours_spare_long_work_and_restart_a_stuck_wal(OLDEST);
}

fn with_broken_sidecar(fault: serde_json::Value, waiting_for: &str) -> Node {
    switch();
    let mut node = Node::new(NEWEST, 0, 1, Ours);
    node.patch("z", json!({ "containers": [{ "name": "etcd" }, fault] }));
    node.make_etcd_pod();
    node.start_kubelet();
    node.until("etcd-vitals", |sidecar| sidecar["state"]["waiting"]["reason"] == waiting_for);
    node
}

fn only_a_frozen_etcd_is_restarted(node: &Node) {
    node.until("etcd", |etcd| etcd["started"] == true);
    let held = defrag(node);
    endure(LIVENESS_BUDGET * 4);
    drop(held);
    assert_eq!((node.kills(), &node.container("etcd")["restartCount"]), (0, &json!(0)));
    kill(Pid::from_raw(node.pid("etcd") as i32), Signal::SIGSTOP).unwrap();
    node.until_killed(1);
    node.until("etcd", |etcd| etcd["restartCount"] == 1 && etcd["started"] == true);
}

#[test]
fn a_crash_looping_sidecar_kills_nothing() {
    let fault = json!({ "name": "etcd-vitals", "env": [{ "name": "ETCD_VITALS_INTERVAL", "value": "0s" }] });
    only_a_frozen_etcd_is_restarted(&with_broken_sidecar(fault, "CrashLoopBackOff"));
}

#[test]
fn a_missing_image_kills_nothing() {
    let node = with_broken_sidecar(
        json!({ "name": "etcd-vitals", "image": "localhost/missing:1" }),
        "ErrImageNeverPull",
    );
    // First with no probe binary either, then with the one that the manual has you install.
    endure(STARTUP_BUDGET * 2);
    run(node.command().args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/dist/etcd-vitals"),
        "install",
        "/var/lib/etcd-vitals",
    ]));
    only_a_frozen_etcd_is_restarted(&node);
}
