//! The CronJob's own command makes a snapshot that restores.

use std::process::Command;

use crate::lab::cluster::Cluster;
use crate::lab::kubeadm::{shipped, yaml};
use crate::lab::member::{Member, etcdctl, tool};
use crate::lab::process::run;
use crate::lab::sidecar::binary;

#[test]
fn the_cronjobs_snapshot_restores() {
    let mut cluster = Cluster::three().led_by_first();
    cluster[0].admin().put("precious").unwrap();
    cluster[1].kill();
    let mut restored = Member::new("restored");
    let job = &yaml(&std::fs::read_to_string(shipped("backup/cronjob.yaml")).unwrap())[0];
    let words = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["command"]
        .as_array()
        .unwrap();
    let here = |word: &serde_json::Value| {
        word.as_str()
            .unwrap()
            .replace("etcd-peers:2379", &cluster[0].client_url)
            .replace("/backup/$(POD_NAME)", &restored.path("snapshot"))
    };
    run(Command::new(binary())
        .args(words[1..].iter().map(here))
        .env_clear()
        .env("PATH", tool("ETCDCTL_BIN").parent().unwrap()));
    assert_eq!(cluster[2].metric(r#"grpc_server_started_total{grpc_method="Snapshot""#), Some(1.0));

    let member = [
        "--name=restored".into(),
        format!("--initial-cluster=restored={}", restored.peer_url),
        format!("--initial-advertise-peer-urls={}", restored.peer_url),
    ];
    run(etcdctl()
        .args(["snapshot", "restore", "snapshot.db", "--data-dir=data"])
        .args(member)
        .current_dir(restored.folder.path()));
    restored.start();
    restored.until_serving();
    let reply = restored.admin().call(async |client| client.get("key", None).await).unwrap();
    assert_eq!(reply.kvs()[0].value(), b"precious");
}
