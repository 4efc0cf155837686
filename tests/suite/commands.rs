//! `status` and `endpoints`, with no sidecar.

use std::process::Command;

use nix::sched::{CloneFlags, unshare};
use serde_json::{Value, json};

use crate::lab::admin::ROOT_PASSWORD;
use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::pki::{P256, Pki};
use crate::lab::process::{output, run, said};
use crate::lab::sidecar::command;
use crate::lab::until;

fn sorted(list: &str) -> Vec<&str> {
    let mut urls: Vec<_> = list.trim().split(',').collect();
    urls.sort();
    urls
}

#[test]
fn status_shows_every_member_even_with_the_local_one_down() {
    let mut cluster =
        Cluster::plan(3, |member| _ = member.flag("--quota-backend-bytes=1048576")).started().led_by_first();
    let settings = cluster[2].settings();
    let status = |flags: &[&str]| said(command("status").envs(settings.clone()).args(flags));
    let (code, table) = status(&[]);
    let (minor, patch) = crate::lab::member::version();
    let row = format!("m0 {:x} leader serving 0 0.0 of 1 MiB", cluster[0].admin().id());
    let line = table.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        code == 0
            && line.ends_with(&format!("- 3.{minor}.{patch}"))
            && line.starts_with(&row[..row.find(" 0 ").unwrap()]),
        "{table}"
    );
    assert!(
        table.ends_with("3 of 3 voters are serving, and quorum is 2: the cluster can take 1 more failure.\n")
    );

    cluster[2].kill();
    cluster[0].exhaust_quota();
    let (code, text) = status(&["--output=json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    let member =
        |name| report["members"].as_array().unwrap().iter().find(|member| member["name"] == name).unwrap();
    assert_eq!((code, &report["failures_tolerated"], &member("m2")["state"]), (0, &json!(0), &json!("down")));
    assert_eq!(
        (&member("m0")["alarms"], &member("m0")["db_quota_bytes"]),
        (&json!(["NOSPACE"]), &json!(1048576))
    );
    cluster[1].freeze();
    assert_eq!(status(&["--timeout=1s"]).0, 1);
}

#[test]
fn status_works_through_tls_and_auth() {
    let pki = Pki::new(P256);
    let cluster = Cluster::plan(3, |member| pki.secure(member.flag("--bcrypt-cost=4"))).started();
    cluster[0].admin().enable_auth("unused");
    pki.write("password", ROOT_PASSWORD);
    let login = ["--user=root".into(), format!("--password-file={}", pki.path("password"))];
    let expect_healthy = |command: &mut Command| {
        until(|| Some(said(command).1).filter(|table| !table.contains("3 of 3")).map_or(Ok(()), Err))
    };
    expect_healthy(command("status").envs(cluster[0].settings()).args(pki.flags("vitals")));
    expect_healthy(
        command("status").args(["--endpoint", &cluster[0].admin_url]).args(pki.flags("vitals")).args(login),
    );
}

#[test]
fn a_wrong_password_is_tried_once_and_named() {
    let member = Member::single(|member| _ = member.flag("--bcrypt-cost=4"));
    member.admin().enable_auth("unused");
    std::fs::write(member.path("password"), "wrong horse").unwrap();
    let logins = || member.metric(r#"grpc_server_started_total{grpc_method="Authenticate""#).unwrap();
    let before = logins();
    let (code, text) = said(command("status").envs(member.settings()).args([
        "--user=root",
        "--password-file",
        &member.path("password"),
    ]));
    assert!(code == 0 && text.contains("1 of 1 voters") && !text.contains("horse"), "{text}");
    // Older versions give their Status and member list to anyone, and so never ask for a login.
    let is_asked = !matches!(crate::lab::member::version(), (4, ..=41) | (5, ..=27));
    assert_eq!(text.contains("cannot log in: etcdserver: authentication failed"), is_asked, "{text}");
    assert_eq!(logins() - before, f64::from(is_asked));
}

#[test]
fn a_password_meant_for_tls_is_not_sent_to_a_peer_without_it() {
    let pki = Pki::new(P256);
    let cluster = Cluster::plan(2, |member| {
        if member.name == "m0" {
            pki.secure(member);
        }
    })
    .started();
    cluster[0].admin().enable_auth("unused");
    pki.write("password", ROOT_PASSWORD);
    // The certificate is enough for m0, so only the plain peer can ask for a login.
    let login = ["--user=root".into(), format!("--password-file={}", pki.path("password"))];
    run(command("status").envs(cluster[0].settings()).args(pki.flags("vitals")).args(login));
    assert_eq!(cluster[1].metric(r#"grpc_server_started_total{grpc_method="Authenticate""#), Some(0.0));
}

#[test]
fn endpoints_are_the_ready_voters_found_from_any_one() {
    let mut cluster = Cluster::three().led_by_first();
    let learner = cluster.add(true);
    cluster[learner].start();
    cluster[learner].admin().id();
    cluster[1].kill();
    let ready = format!("{},{}", cluster[0].client_url, cluster[2].client_url);
    let dead_first = format!("{},{}/", cluster[1].client_url, cluster[2].client_url);
    let initial = &cluster[0].settings()["ETCD_INITIAL_CLUSTER"];
    for (name, value) in [
        ("ETCD_VITALS_ENDPOINT", &dead_first),
        ("ETCDCTL_ENDPOINTS", &cluster[0].client_url),
        ("ETCD_INITIAL_CLUSTER", initial),
    ] {
        assert_eq!(sorted(&run(command("endpoints").env(name, value))), sorted(&ready), "{name}");
    }
    let best =
        |args: &[&str]| said(command("endpoints").args(["--best", "--endpoint", &dead_first]).args(args));
    assert_eq!(best(&["-o", "json"]), (0, format!("{}\n", json!({ "endpoints": [cluster[2].client_url] }))));
    assert_eq!(
        best(&["--", "/bin/sh", "-c", "echo $ETCDCTL_ENDPOINTS; exit 7"]),
        (7, format!("{}\n", cluster[2].client_url))
    );
    assert_eq!(best(&["--", "/no/such/program"]).0, 2);
}

#[test]
fn a_headless_name_and_the_three_ways_to_find_nothing() {
    let Some(_network) = Network::private() else { return };
    let mut cluster = Cluster::plan(3, |member| {
        member.client_url = format!("http://127.0.1.{}:2379", member.name.replace('m', "1"));
        member.admin_url = member.client_url.clone();
    })
    .started()
    .led_by_first();
    // This thread's own /etc/hosts stands in for the cluster's DNS.
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    std::fs::write(cluster[0].path("hosts"), "127.0.1.11 peers\n127.0.1.12 peers\n127.0.1.10 peers\n")
        .unwrap();
    run(Command::new("mount").args(["--make-rprivate", "/"]));
    run(Command::new("mount").args(["--bind", &cluster[0].path("hosts"), "/etc/hosts"]));
    let endpoints = |value: &str| {
        said(command("endpoints").env("RESOLV_MULTI", "on").args(["--timeout=2s", "--endpoint", value]))
    };
    cluster[1].freeze();
    assert_eq!(sorted(&endpoints("peers").1), ["http://127.0.1.10:2379", "http://127.0.1.12:2379"]);

    cluster[2].kill();
    for (value, code, message) in [
        ("", 2, "nothing was configured: "),
        ("absent.invalid", 1, "the name does not resolve: http://absent.invalid:2379"),
        ("peers", 1, "no member is healthy: m"),
    ] {
        let answer = endpoints(value);
        assert!(answer.0 == code && answer.1.starts_with(&format!("etcd-vitals: {message}")), "{answer:?}");
    }
}

#[test]
fn a_member_that_has_become_another_cluster_is_never_offered() {
    let mut cluster = Cluster::three().led_by_first();
    let alone = format!("--initial-cluster=m2={}", cluster[2].peer_url);
    cluster[2].kill();
    std::fs::remove_dir_all(cluster[2].path("data")).unwrap();
    cluster[2].flag(alone).start();
    cluster[2].until_serving();
    let urls = |order: &[usize]| {
        Vec::from_iter(order.iter().map(|index| cluster[*index].client_url.as_str())).join(",")
    };

    let offered = run(command("endpoints").args(["--endpoint", &urls(&[0])]));
    assert_eq!(sorted(&offered), sorted(&urls(&[0, 1])));
    let (code, table) = said(command("status").args(["--endpoint", &urls(&[0])]));
    assert!(
        code == 1 && table.contains("m2 belongs to another cluster") && table.contains("2 of 3 voters"),
        "{table}"
    );
    let (code, text) = said(command("endpoints").args(["--best", "--endpoint", &urls(&[2, 0, 1])]));
    assert!(code == 1 && text.contains("two clusters answer"), "{text}");
    let refused = output(command("endpoints").args(["--output=json", "--endpoint", &urls(&[2, 0, 1])]));
    assert_eq!(serde_json::from_slice::<Value>(&refused.stdout).unwrap(), json!({ "endpoints": [] }));
}
