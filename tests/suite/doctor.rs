//! The doctor names the cause, and its printed commands cure it.

use etcd_client::{AlarmAction, AlarmType};

use crate::lab::cluster::Cluster;
use crate::lab::damage::change_a_value;
use crate::lab::doctor::{commands, contents, cure, doctor, expect, expect_healthy, follow, shell};
use crate::lab::member::Member;
use crate::lab::pki::{CLIENT, P256, Pki};
use crate::lab::process::{run, said};
use crate::lab::sidecar::command;
use crate::lab::until;

fn fourth(cluster: &Cluster, state: &str) -> Member {
    let mut member = Member::new("it's-new");
    let initial =
        format!("{},{}={}", cluster[0].settings()["ETCD_INITIAL_CLUSTER"], member.name, member.peer_url);
    member.flag(format!("--initial-cluster={initial}")).flag(format!("--initial-cluster-state={state}"));
    member
}

#[test]
fn a_healthy_cluster_has_no_findings_and_is_not_changed() {
    let cluster = Cluster::three();
    expect_healthy(&cluster[0]);
    let version = format!("etcd_cluster_version{{cluster_version=\"3.{}", crate::lab::member::version().0);
    crate::lab::until_true("the cluster version is not set", || cluster[0].metric(&version) == Some(1.0));
    let index = || cluster[0].metric("etcd_server_proposals_committed_total");
    let before = index();
    assert!(run(&mut doctor(&cluster[0])).starts_with("No problem found. 3 of 3 voters"));
    assert_eq!(index(), before);
}

#[test]
fn a_member_that_was_never_added() {
    let cluster = Cluster::three();
    let mut member = fourth(&cluster, "existing");
    member.start_and_see_it_exit();
    let text = said(&mut doctor(&member)).1;
    assert!(
        text.starts_with("[not_a_member] it's-new is not a member yet")
            && text.contains(" member add \"it's-new\" --peer-urls="),
        "{text}"
    );
    cure(&mut member, "not_a_member", &cluster[0]);
}

#[test]
fn a_new_member_that_would_bootstrap_beside_a_running_cluster() {
    let cluster = Cluster::three();
    let mut member = fourth(&cluster, "new");
    std::fs::create_dir(member.path("data")).unwrap();
    cure(&mut member, "new_beside_running", &cluster[0]);
}

#[test]
fn a_member_that_was_added_and_has_the_wrong_initial_cluster() {
    let mut cluster = Cluster::three();
    cluster.add(false);
    let finding = expect(&mut doctor(&cluster[0]), "never_started");
    let cause = format!(
        "at {} was added and never started. It counts as a voter, so quorum is 3 of 4 and the cluster can take 0",
        cluster[3].peer_url
    );
    assert!(finding["cause"].as_str().unwrap().contains(&cause), "{finding}");
    let [peer, .., member] = &mut cluster[..] else { unreachable!() };
    member
        .flag(format!("--initial-cluster=m0={},m3={}", peer.peer_url, member.peer_url))
        .start_and_see_it_exit();
    cure(member, "initial_cluster_differs", peer);
}

#[test]
fn a_member_that_was_added_and_is_not_wanted() {
    let mut cluster = Cluster::three();
    cluster.add(false);
    follow(&expect(&mut doctor(&cluster[0]), "never_started"), &mut cluster[0]);
    expect_healthy(&cluster[0]);
}

#[test]
fn a_member_that_was_removed_and_has_its_data() {
    let mut cluster = Cluster::three().led_by_first();
    let [peer, _, member] = &mut cluster[..] else { unreachable!() };
    let id = member.admin().id();
    until(|| peer.admin().call(async |client| client.member_remove(id).await));
    member.kill();
    member.start_and_see_it_exit();
    cure(member, "removed", peer);
    assert!(std::fs::exists(member.path(&format!("data/member.was-{id:x}/wal"))).unwrap());
}

#[test]
fn a_log_in_a_folder_of_its_own_is_moved_aside_too() {
    let mut cluster =
        Cluster::plan(3, |member| _ = member.flag("--wal-dir=own-wal")).started().led_by_first();
    let [peer, _, member] = &mut cluster[..] else { unreachable!() };
    let id = member.admin().id();
    until(|| peer.admin().call(async |client| client.member_remove(id).await));
    member.kill();
    cure(member, "removed", peer);
}

#[test]
fn nobody_is_told_to_give_up_its_data_for_a_cluster_without_quorum() {
    let mut cluster = Cluster::three();
    cluster[1..].iter_mut().for_each(Member::kill);
    std::fs::remove_dir_all(cluster[2].path("data")).unwrap();
    cluster[2].flag("--initial-cluster-token=other").start();
    expect(&mut doctor(&cluster[0]), "cluster_id_mismatch");
    let (_, text) = said(&mut doctor(&cluster[0]));
    assert!(text.contains("[no_quorum]") && !text.contains("mv ") && !text.contains("etcdctl"), "{text}");
}

#[test]
fn a_cure_runs_in_a_shell_that_has_etcdctls_variables() {
    let pki = Pki::new(P256);
    let member = Member::single(|member| pki.secure(member));
    member.admin().put("a revision to compact").unwrap();
    member.admin().alarm(AlarmAction::Activate, AlarmType::Nospace, member.admin().id());
    let variables = [
        ("ETCDCTL_ENDPOINTS", format!("https://127.0.0.1:{}", crate::lab::free_port())),
        ("ETCDCTL_CERT", pki.path("vitals.crt")),
        ("ETCDCTL_KEY", pki.path("vitals.key")),
    ];
    for line in commands(&expect(doctor(&member).envs(variables.clone()), "nospace")) {
        run(shell(line).envs(variables.clone()));
    }
    member.admin().put("room again").unwrap();
}

#[test]
fn alarms_are_found_without_a_login_and_nospaces_cure_does_not_clear_corrupt() {
    let mut member = Member::single(|member| _ = member.flag("--bcrypt-cost=4"));
    member.admin().enable_auth("unused");
    member.auth = true;
    let id = member.admin().id();
    for alarm in [AlarmType::Nospace, AlarmType::Corrupt] {
        member.admin().alarm(AlarmAction::Activate, alarm, id);
    }
    expect(&mut doctor(&member), "corrupt");
    let (_, text) = said(&mut doctor(&member));
    assert!(text.split_once("[nospace]").unwrap().1.contains("before you disarm"), "{text}");
    assert_eq!(said(command("endpoints").envs(member.settings())).0, 1);
}

#[test]
fn a_member_whose_data_was_wiped() {
    for state in ["new", "existing"] {
        let mut cluster = Cluster::three().led_by_first();
        let [peer, _, member] = &mut cluster[..] else { unreachable!() };
        member.kill();
        std::fs::remove_dir_all(member.path("data/member")).unwrap();
        member.flag(format!("--initial-cluster-state={state}")).start_and_see_it_exit();
        cure(member, "data_lost", peer);
    }
}

#[test]
fn a_member_with_another_cluster_id() {
    let mut cluster = Cluster::plan(3, |_| ());
    cluster[2].flag("--initial-cluster-token=other").start();
    cluster[..2].iter_mut().for_each(Member::start);
    let [peer, _, member] = &mut cluster[..] else { unreachable!() };
    let theirs =
        until(|| peer.admin().call(async |client| client.status().await)).header().unwrap().cluster_id();
    let cause = cure(member, "cluster_id_mismatch", peer)["cause"].to_string();
    assert!(
        cause.starts_with("\"m2 is in cluster ")
            && cause.contains(&format!(", and m0, m1 in cluster {theirs:x}.")),
        "{cause}"
    );
}

#[test]
fn a_member_that_waits_for_quorum() {
    let Some(_network) = crate::lab::network::Network::private() else { return };
    let mut cluster = Cluster::plan(5, |member| {
        if member.name == "m4" {
            member.peer_url = "http://absent.invalid:2380".into();
        }
    });
    cluster[..2].iter_mut().for_each(Member::start);
    until(|| {
        let cause = expect(doctor(&cluster[0]).arg("--timeout=1s"), "no_quorum")["cause"].to_string();
        let parts = [
            "2 of 5 voters run, and 1 more must",
            &format!("m2 (down: never started) at {}", cluster[2].peer_url),
            "m4 (unknown: the name does not resolve",
        ];
        parts.iter().all(|part| cause.contains(part)).then_some(()).ok_or(cause)
    });
}

#[test]
fn nospace() {
    let mut cluster = Cluster::plan(3, |member| _ = member.flag("--quota-backend-bytes=2097152")).started();
    cluster[0].exhaust_quota();
    let finding = expect(&mut doctor(&cluster[0]), "nospace");
    let verbs: Vec<_> = commands(&finding).iter().map(|line| line.split(' ').nth(2).unwrap()).collect();
    assert_eq!(verbs, ["compact", "defrag", "defrag", "defrag", "alarm"]);
    assert!(commands(&finding)[3].contains(&cluster[cluster.leader()].client_url));
    assert!(commands(&finding)[..4].iter().all(|line| line.contains("--command-timeout=30m")));
    let before = contents(&cluster[0]);
    cluster[2].kill();
    cluster[0].until_serving();
    let finding = until(|| {
        let text = said(doctor(&cluster[0]).arg("--output=json")).1;
        let all = serde_json::from_str::<serde_json::Value>(&text).unwrap()["findings"].clone();
        all.as_array()
            .unwrap()
            .iter()
            .find(|it| it["problem"] == "nospace" && commands(it).len() == 4)
            .cloned()
            .ok_or(text)
    });
    assert!(!commands(&finding).concat().contains(&cluster[2].client_url));
    follow(&finding, &mut cluster[0]);
    assert_eq!(contents(&cluster[0]), before);
    cluster[0].admin().put("room again").unwrap();
}

#[test]
fn a_corrupt_alarm_that_names_a_sound_member_does_not_get_it_replaced() {
    let mut cluster = Cluster::three().led_by_first();
    change_a_value(&mut cluster, 2);
    let (before, id) = (contents(&cluster[0]), cluster[1].admin().id());
    cluster[0].admin().alarm(AlarmAction::Activate, AlarmType::Corrupt, id);
    let finding = expect(&mut doctor(&cluster[1]), "corrupt");
    assert!(
        commands(&finding).is_empty() && finding["steps"].to_string().contains("doctor --deep"),
        "{finding}"
    );
    let text = said(doctor(&cluster[1]).arg("--deep")).1;
    assert!(text.starts_with("[diverged] The data of m2") && !text.contains("etcdctl"), "{text}");
    let member = &mut cluster[2];
    let finding = expect(doctor(member).arg("--deep"), "diverged");
    member.kill();
    follow(&finding, member);
    member.start();
    let disarm = until(|| {
        Some(expect(doctor(member).arg("--deep"), "corrupt"))
            .filter(|it| !commands(it).is_empty())
            .ok_or("no command".into())
    });
    follow(&disarm, member);
    follow(&expect(&mut doctor(member), "learner_caught_up"), member);
    expect_healthy(member);
    assert!(cluster.iter().all(|member| contents(member) == before));
}

#[test]
fn a_running_member_outranks_whatever_folder_is_read() {
    let (cluster, stranger) = (Cluster::three(), Member::single(|_| ()));
    std::fs::create_dir(stranger.path("empty")).unwrap();
    let nowhere = format!("http://127.0.0.1:{}", crate::lab::free_port());
    for folder in ["data", "empty"] {
        for endpoint in [&cluster[0].client_url, &nowhere] {
            let text = said(
                doctor(&cluster[0])
                    .env("ETCD_DATA_DIR", stranger.path(folder))
                    .args(["--endpoint", endpoint]),
            )
            .1;
            assert!(!text.contains("member remove") && !text.contains("mv "), "{text}");
        }
    }
}

#[test]
fn a_member_is_not_replaced_for_the_data_of_another_that_the_endpoint_names() {
    let mut cluster = Cluster::plan(5, |_| ()).started().led_by_first();
    crate::lab::damage::skip_entries(&mut cluster, 1, 3);
    let finding = expect(doctor(&cluster[0]).args(["--endpoint", &cluster[1].client_url]), "diverged");
    assert!(finding["cause"].to_string().contains("of m1") && commands(&finding).is_empty(), "{finding}");
}

#[test]
fn a_log_in_a_folder_that_we_were_not_told_of_is_not_lost_data() {
    let mut cluster =
        Cluster::plan(3, |member| _ = member.flag("--wal-dir=own-wal")).started().led_by_first();
    cluster[2].stop(nix::sys::signal::Signal::SIGTERM);
    assert!(
        commands(&expect(doctor(&cluster[2]).env_remove("ETCD_WAL_DIR"), "member_not_serving")).is_empty()
    );
}

#[test]
fn the_last_good_copy_is_not_told_to_join_an_empty_cluster() {
    for strays in [1, 2] {
        let mut cluster = Cluster::three();
        cluster[0].admin().put("the only copy").unwrap();
        cluster.power_cut();
        let pair = |member: &Member| format!("{}={}", member.name, member.peer_url);
        let initial = cluster[1..=strays].iter().map(pair).collect::<Vec<_>>().join(",");
        for member in &mut cluster[1..=strays] {
            std::fs::remove_dir_all(member.path("data")).unwrap();
            member.flag(format!("--initial-cluster={initial}")).start();
        }
        cluster[1].until_serving();
        let finding = expect(&mut doctor(&cluster[0]), "cluster_id_mismatch");
        assert!(
            commands(&finding).is_empty() && finding["steps"].to_string().contains("Move no data yet"),
            "{finding}"
        );
    }
}

#[test]
fn a_cluster_of_one_goes_on_serving_while_a_second_is_added() {
    let cluster = Cluster::plan(1, |_| ()).started();
    let mut member = fourth(&cluster, "existing");
    std::fs::create_dir(member.path("data")).unwrap();
    cure(&mut member, "not_a_member", &cluster[0]);
}

#[test]
fn members_that_advertise_every_address_are_asked_at_their_peer_hosts() {
    let advertise = |member: &mut Member| _ = member.flag("--advertise-client-urls=http://0.0.0.0:2379");
    let Some((_links, cluster)) = crate::lab::links::Links::cluster(3, advertise) else { return };
    expect_healthy(&cluster[2]);
}

#[test]
fn a_missing_authority_is_not_a_dead_cluster() {
    let pki = Pki::new(P256);
    let cluster = Cluster::plan(3, |member| {
        member.peer_url = member.peer_url.replace("http:", "https:");
        pki.secure_listener(member, "peer-");
        pki.secure(member);
    })
    .started();
    let mut doctor = doctor(&cluster[0]);
    expect(
        doctor.env_remove("ETCD_TRUSTED_CA_FILE").args(["--endpoint", &cluster[0].client_url]),
        "cannot_ask",
    );
    assert!(!said(&mut doctor).1.contains("Start "));
}

#[test]
fn a_cure_is_written_the_way_that_the_member_is_configured() {
    let cluster = Cluster::three();
    let member = fourth(&cluster, "existing");
    let variables =
        member.settings().iter().map(|(name, value)| format!("{name}={value:?}\n")).collect::<String>();
    let (file, unit) = (member.path("etcd.env"), member.path("etcd.service"));
    std::fs::write(&file, variables).unwrap();
    std::fs::write(
        &unit,
        format!("[Service]\nEnvironmentFile={file}\nExecStart=etcd --initial-cluster-state=existing"),
    )
    .unwrap();
    let steps = |doctor: &mut std::process::Command| expect(doctor, "not_a_member")["steps"].to_string();
    assert!(
        steps(command("doctor").args(["--etcd-config", &file]))
            .contains(&format!("In {file}, set `ETCD_INITIAL_CLUSTER="))
    );
    assert!(
        steps(command("doctor").args(["--etcd-config", &unit]))
            .contains(&format!("In {unit}, give etcd `--initial-cluster="))
    );
    let by_srv = steps(doctor(&member).env("ETCD_DISCOVERY_SRV", "example.test"));
    assert!(
        by_srv.contains("SRV records") && by_srv.contains("export ETCD_INITIAL_CLUSTER_STATE=existing\""),
        "{by_srv}"
    );
}

#[test]
fn a_learner_that_has_caught_up() {
    let mut cluster = Cluster::plan(1, |_| ()).started();
    let learner = cluster.add(true);
    cluster[learner].start();
    follow(&expect(&mut doctor(&cluster[learner]), "learner_caught_up"), &mut cluster[learner]);
    expect_healthy(&cluster[learner]);
}

#[test]
fn a_certificate_near_expiry() {
    let pki = Pki::new(P256);
    pki.issue("vitals", "ca", 10, CLIENT);
    let member = Member::single(|member| pki.secure(member));
    let finding = expect(doctor(&member).args(pki.flags("vitals")), "certificate_expiring");
    assert!(finding["cause"].as_str().unwrap().starts_with("the client certificate expires at "));
}

#[test]
fn a_member_that_is_only_down_is_never_told_to_give_up_its_data() {
    let mut cluster = Cluster::three().led_by_first();
    cluster[2].kill();
    let stale_url = format!("http://127.0.0.1:{}", crate::lab::free_port());
    for settings in [
        &[][..],
        &[("ETCD_WAL_DIR", "not-mounted")],
        &[("ETCD_DATA_DIR", "not-mounted"), ("ETCD_INITIAL_ADVERTISE_PEER_URLS", &stale_url)],
    ] {
        let finding = expect(doctor(&cluster[2]).envs(settings.iter().copied()), "member_not_serving");
        assert!(commands(&finding).is_empty());
    }
}

#[test]
fn forgotten_tls_flags_are_not_lost_quorum() {
    let pki = Pki::new(P256);
    let member = Member::single(|member| pki.secure(member));
    expect(command("doctor").args(crate::lab::sidecar::url_flags(&member)), "cannot_ask");
}

#[test]
fn a_cure_names_the_config_file_and_the_voter_that_must_come_back_first() {
    let mut cluster = Cluster::three().led_by_first();
    cluster[2].kill();
    let member = fourth(&cluster, "existing");
    let key = |name: &str| name["ETCD_".len()..].to_lowercase().replace('_', "-");
    let yaml = member
        .settings()
        .iter()
        .map(|(name, value)| format!("{}: {value:?}\n", key(name)))
        .collect::<String>();
    let file = member.path("etcd.yml");
    std::fs::write(&file, yaml).unwrap();
    let steps = expect(command("doctor").args(["--etcd-config", &file]), "not_a_member")["steps"].to_string();
    assert!(steps.starts_with(r#"[{"text":"First bring back or remove m2"#), "{steps}");
    assert!(
        steps.contains(&format!("In {file}, set `initial-cluster: ")) && !steps.contains("export"),
        "{steps}"
    );
}
