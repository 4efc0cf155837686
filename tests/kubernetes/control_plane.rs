//! A whole kubeadm control plane on one node, and its upgrade.

use std::process::Command;

use serde_json::{Value, json};

use crate::lab::kubeadm::{NEWEST, kubernetes};
use crate::lab::until_within;
use crate::node::{Node, PATIENCE, Probes, switch};

const UPGRADE: &str = "upgrade apply v1.34.3 --yes --skip-phases=preflight,kubelet-config,addon";

pub fn start() -> Node {
    switch();
    let mut node = Node::new(NEWEST, 0, 1, Probes::Ours);
    node.import(&[
        "etcd-3.6.17",
        "kube-apiserver-v1.34.3",
        "kube-controller-manager-v1.34.3",
        "kube-scheduler-v1.34.3",
    ]);
    let bridge = json!({ "type": "bridge", "isGateway": true, "ipam": { "type": "host-local", "subnet": "10.88.0.0/24", "routes": [{ "dst": "0.0.0.0/0" }] } });
    let network = json!({ "cniVersion": "0.4.0", "name": "pods", "plugins": [bridge] }).to_string();
    node.run(&[
        "sh",
        "-c",
        r#"mkdir -p /etc/cni/net.d && echo "$0" >/etc/cni/net.d/10-pods.conflist"#,
        &network,
    ]);
    for phase in ["certs all", "kubeconfig all"] {
        node.kubeadm(&format!("init phase {phase} --config=/etc/kubernetes/kubeadm.yaml"));
    }
    // The skipped kubelet-start phase would leave this for upgrades to read.
    node.write("lib/kubelet/instance-config.yaml", include_str!("kubelet.yaml"));
    node.start_kubelet();
    node.kubeadm("init --config=/etc/kubernetes/kubeadm.yaml --skip-phases=preflight,kubelet-start,addon");
    node.until_ready();
    node
}

pub fn try_kubectl(node: &Node, args: &[&str]) -> Result<String, String> {
    let mut command = Command::new(kubernetes(NEWEST, "kubectl"));
    command
        .arg("--kubeconfig")
        .arg(node.path("kubernetes/admin.conf"))
        .arg("--cache-dir")
        .arg(node.path("kubectl"));
    let output = command.arg("--request-timeout=30s").args(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
pub fn kubectl(node: &Node, args: &[&str]) -> String {
    until_within(PATIENCE, || try_kubectl(node, args))
}

#[track_caller]
pub fn get(node: &Node, args: &[&str]) -> Value {
    serde_json::from_str(&kubectl(node, &[&["get", "-o=json"], args].concat())).unwrap()
}

#[test]
fn an_upgrade_with_the_patch_keeps_the_sidecar_and_reads_etcds_version() {
    crate::lab::alone();
    let node = start();
    let config = get(&node, &["-n=kube-system", "configmap/kubeadm-config"]).to_string();
    node.write("kubeadm-config.json", &config.replace("imageTag: 3.5.30", "imageTag: 3.6.17"));
    kubectl(&node, &["replace", "-f", node.path("kubeadm-config.json").to_str().unwrap()]);
    kubectl(
        &node,
        &[
            "-n=kube-system",
            "wait",
            "--for=condition=Ready",
            "node/n0",
            "pod/etcd-n0",
            "pod/kube-apiserver-n0",
            "pod/kube-controller-manager-n0",
            "pod/kube-scheduler-n0",
        ],
    );

    let plan = node.kubeadm("upgrade plan v1.34.4 --ignore-preflight-errors=all");
    assert!(plan.lines().any(|line| line.split_whitespace().take(3).eq(["etcd", "n0", "3.5.30"])), "{plan}");
    node.kubeadm(&format!("{UPGRADE} --patches=/etc/kubernetes/patches"));
    node.until("etcd", |etcd| etcd["image"] == "localhost/etcd:3.6.17" && etcd["ready"] == true);
    node.until("etcd-vitals", |sidecar| sidecar["ready"] == true);
    node.assert_sidecar_says_serving();

    // The manual's way out, and its way into a running cluster.
    node.kubeadm(UPGRADE);
    node.until("etcd", |etcd| etcd["ready"] == true && node.container("etcd-vitals").is_null());
    let manual =
        include_str!("../../docs/kubeadm.md").split_once("## Add it to a running cluster").unwrap().1;
    let steps = manual.split_once("```sh").unwrap().1.split_once("```").unwrap().0;
    let path = format!("PATH={}:/usr/bin:/bin", kubernetes(NEWEST, "").display());
    node.run(&["env", &path, "sh", "-ec", steps]);
    node.until("etcd", |etcd| etcd["ready"] == true && node.container("etcd-vitals")["ready"] == true);
    node.assert_sidecar_says_serving();
    assert_eq!(node.kills(), 0);
}
