//! The doctor names the cause, and its printed commands cure it.

use std::process::Command;

use etcd_client::{AlarmAction, AlarmType};
use serde_json::Value;

use crate::lab::cluster::Cluster;
use crate::lab::member::{Member, tool};
use crate::lab::pki::{CLIENT, P256, Pki};
use crate::lab::process::{run, said};
use crate::lab::sidecar::command;
use crate::lab::until;

fn doctor(member: &Member) -> Command {
    let mut command = command("doctor");
    command.envs(member.settings()).current_dir(member.folder.path());
    command
}

/// Waits for this to be the first finding.
#[track_caller]
fn expect(doctor: &mut Command, problem: &str) -> Value {
    doctor.arg("--output=json");
    until(|| {
        let (code, text) = said(doctor);
        let finding = serde_json::from_str::<Value>(&text).unwrap()["findings"][0].clone();
        (code == 1 && finding["problem"] == problem).then_some(finding).ok_or(text)
    })
}

#[track_caller]
fn expect_healthy(member: &Member) {
    until(|| {
        Some(said(&mut doctor(member))).filter(|(code, _)| *code != 0).map_or(Ok(()), |(_, text)| Err(text))
    });
}

fn commands(finding: &Value) -> Vec<&str> {
    finding["steps"].as_array().unwrap().iter().filter_map(|step| step["command"].as_str()).collect()
}

fn shell(script: &str) -> Command {
    let path = format!("{}:/usr/bin:/bin", tool("ETCDCTL_BIN").parent().unwrap().display());
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).env_clear().env("PATH", path);
    shell
}

/// Runs the commands in a shell, and gives the member the settings that they export.
fn follow(finding: &Value, member: &mut Member) {
    for line in commands(finding) {
        let mut shell = shell(&format!("{line} >&2; env"));
        shell.current_dir(member.folder.path());
        // etcd refuses a change of membership for five seconds after a peer connects.
        let env = until(|| {
            Some(said(&mut shell)).map(|(code, text)| if code == 0 { Ok(text) } else { Err(text) }).unwrap()
        });
        for (name, value) in env
            .lines()
            .filter_map(|line| line.strip_prefix("ETCD_")?.split_once('='))
            .filter(|_| line.starts_with("export"))
        {
            member.flag(format!("--{}={value}", name.to_lowercase().replace('_', "-")));
        }
    }
}

/// Diagnoses a stopped member, follows the cure, and sees it serve in the others' cluster.
#[track_caller]
fn cure(member: &mut Member, problem: &str, peer: &Member) -> Value {
    peer.until_serving();
    let finding = expect(&mut doctor(member), problem);
    assert!(!commands(&finding).concat().contains(&member.client_url));
    member.kill();
    follow(&finding, member);
    member.start();
    member.until_serving();
    let cluster_id = |member: &Member| {
        until(|| member.admin().call(async |client| client.status().await)).header().unwrap().cluster_id()
    };
    assert_eq!(cluster_id(member), cluster_id(peer));
    expect_healthy(member);
    finding
}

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
    follow(&finding, &mut cluster[0]);
    cluster[0].admin().put("room again").unwrap();
    expect_healthy(&cluster[0]);
}

#[test]
fn corrupt() {
    let cluster = Cluster::three();
    let id = cluster[1].admin().id();
    cluster[0].admin().alarm(AlarmAction::Activate, AlarmType::Corrupt, id);
    let finding = expect(&mut doctor(&cluster[0]), "corrupt");
    let lines: Vec<_> = commands(&finding).iter().map(|line| line.splitn(3, ' ').nth(2).unwrap()).collect();
    assert_eq!(
        lines,
        [
            "endpoint hashkv --cluster --rev=1",
            &format!("member remove {id:x}"),
            &format!("member add m1 --peer-urls={}", cluster[1].peer_url),
            "alarm disarm"
        ]
    );
    assert!(!commands(&finding).concat().contains(&cluster[1].client_url));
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
