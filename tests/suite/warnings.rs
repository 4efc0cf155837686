//! What is about to fail is found while reads still work.

use std::net::TcpStream;

use etcd_client::{DeleteOptions, WatchOptions};

use crate::lab::cluster::Cluster;
use crate::lab::damage::compact;
use crate::lab::disk::Disk;
use crate::lab::doctor::{commands, contents, doctor, expect, expect_healthy, follow};
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::pki::{P256, Pki, SERVER};
use crate::lab::process::said;
use crate::lab::sidecar::{Sidecar, command, serve, url_flags};
use crate::lab::strace::Delay;
use crate::lab::{alone, free_port, lacking, until, until_true};

#[track_caller]
fn expect_unsafe(sidecar: &Sidecar, reason: &str) {
    until(|| {
        Some(sidecar.get("/safe-to-stop"))
            .filter(|it| it.0 != 503 || !it.1.contains(reason))
            .map_or(Ok(()), |it| Err(it.1))
    });
}

#[test]
fn a_peer_certificate_that_would_keep_it_from_rejoining_makes_it_unsafe_to_stop() {
    let pki = Pki::new(P256);
    let cluster = Cluster::plan(3, |member| {
        member.peer_url = member.peer_url.replace("http:", "https:");
        pki.secure_listener(member, "peer-");
    })
    .started();
    let sidecar = Sidecar::serving(&cluster[0]);
    let readyz = sidecar.watch("/readyz");
    until_true("it is not safe to stop", || sidecar.code("/safe-to-stop") == 200);
    for (dates, names, fault) in [
        ([2001, 2002], SERVER, "expired at 2002-01-01"),
        ([2101, 2102], SERVER, "is not valid before 2101-01-01"),
        ([2001, 2102], "subjectAltName=DNS:elsewhere", "is not for 127.0.0.1"),
    ] {
        pki.issue_for_years("server", dates, names);
        expect_unsafe(&sidecar, &format!("it could not come back: the peer certificate of m0 {fault}"));
        sidecar.expect_metric(r#"finding{problem="certificate_invalid"}"#, 1.0);
        assert!(expect(&mut doctor(&cluster[0]), "certificate_invalid")["cause"].to_string().contains(fault));
    }
    let no_sidecar = format!("--url=127.0.0.1:{}", free_port());
    assert_eq!(said(command("probe").args(["safe-to-stop", &no_sidecar]).envs(cluster[0].settings())).0, 1);
    pki.issue("server", "ca", 10, SERVER);
    until_true("it is not safe to stop", || sidecar.code("/safe-to-stop") == 200);
    assert!(
        sidecar.expect_finding("certificate_expiring")["cause"]
            .to_string()
            .contains("the peer certificate of m0 expires")
    );
    readyz.assert_never_failed();
}

#[test]
fn automatic_certificates_are_nobodys_problem() {
    let cluster = Cluster::plan(3, |member| {
        member.peer_url = member.peer_url.replace("http:", "https:");
        member.flag("--peer-auto-tls=true");
    })
    .started();
    expect_healthy(&cluster[0]);
}

#[test]
fn a_member_that_moved_is_updated_and_an_old_setting_is_not_obeyed() {
    let mut cluster = Cluster::three().led_by_first();
    let old_url = cluster[2].peer_url.clone();
    cluster[0].admin().put("kept").unwrap();
    cluster[2].kill();
    cluster[2].peer_url = format!("http://127.0.0.1:{}", free_port());
    cluster[2].start();
    let sidecar = Sidecar::start(serve().envs(cluster[2].settings()));
    sidecar.expect_finding("address_changed");
    expect_unsafe(&sidecar, &format!("its peers have it at {old_url}"));
    follow(&expect(&mut doctor(&cluster[2]), "address_changed"), &mut cluster[2]);
    expect_healthy(&cluster[2]);
    assert_eq!(contents(&cluster[2]), [(b"key".into(), b"kept".into())]);
    let finding =
        expect(doctor(&cluster[2]).env("ETCD_INITIAL_ADVERTISE_PEER_URLS", old_url), "address_changed");
    assert!(commands(&finding).is_empty(), "{finding}");
}

#[test]
fn a_full_disk_is_found_and_makes_it_unsafe_to_stop() {
    if !Disk::is_possible() {
        return lacking("root and loop devices");
    }
    let mut cluster = Cluster::plan(3, |_| ());
    cluster[0].disk = Some(Disk::mount(cluster[0].path("data")));
    let cluster = cluster.started();
    let sidecar = Sidecar::serving(&cluster[0]);
    let filler = cluster[0].path("data/filler");
    let _ = std::process::Command::new("fallocate").args(["-l", "2G", &filler]).output().unwrap();
    assert!(sidecar.expect_finding("disk_space_low")["cause"].to_string().contains("The disk of m0 has"));
    expect(&mut doctor(&cluster[0]), "disk_space_low");
    expect_unsafe(&sidecar, "it could not come back: its disk has");
    std::fs::remove_file(filler).unwrap();
    sidecar.expect_metric(r#"finding{problem="disk_space_low"}"#, 0.0);
}

#[test]
fn a_db_that_is_mostly_free_is_defragmented_with_the_leader_last() {
    alone();
    let mut cluster = Cluster::three().led_by_first();
    let admin = cluster[0].admin();
    for key in 0..40 {
        until(|| admin.call(async |client| client.put(format!("big/{key}"), vec![0; 1_000_000], None).await));
    }
    until(|| {
        admin.call(async |client| client.delete("big/", Some(DeleteOptions::new().with_prefix())).await)
    });
    compact(&cluster[0]);
    let findings = until(|| {
        // The pages are counted as free only at a later commit.
        admin.put("kept")?;
        let text = said(doctor(&cluster[0]).arg("--output=json")).1;
        let mut findings =
            serde_json::from_str::<serde_json::Value>(&text).unwrap()["findings"].as_array().unwrap().clone();
        findings.retain(|finding| finding["problem"] == "fragmented");
        (findings.len() == 3).then_some(findings).ok_or(text)
    });
    assert!(commands(&findings[2])[0].contains(&cluster[cluster.leader()].client_url));
    findings.iter().for_each(|finding| follow(finding, &mut cluster[0]));
    expect_healthy(&cluster[0]);
    assert_eq!(contents(&cluster[1]), [(b"key".into(), b"kept".into())]);
}

#[test]
fn a_history_that_is_never_compacted_fills_the_quota_and_is_cured() {
    let mut member = Member::single(|member| _ = member.flag("--quota-backend-bytes=8000000"));
    let sidecar = Sidecar::serving(&member);
    let write = async |client: &mut etcd_client::Client| {
        while client.status().await?.db_size() < 6_500_000 {
            futures_util::future::join_all(
                [(); 50].map(async |()| client.clone().put("key", vec![1; 1000], None).await),
            )
            .await;
        }
        Ok(())
    };
    member.admin().call_within(std::time::Duration::from_secs(60), write).unwrap();
    let before = contents(&member);
    sidecar.expect_finding("quota_near");
    follow(&sidecar.expect_finding("compaction_stalled"), &mut member);
    let finding = until(|| {
        member.admin().put(before[0].1.clone())?;
        Some(sidecar.expect_finding("quota_near"))
            .filter(|it| !commands(it).is_empty())
            .ok_or("no room is free yet".into())
    });
    follow(&finding, &mut member);
    expect_healthy(&member);
    assert_eq!(contents(&member), before);
}

#[test]
fn few_descriptors_are_found_before_clients_are_kept_out() {
    let mut member = Member::new("single");
    member.descriptors = Some(350);
    member.start();
    expect_healthy(&member);
    let _idle: Vec<_> =
        (0..150).map(|_| TcpStream::connect(&member.client_url["http://".len()..]).unwrap()).collect();
    assert!(
        expect(&mut doctor(&member), "descriptors_low")["cause"]
            .to_string()
            .contains("takes no client beyond 200")
    );
}

#[test]
fn elections_and_restarts_that_keep_coming_are_found_and_doctor_hears_of_them() {
    let mut cluster = Cluster::three().led_by_first();
    let sidecar = Sidecar::serving(&cluster[2]);
    let ids = [0, 1].map(|index| cluster[index].admin().id());
    for round in 1..=5 {
        let before = sidecar.metric("leader_changes_total");
        until(|| {
            cluster[cluster.leader()].admin().call(async |client| client.move_leader(ids[round % 2]).await)
        });
        until_true("the election is not counted", || sidecar.metric("leader_changes_total") > before);
    }
    sidecar.expect_metric(r#"finding{problem="leader_churn"}"#, 1.0);
    expect(&mut doctor(&cluster[0]), "leader_churn");
    for _ in 0..3 {
        cluster[2].kill();
        sidecar.expect("down", "");
        cluster[2].start();
        sidecar.expect_serving();
    }
    sidecar.expect_finding("crash_loop");
    assert!(
        said(doctor(&cluster[2]).args(["--url", &sidecar.address]))
            .1
            .contains("[crash_loop] etcd on m2 started 3 times")
    );
}

#[test]
fn with_no_settings_doctor_gives_the_view_of_the_sidecar() {
    let Some(_network) = Network::private() else { return };
    let member = Member::single(|_| ());
    let sidecar = Sidecar::start_at(serve().args(url_flags(&member)), "127.0.0.1:2385");
    until_true("no members yet", || sidecar.status()["cluster"].is_object());
    let (code, text) = said(&mut command("doctor"));
    assert!(code == 0 && text.starts_with("No problem found. So says the sidecar"), "{text}");
}

#[test]
fn a_watcher_that_does_not_read_is_found() {
    alone();
    let member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    member.admin().in_background(async |client| {
        let mut watch = client.watch("key", None).await.unwrap();
        for _ in 0..100 {
            watch.watch("key", Some(WatchOptions::new())).await.unwrap();
        }
        std::future::pending().await
    });
    until_true("no watcher is slow", || {
        member.admin().put(vec![0; 50_000]).is_ok()
            && member.metric("etcd_debugging_mvcc_slow_watcher_total") > Some(0.0)
    });
    sidecar.expect_finding("slow_watchers");
    expect(&mut doctor(&member), "slow_watchers");
}

#[test]
fn the_canary_finds_a_stuck_wal_in_an_idle_cluster_and_leaves_no_stream_open() {
    let mut cluster = Cluster::three().led_by_first();
    let sidecar = Sidecar::with(&cluster[1], &["--canary=/canary", "--stall-timeout=8s"]);
    let count = |method: &str| {
        cluster[1].metric(&format!("grpc_server_started_total{{grpc_method=\"{method}\"")).unwrap_or(0.0)
    };
    until_true("too few rounds", || {
        ["Put", "Watch", "LeaseKeepAlive"].iter().all(|method| count(method) >= 3.0)
    });
    assert!(count("LeaseGrant") == 1.0 && contents(&cluster[0])[0].0 == b"/canary");
    until_true("a stream stays open", || {
        cluster[1].metric("etcd_debugging_mvcc_watch_stream_total") == Some(0.0)
    });
    assert_eq!(sidecar.metric(r#"finding{problem="write_stuck"}"#), 0.0);
    let wal = cluster[1].wal();
    cluster[1].delay(Delay::sync(wal));
    sidecar.expect_finding("write_stuck");
    sidecar.expect("wedged", "");
}

#[test]
fn a_canary_that_may_not_write_is_only_a_warning() {
    let member = Member::single(|member| _ = member.flag("--bcrypt-cost=4"));
    member.admin().enable_auth("password");
    std::fs::write(member.path("password"), "password").unwrap();
    let sidecar = Sidecar::with(
        &member,
        &["--canary=/canary", "--user=vitals", "--password-file", &member.path("password")],
    );
    sidecar.expect_warning("--canary is refused: etcdserver: permission denied");
    sidecar.expect_lasting("serving", "");
    assert!(!sidecar.status()["findings"].to_string().contains("_stuck"));
}
