//! The sidecar finds real etcd through etcd's own configuration.

use std::process::Command;

use crate::lab::free_port;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::pki::{CLIENT, P256, Pki};
use crate::lab::process::run;
use crate::lab::sidecar::{Sidecar, serve};

#[track_caller]
fn expect_first_hand(sidecar: &Sidecar) {
    sidecar.expect_serving();
    sidecar.expect_metric("db_quota_bytes", 2147483648.0);
    assert_eq!(sidecar.metric("second_hand"), 0.0);
}

fn started_bare(mut member: Member) -> Member {
    member.bare = true;
    member.start();
    member
}

#[test]
fn from_the_variables_that_etcd_itself_was_given() {
    // Private, since etcd listens on every interface here.
    let Some(_network) = Network::private() else { return };
    for host in ["0.0.0.0", "[::]", "[::1]", "localhost"] {
        let mut member = Member::new("single");
        let url = || format!("http://{host}:{}", free_port());
        member.env = ["LISTEN_CLIENT", "LISTEN_METRICS", "LISTEN_PEER", "ADVERTISE_CLIENT"]
            .map(|name| (format!("ETCD_{name}_URLS"), url()))
            .into();
        let mut member = started_bare(member);
        let proxy = format!("http://127.0.0.1:{}", free_port());
        let sidecar = Sidecar::start(
            serve()
                .envs(member.env.clone())
                .envs(["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, &proxy))),
        );
        expect_first_hand(&sidecar);
        assert!(sidecar.log().contains(r#"from="ETCD_LISTEN_METRICS_URLS""#));
        member.kill();
        sidecar.expect("down", "nothing listens");
    }
}

#[test]
fn from_etcds_config_file() {
    let Some(_network) = Network::private() else { return };
    let mut member = Member::new("single");
    let config = member.path("etcd.yml");
    std::fs::write(&config, include_str!("../fixtures/etcd.yml").replace("/srv/store", "data")).unwrap();
    member.flag(format!("--config-file={config}"));
    let _member = started_bare(member);
    expect_first_hand(&Sidecar::start(serve().arg(format!("--etcd-config={config}"))));
}

#[test]
fn from_a_static_pod_with_kubeadms_healthcheck_certificate() {
    let Some(_network) = Network::private() else { return };
    run(Command::new("ip").args(["address", "add", "192.0.2.7/32", "dev", "lo"]));
    let pki = Pki::new("-algorithm RSA");
    pki.issue("healthcheck-client", "ca", 365, CLIENT);
    let pod = include_str!("../fixtures/static-pod.yaml")
        .replace("/etc/kubernetes/pki/etcd/", &pki.path(""))
        .replace("/var/lib/etcd", "data");
    pki.write("etcd.yaml", &pod);
    let mut member = Member::new("single");
    member.flags = pod.lines().filter_map(|line| Some(line[line.find("--")?..].into())).collect();
    let _member = started_bare(member);
    let config = format!("--etcd-config={}", pki.path("etcd.yaml"));
    expect_first_hand(&Sidecar::start(serve().arg(&config)));
    expect_first_hand(&Sidecar::start(serve().arg(&config).args(pki.flags("healthcheck-client"))));
}

#[test]
fn from_etcdctls_variables() {
    let pki = Pki::new(P256);
    let member = Member::single(|member| pki.secure(member));
    let files = [("ETCDCTL_CACERT", "ca.crt"), ("ETCDCTL_CERT", "vitals.crt"), ("ETCDCTL_KEY", "vitals.key")];
    let endpoint = member.client_url.trim_start_matches("https://");
    expect_first_hand(&Sidecar::start(
        serve().envs(files.map(|(name, file)| (name, pki.path(file)))).env("ETCD_VITALS_ENDPOINT", endpoint),
    ));
}

#[test]
fn over_a_unix_socket() {
    let mut member = Member::single(|member| member.client_url = "unix://localhost:1".into());
    let sidecar = Sidecar::start(serve().arg(format!("--endpoint=unix://{}", member.path("localhost:1"))));
    expect_first_hand(&sidecar);
    expect_first_hand(&Sidecar::start(
        serve().env("ETCD_LISTEN_CLIENT_URLS", &member.client_url).current_dir(member.folder.path()),
    ));
    member.kill();
    sidecar.expect("down", "unix://");
}
