//! The command lines of the released manifests, run beside real etcd. Only addresses and paths are moved.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::lab::kubeadm::yaml;
use crate::lab::member::{Member, tool};
use crate::lab::pki::{P256, Pki};
use crate::lab::process::{run, said};
use crate::lab::sidecar::{Sidecar, binary};
use crate::lab::{free_port, until_true};

/// Every list in a manifest that is a command line of ours, from the subcommand on.
fn command_lines(value: &Value, found: &mut Vec<Vec<String>>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|field| command_lines(field, found)),
        Value::Array(items) => {
            let is_ours = |word: &&str| ["serve", "probe", "install", "endpoints"].contains(word);
            let words = items.iter().filter_map(Value::as_str).skip_while(|word| !is_ours(word));
            found.extend(Some(words.map(String::from).collect::<Vec<_>>()).filter(|words| !words.is_empty()));
            items.iter().for_each(|item| command_lines(item, found));
        }
        _ => {}
    }
}

fn read(file: &Path) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(file).unwrap();
    let mut found = Vec::new();
    match text.lines().find_map(|line| line.strip_prefix("ExecStart=")) {
        Some(line) => command_lines(&Value::from_iter(line.split(' ')), &mut found),
        None => command_lines(&yaml(&text).into(), &mut found),
    }
    assert!(!found.is_empty(), "{file:?}");
    found
}

/// Makes a command of a manifest's words, in the member's variables.
fn moved(words: &[String], member: &Member, address: &str, more: &[(&str, String)]) -> Command {
    let mut moves = vec![
        ("/opt/etcd-vitals", member.path("opt")),
        ("http://etcd-vitals:2385", address.into()),
        ("--listen=:2385", format!("--listen={address}")),
        ("--metrics-listen=:2386", format!("--metrics-listen=:{}", free_port())),
        ("http://etcd:2379", member.client_url.clone()),
        ("http://etcd:2381", member.metrics_url.clone()),
        ("etcd-peers:2379", member.client_url.clone()),
        ("/backup/$(POD_NAME)", member.path("snapshot")),
        (
            r#"{{ include "etcd.clientProtocol" . }}://127.0.0.1:{{ .Values.containerPorts.client }}"#,
            member.client_url.clone(),
        ),
        (
            r#"{{ include "etcd.peerProtocol" . }}://127.0.0.1:{{ .Values.containerPorts.peer }}"#,
            member.peer_url.clone(),
        ),
        ("http://127.0.0.1:{{ .Values.containerPorts.metrics }}", member.metrics_url.clone()),
    ];
    moves.extend_from_slice(more);
    let mut command = Command::new(binary());
    command.args(
        words.iter().map(|word| moves.iter().fold(word.clone(), |word, (from, to)| word.replace(from, to))),
    );
    command.env_clear().env("ETCD_VITALS_LISTEN", address).env("ETCD_VITALS_URL", address);
    // With none of these, a kubeadm pod has only its manifest to go by.
    command.envs(member.settings().into_iter().filter(|_| more.is_empty()));
    command
}

fn try_pod(file: &Path, mut member: Member, more: &[(&str, String)]) {
    let address = format!("127.0.0.1:{}", free_port());
    let commands = |subcommand: &str, member: &Member| -> Vec<Command> {
        let lines = read(file).into_iter().filter(|words| words[0] == subcommand);
        lines.map(|words| moved(&words, member, &address, more)).collect()
    };
    let sidecar = Sidecar::start_at(&mut commands("serve", &member)[0], &address);
    sidecar.expect_serving();
    assert_eq!(sidecar.status()["second_hand"], false, "{file:?}");
    for mut probe in commands("probe", &member) {
        let (code, text) = said(&mut probe);
        assert!(
            code == 0 && text.contains(" ok: serving") && !text.contains("no sidecar"),
            "{file:?}: {text}"
        );
        assert!(Path::new(&member.path("opt/etcd-vitals")).exists(), "{file:?}");
    }
    member.kill();
    until_true("/livez passes", || sidecar.code("/livez") == 503);
    for mut probe in commands("probe", &member) {
        assert_eq!(said(&mut probe).0, 1, "{file:?}");
    }
}

#[test]
fn the_released_pods_and_units_work() {
    for release in super::releases() {
        for file in ["statefulset.yaml", "values.yaml", "compose.yaml", "etcd-vitals.service"] {
            try_pod(&release.join(file), Member::single(|_| ()), &[]);
        }
    }
}

#[test]
fn the_released_kubeadm_patch_works() {
    for release in super::releases() {
        let pki = Pki::new(P256);
        let member = Member::single(|member| pki.secure(member));
        let flag = |(name, value): (String, String)| {
            format!("--{}={value}", name[5..].to_lowercase().replace('_', "-"))
        };
        let command: Vec<_> =
            ["etcd".into()].into_iter().chain(member.settings().into_iter().map(flag)).collect();
        let pod =
            json!({ "kind": "Pod", "spec": { "containers": [{ "name": "etcd", "command": command }] } });
        std::fs::write(member.path("etcd.yaml"), pod.to_string()).unwrap();
        let files = [
            ("/etc/kubernetes/manifests/etcd.yaml", member.path("etcd.yaml")),
            ("/pki/ca.crt", pki.path("ca.crt")),
            ("/pki/healthcheck-client", pki.path("vitals")),
        ];
        try_pod(&release.join("etcd+strategic.yaml"), member, &files);
    }
}

#[test]
fn the_released_backup_job_works() {
    for release in super::releases() {
        let member = Member::single(|_| ());
        for words in read(&release.join("cronjob.yaml")) {
            let mut command = moved(&words, &member, "unused", &[]);
            run(command.env_clear().env("PATH", tool("ETCDCTL_BIN").parent().unwrap()));
        }
        assert!(["opt/etcd-vitals", "snapshot.db"].iter().all(|file| Path::new(&member.path(file)).exists()));
    }
}
