//! The shipped manifests, and kubeadm's configuration for the tests that apply them.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::member::tool;

pub const NEWEST: &str = "1.34.3";
pub const OLDEST: &str = "1.30.3";
pub const PATCH: &str = "kubeadm/etcd+strategic.yaml";

pub fn kubernetes(version: &str, program: &str) -> PathBuf {
    tool("TOOLS").join(format!("kubernetes-{version}/bin/{program}"))
}

pub fn shipped(file: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("manifests").join(file)
}

pub fn yaml(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

pub fn address(node: usize) -> String {
    format!("10.77.0.{}", node + 1)
}

/// For `node` of `size`, in the API version that both kubeadms take.
pub fn config(version: &str, node: usize, size: usize, patches: &str, pki: &str) -> String {
    let members: Vec<_> = (0..size).map(|node| format!("n{node}=https://{}:2380", address(node))).collect();
    let init = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta3",
        "kind": "InitConfiguration",
        "localAPIEndpoint": { "advertiseAddress": address(node) },
        "nodeRegistration": { "name": format!("n{node}"), "criSocket": "unix:///run/containerd/containerd.sock", "taints": [] },
        "patches": { "directory": patches },
    });
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta3",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": format!("v{version}"),
        "imageRepository": "localhost",
        "certificatesDir": pki,
        "etcd": { "local": { "imageTag": "3.5.30", "extraArgs": { "initial-cluster": members.join(",") } } },
    });
    format!("{init}\n---\n{cluster}\n")
}
