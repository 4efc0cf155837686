//! Whatever the peers and the network do, the member is left running.

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::sidecar::{Sidecar, serve, url_flags};
use crate::lab::{faults, until, until_true};

#[track_caller]
pub fn expect_no_quorum(sidecar: &Sidecar, reason: &str) {
    sidecar.expect_lasting("no_quorum", reason);
    for query in ["exclude=NORAFTLEADER", "serializable=true", "consistency=s"] {
        for route in ["readyz", "health"] {
            let (code, body) = sidecar.get(&format!("/{route}?{query}"));
            assert_eq!(code, 200, "/{route}?{query}: {body}");
        }
    }
    assert_eq!(sidecar.code("/health"), 503);
}

#[test]
fn a_dead_peer_and_a_new_leader_leave_it_serving() {
    let mut cluster = Cluster::three().led_by_first();
    let sidecar = Sidecar::serving(&cluster[1]);
    let livez = sidecar.watch("/livez");
    let first_leader = sidecar.status()["member"]["leader_id"].clone();
    cluster[0].kill();
    until_true("the leader has not changed", || {
        let leader = &sidecar.status()["member"]["leader_id"];
        leader.is_string() && *leader != first_leader
    });
    sidecar.expect_lasting("serving", "reads work");
    livez.assert_never_failed();
}

#[test]
fn lost_quorum_is_not_a_reason_to_restart() {
    let mut cluster = Cluster::three().led_by_first();
    let sidecar = Sidecar::serving(&cluster[0]);
    let livez = sidecar.watch("/livez");
    cluster[1].kill();
    cluster[2].kill();
    expect_no_quorum(&sidecar, "no leader");
    assert_eq!(sidecar.get("/health").1, r#"{"health":"false","reason":"RAFT NO LEADER"}"#);
    assert_eq!(sidecar.code("/readyz/serializable_read"), 200);
    cluster[1].start();
    sidecar.expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_partitioned_member_waits() {
    let Some(network) = Network::private() else { return };
    let cluster = Cluster::plan(3, |member| network.enrol(member)).started();
    let sidecars = [0, 1].map(|index| Sidecar::serving(&cluster[index]));
    let livez = sidecars[0].watch("/livez");
    network.isolate(&cluster, 0);
    expect_no_quorum(&sidecars[0], "no leader");
    sidecars[1].expect_serving();
    network.heal();
    sidecars[0].expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_power_cycle_passes_without_one_failed_liveness_answer() {
    let mut cluster = Cluster::three();
    cluster[0].admin().put("before the cut").unwrap();
    cluster.power_cut();
    let mut watched = Vec::new();
    for index in 0..3 {
        cluster[index].start();
        cluster[index].until_bound();
        let sidecar = Sidecar::beside(&cluster[index]);
        let livez = sidecar.watch("/livez");
        if index == 0 {
            expect_no_quorum(&sidecar, "waiting for quorum");
        }
        watched.push((sidecar, livez));
        watched.iter().filter(|_| index > 0).for_each(|(sidecar, _)| sidecar.expect_serving());
    }
    for (sidecar, livez) in watched {
        livez.assert_never_failed();
        assert_eq!(sidecar.metric(r#"transitions_total{state="down"}"#), 0.0);
    }
}

#[test]
fn the_first_member_back_is_recognised_with_no_flags_at_all() {
    let Some(_network) = Network::private() else { return };
    let mut cluster = Cluster::plan(3, |member| {
        if member.name == "m0" {
            member.client_url = "http://127.0.0.1:2379".into();
            member.admin_url = member.client_url.clone();
            member.peer_url = "http://127.0.0.1:2380".into();
        }
    })
    .started();
    let bare = Sidecar::start_at(&mut crate::lab::sidecar::command("serve"), "127.0.0.1:2385");
    let hasty = Sidecar::start(&mut serve());
    bare.expect_serving();
    cluster.power_cut();
    bare.expect("down", "http://127.0.0.1:2379, http://127.0.0.1:2380");
    cluster[0].start();
    until_true("/livez still fails", || bare.code("/livez") == 200);
    let livez = bare.watch("/livez");
    expect_no_quorum(&hasty, "waiting for quorum");
    bare.expect("no_quorum", "waiting for quorum");
    cluster[1].start();
    bare.expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_first_boot_with_no_peers_waits_whichever_urls_are_known() {
    let mut cluster = Cluster::plan(3, |_| ());
    cluster[0].start();
    cluster[0].until_bound();
    let [endpoint, metrics, peer] = url_flags(&cluster[0]);
    let wrong_metrics = format!("--metrics-url=http://127.0.0.1:{}", crate::lab::free_port());
    let flag_sets = [
        vec![&endpoint],
        vec![&endpoint, &metrics],
        vec![&endpoint, &peer],
        vec![&endpoint, &peer, &wrong_metrics],
    ];
    let sidecars = flag_sets.map(|flags| Sidecar::start(serve().args(flags)));
    let watches = sidecars.each_ref().map(|sidecar| sidecar.watch("/livez"));
    expect_no_quorum(&sidecars[1], "waiting for quorum");
    sidecars[0].expect("unknown", "--metrics-url or --peer-url");
    sidecars[2..].iter().for_each(|sidecar| sidecar.expect("no_quorum", "waiting for quorum"));
    cluster[1].start();
    sidecars.iter().for_each(Sidecar::expect_serving);
    sidecars[3].expect_warning("check --metrics-url");
    watches.into_iter().for_each(|livez| livez.assert_never_failed());
}

#[test]
fn a_learner_is_not_ready_until_promoted_even_when_isolated() {
    let Some(network) = Network::private() else { return };
    let mut cluster = Cluster::plan(1, |member| network.enrol(member)).started();
    let learner = cluster.add(true);
    network.enrol(&mut cluster[learner]);
    cluster[learner].start();
    let id = cluster[learner].admin().id();
    let sidecar = Sidecar::beside(&cluster[learner]);
    let livez = sidecar.watch("/livez");
    sidecar.expect_lasting("learner", "member promote");
    assert_eq!(sidecar.code("/readyz?exclude=NORAFTLEADER"), 503);
    assert_eq!(sidecar.code("/readyz?exclude=non_learner"), 200);
    network.isolate(&cluster, learner);
    cluster[0].admin().put("not for the learner").unwrap();
    sidecar.expect_lasting("learner", "member promote");
    network.heal();
    until(|| cluster[0].admin().call(async |client| client.member_promote(id).await));
    sidecar.expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_follower_behind_a_link_that_drops_large_packets_is_not_blamed() {
    let Some(network) = Network::private() else { return };
    let cluster = faults::cluster_for_network_faults(&network);
    let sidecar = Sidecar::serving(&cluster[1]);
    let livez = sidecar.watch("/livez");
    faults::starve_of_large_packets(&network, &cluster, 1);
    expect_no_quorum(&sidecar, "receives no entries");
    network.heal();
    sidecar.expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_connection_that_the_network_lost_is_not_held_against_etcd() {
    let Some(network) = Network::private() else { return };
    let member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    let livez = sidecar.watch("/livez");
    network.lose_connections(&member.client_url);
    until_true("no call has timed out", || sidecar.metric(r#"sample_errors_total{kind="timeout""#) > 0.0);
    sidecar.until_settled();
    sidecar.expect_lasting("serving", "reads work");
    livez.assert_never_failed();
}
