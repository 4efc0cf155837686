//! The sidecar finds etcd's process, and takes from it what the settings leave open.

use std::process::Command;

use serde_json::json;

use crate::lab::cluster::Cluster;
use crate::lab::member::{Member, etcd_bin};
use crate::lab::network::Network;
use crate::lab::pki::{P256, Pki};
use crate::lab::process::{Process, said};
use crate::lab::sidecar::{Sidecar, blind, command, serve, unprivileged, url_flags, wrapped};
use crate::lab::{faults, until};

#[track_caller]
fn expect_pid(sidecar: &Sidecar, member: &Member) {
    until(|| {
        let process = &sidecar.status()["process"];
        (process["pid"] == member.process().pid()).then_some(()).ok_or(process.to_string())
    });
}

#[test]
fn each_sidecar_finds_its_own_etcd_whatever_its_rights_and_after_a_restart() {
    let Some(_network) = Network::private() else { return };
    let mut cluster = Cluster::plan(3, |_| ());
    // Its command line says nothing, and its variables are closed to other users.
    cluster[1].env = cluster[1].settings().into_iter().collect();
    (cluster[1].bare, cluster[1].flags) = (true, Vec::new());
    let mut cluster = cluster.started();
    for index in [0, 1] {
        let mut command = serve();
        command.args(url_flags(&cluster[index]));
        let stranger = ["--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL"];
        let sidecars = [unprivileged(&command), wrapped(&command, "setpriv", &stranger), command]
            .map(|mut command| Sidecar::start(&mut command));
        sidecars.iter().for_each(|sidecar| expect_pid(sidecar, &cluster[index]));
        cluster[index].kill();
        sidecars.iter().for_each(|sidecar| sidecar.expect("down", "nothing listens"));
        cluster[index].start();
        sidecars.iter().for_each(|sidecar| expect_pid(sidecar, &cluster[index]));
    }
}

#[test]
fn an_etcd_on_the_same_ports_of_another_network_is_not_ours() {
    let Some(_network) = Network::private() else { return };
    let theirs = Member::single(|_| ());
    let Some(_other) = Network::private() else { return };
    let sidecar = Sidecar::start(&mut unprivileged(serve().args(url_flags(&theirs))));
    sidecar.expect("down", "nothing listens");
}

#[test]
fn a_process_that_is_unseen_or_embedded_is_said_to_be() {
    let Some(_network) = Network::private() else { return };
    let member = Member::new("single");
    let program = member.path("k3s-server");
    std::os::unix::fs::symlink(etcd_bin(), &program).unwrap();
    let mut host = Command::new(program);
    host.envs(member.settings()).current_dir(&member.folder).stderr(std::process::Stdio::null());
    let _host = Process::spawn(&mut host);
    let beside = Sidecar::serving(&member);
    let unseen = Sidecar::start(&mut blind(serve().args(url_flags(&member))));
    for (sidecar, note) in
        [(beside, "etcd is embedded in k3s-server"), (unseen, "no etcd process is visible")]
    {
        until(|| {
            let process = &sidecar.status()["process"];
            let is_said = process["visible"] == false && process["note"].to_string().contains(note);
            is_said.then_some(()).ok_or(process.to_string())
        });
    }
}

/// On 127.0.0.2 and the usual ports, in a network of its own.
fn on_the_nodes_address() -> Member {
    Member::single(|member| {
        [member.client_url, member.peer_url] = [2379, 2380].map(|port| format!("http://127.0.0.2:{port}"));
        member.admin_url = member.client_url.clone();
    })
}

#[test]
fn an_etcd_that_runs_is_not_down_for_settings_that_miss_it() {
    let Some(_network) = Network::private() else { return };
    let mut member = on_the_nodes_address();
    let sidecar = Sidecar::start(&mut unprivileged(&serve()));
    sidecar.expect_lasting("unknown", &format!("etcd runs as process {}", member.process().pid()));
    for question in ["livez", "startupz"] {
        let (code, text) = said(command("probe").arg(question));
        assert_eq!(code, 0, "{text}");
    }
    member.kill();
    sidecar.expect("down", "nothing listens");
}

#[test]
fn what_a_script_computes_is_taken_from_the_process_or_refused() {
    let Some(_network) = Network::private() else { return };
    let member = on_the_nodes_address();
    let script = "IP=$(hostname -i); exec etcd --name single --listen-client-urls http://${IP}:2379";
    for (words, cause) in [
        (json!(["/scripts/start.sh"]), "it runs /scripts/start.sh"),
        (json!(["sh", "-c", script]), "IP is not set"),
    ] {
        let pod = json!({ "kind": "Pod", "spec": { "containers": [{ "name": "etcd", "command": words }] } });
        std::fs::write(member.path("pod.yaml"), pod.to_string()).unwrap();
        let mut command = serve();
        command.arg(format!("--etcd-config={}", member.path("pod.yaml")));
        let (code, text) = said(&mut blind(&command));
        assert!(code == 2 && text.contains(cause), "{text}");
        let sidecar = Sidecar::start(&mut unprivileged(&command));
        sidecar.expect_serving();
        assert!(sidecar.log().contains(&format!("--listen-peer-urls of process {}", member.process().pid())));
    }
}

#[test]
fn peers_with_tls_are_asked_with_etcds_own_files_from_a_plain_loopback() {
    let pki = Pki::new(P256);
    let cluster = Cluster::plan(3, |member| pki.secure(member)).started();
    let mut settings = cluster[0].settings();
    settings.insert(
        "ETCD_LISTEN_CLIENT_URLS".into(),
        format!("{},{}", cluster[0].admin_url, cluster[0].client_url),
    );
    let (code, text) = said(command("status").envs(settings));
    assert!(code == 0 && text.contains("3 of 3"), "{text}");
}

#[test]
fn without_a_sidecar_the_probe_passes_an_etcd_that_is_silent_for_lack_of_cpu() {
    if !crate::lab::cgroup::Cgroup::is_possible() {
        return crate::lab::lacking("root and cgroup v1");
    }
    crate::lab::alone();
    let mut cluster = Cluster::plan(1, |member| _ = member.flag("--max-txn-ops=20000"));
    cluster[0].cgroup = Some(crate::lab::cgroup::Cgroup::create());
    let cluster = cluster.started();
    cluster[0].admin().fill(50, 1000);
    faults::expensive_txn(&cluster);
    until(|| cluster[0].admin().read().err().ok_or("reads still work".into()));
    cluster[0].cgroup.as_ref().unwrap().starve();
    until(|| {
        let (code, text) =
            said(command("probe").args(["livez", "--deadline=2s"]).args(url_flags(&cluster[0])));
        assert_eq!(code, 0, "{text}");
        text.contains("is silent").then_some(()).ok_or(text)
    });
}
