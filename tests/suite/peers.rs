//! What the sidecar makes of its peers: safe to stop, split brain, shared stalls, and the page.

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::process::{output, said};
use crate::lab::sidecar::{Sidecar, command, serve, url_flags};
use crate::lab::strace::Delay;
use crate::lab::{free_port, until, until_true};

#[track_caller]
fn expect_safe(sidecar: &Sidecar, code: u16, reason: &str) {
    until(|| {
        let answer = sidecar.get("/safe-to-stop");
        (answer.0 == code && answer.1.contains(reason)).then_some(()).ok_or(format!("{answer:?}"))
    });
}

#[test]
fn safe_to_stop_goes_by_fresh_evidence_and_names_who_is_missing() {
    let mut cluster = Cluster::three().led_by_first();
    let sidecars = [0, 2].map(|index| Sidecar::serving(&cluster[index]));
    let readyz = sidecars[0].watch("/readyz");
    sidecars
        .iter()
        .for_each(|sidecar| expect_safe(sidecar, 200, "2 other voters are serving, and quorum is 2 of 3"));
    cluster[2].kill();
    let (code, reason) = sidecars[0].get("/safe-to-stop");
    assert!(code == 503 && reason.contains("m2 (down: connection refused)"), "{reason}");
    expect_safe(&sidecars[1], 200, "2 other voters");
    cluster[2].start();
    expect_safe(&sidecars[0], 200, "");
    cluster[2].start_defrag();
    expect_safe(&sidecars[0], 503, "m2 (");
    cluster[2].freeze();
    expect_safe(&sidecars[0], 503, "m2 (stalled: silent");
    readyz.assert_never_failed();
}

#[test]
fn members_are_counted_as_raft_counts_them() {
    let mut cluster = Cluster::three();
    let sidecar = Sidecar::serving(&cluster[0]);
    let learner = cluster.add(true);
    cluster[learner].start();
    let learners_sidecar = Sidecar::beside(&cluster[learner]);
    expect_safe(&learners_sidecar, 200, "3 other voters are serving, and quorum is 2 of 3");
    expect_safe(&sidecar, 200, "2 other voters are serving, and quorum is 2 of 3");
    cluster.add(false);
    expect_safe(&sidecar, 503, "quorum is 3 of 4; missing: ");
    expect_safe(&sidecar, 503, "(down: never started)");

    let lone = Member::single(|_| ());
    expect_safe(&Sidecar::serving(&lone), 503, "0 other voters");
    expect_safe(&Sidecar::beside(&Member::new("absent")), 503, "cannot find this member");
}

#[test]
fn a_rolling_restart_with_one_member_down_never_loses_quorum() {
    let mut cluster = Cluster::three();
    // The last has no sidecar, so the probe looks for itself.
    let sidecars = [0, 1].map(|index| Sidecar::serving(&cluster[index]));
    let urls = [sidecars[0].url(""), sidecars[1].url(""), format!("127.0.0.1:{}", free_port())];
    let gate = |member: &Member, url: &str, wait: &str| {
        let flags = [format!("--url={url}"), format!("--wait={wait}")];
        output(command("probe").arg("safe-to-stop").args(url_flags(member)).args(flags))
            .status
            .code()
            .unwrap()
    };
    sidecars.iter().for_each(|sidecar| expect_safe(sidecar, 200, ""));
    cluster[1].kill();
    for index in [0, 2] {
        assert_eq!(gate(&cluster[index], &urls[index], "2s"), 1);
    }
    for index in [1, 0, 2, 1] {
        assert_eq!(gate(&cluster[index], &urls[index], "30s"), 0);
        cluster[index].kill();
        // While it is away, the other two must be able to take a write.
        until(|| cluster[(index + 1) % 3].admin().put("still here"));
        cluster[index].start();
    }
}

fn with_etcds_settings(member: &Member) -> Sidecar {
    Sidecar::start(serve().envs(member.settings()))
}

#[test]
fn a_forced_new_cluster_is_a_split_brain_on_both_sides_and_ordinary_changes_are_not() {
    let Some(network) = Network::private() else { return };
    let mut cluster = Cluster::plan(3, |member| network.enrol(member)).started().led_by_first();
    let sidecars = [0, 1].map(|index| with_etcds_settings(&cluster[index]));
    let joiner = cluster.add(true);
    cluster[joiner].start();
    let id = cluster[joiner].admin().id();
    until(|| cluster[0].admin().call(async |client| client.member_remove(id).await));
    cluster[0].kill();
    expect_safe(&sidecars[1], 503, "quorum is 2 of 3; missing: m0");
    cluster[0].start();
    expect_safe(&sidecars[1], 200, "");
    assert!(sidecars.iter().all(|sidecar| !sidecar.log().contains("split brain")));

    cluster[0].kill();
    // If the others reached it, they would learn that they are removed, and exit.
    network.isolate(&cluster, 0);
    cluster[0].flag("--force-new-cluster=true").start();
    for (sidecar, state) in sidecars.iter().zip(["unfit", "serving"]) {
        sidecar.expect_warning("with other members and another leader");
        assert_eq!(sidecar.metric("split_brain"), 1.0);
        sidecar.expect(state, "");
        expect_safe(sidecar, 503, "split brain");
    }
    for member in &cluster[..3] {
        let (_, text) = said(command("doctor").envs(member.settings()).current_dir(member.folder.path()));
        assert!(text.starts_with("[split_brain]") && !text.contains("mv "), "{text}");
    }
}

#[test]
fn a_peer_with_another_cluster_id_is_a_split_brain() {
    let mut cluster = Cluster::plan(3, |_| ());
    cluster[0].flag("--initial-cluster-token=other");
    cluster.iter_mut().for_each(Member::start);
    let sidecars = [0, 1].map(|index| with_etcds_settings(&cluster[index]));
    sidecars[1].expect_warning("split brain: m0 is in cluster ");
    sidecars[0].expect_warning("split brain: m");
    sidecars[0].expect("no_quorum", "");
    sidecars[1].expect_serving();
}

/// Every member's db is stuck. They come in the order of their IDs.
fn stalled_together(busy_timeout: &str) -> (Cluster, Vec<Sidecar>) {
    let mut cluster = Cluster::three();
    cluster.sort_by_cached_key(|member| member.admin().id());
    let sidecars: Vec<_> =
        cluster.iter().map(|member| Sidecar::with(member, &["--stall-timeout=6s", busy_timeout])).collect();
    sidecars.iter().for_each(Sidecar::expect_serving);
    cluster.iter_mut().for_each(|member| member.delay(Delay::sync(member.db())));
    cluster[0].admin().put_in_background();
    (cluster, sidecars)
}

#[test]
fn members_that_stall_together_are_restarted_one_at_a_time() {
    let (mut cluster, sidecars) = stalled_together("--busy-timeout=30m");
    let mut watches: Vec<_> = sidecars.iter().map(|sidecar| sidecar.watch("/livez")).skip(1).collect();
    for turn in 0..3 {
        sidecars[turn].expect("wedged", "");
        let waiting = format!("waits until a restart has cured {}", cluster[turn].name);
        sidecars[turn + 1..].iter().for_each(|sidecar| sidecar.expect("stalled", &waiting));
        if turn < 2 {
            watches.remove(0).assert_never_failed();
        }
        cluster[turn].kill();
        cluster[turn].start();
    }
    sidecars.iter().for_each(Sidecar::expect_serving);
}

#[test]
fn two_stuck_members_of_five_go_one_at_a_time_only_while_quorum_needs_them() {
    for is_one_down in [true, false] {
        let mut cluster = Cluster::plan(5, |_| ()).started();
        cluster.sort_by_cached_key(|member| std::cmp::Reverse(member.admin().id()));
        let mut cluster = cluster.led_by_first();
        if is_one_down {
            cluster[4].kill();
        }
        let sidecars = [3, 2].map(|index| Sidecar::serving(&cluster[index]));
        cluster[2..4].iter_mut().for_each(|member| member.delay(Delay::sync(member.db())));
        cluster[0].admin().put("value").unwrap();
        sidecars[0].expect("wedged", "");
        if is_one_down {
            sidecars[1].expect_lasting("stalled", &format!("a restart has cured {}", cluster[3].name));
            cluster[0].admin().put("value").unwrap();
            cluster[3].kill();
            cluster[3].start();
        }
        sidecars[1].expect("wedged", "");
        cluster[2].kill();
        until(|| cluster[0].admin().put("value"));
    }
}

#[test]
fn if_the_first_restart_does_not_help_the_rest_wait_for_the_busy_timeout() {
    let (mut cluster, sidecars) = stalled_together("--busy-timeout=22s");
    let began = std::time::Instant::now();
    sidecars[0].expect("wedged", "");
    cluster[0].kill();
    let still_stuck = Delay::read(cluster[0].wal());
    cluster[0].start_with(Some(still_stuck));
    sidecars[1].expect("stalled", "waits until");
    until_true("nobody is wedged", || sidecars[1..].iter().any(|sidecar| sidecar.code("/livez") == 503));
    assert!(began.elapsed().as_secs() >= 22);
    sidecars[1..].iter().for_each(|sidecar| sidecar.expect("wedged", ""));
}

#[test]
fn the_page_escapes_names_and_keeps_its_timeline_through_a_crash() {
    let mut member = Member::single(|member| member.name = "<i>x&y</i>".into());
    let sidecar = Sidecar::serving(&member);
    until_true("no members yet", || sidecar.get("/").1.contains("<td>&lt;i&gt;x&amp;y&lt;/i&gt;</td>"));
    member.kill();
    sidecar.expect("down", "");
    let page = sidecar.get("/").1;
    assert!(!page.contains("<i>") && page.contains("listening failed"));
    let timeline = page.split_once("Timeline").unwrap().1;
    assert!(timeline.find(">down<").unwrap() < timeline.find(">serving<").unwrap());
}
