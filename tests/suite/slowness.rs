//! A slow member is named with its cause, and stays ready. `make test-slowness` has the whole grid.

use std::time::Duration;

use crate::lab::cgroup::Cgroup;
use crate::lab::cluster::Cluster;
use crate::lab::doctor::{contents, doctor, expect, follow};
use crate::lab::links::{Fault, Links};
use crate::lab::load::Load;
use crate::lab::process::said;
use crate::lab::sidecar::{Sidecar, command};
use crate::lab::strace::Delay;
use crate::lab::{alone, endure, lacking, until_true};

#[test]
fn a_leader_with_a_slow_disk_is_named_and_its_printed_command_moves_the_leadership() {
    alone();
    let mut cluster = Cluster::three().led_by_first();
    let sidecars = [0, 1].map(|index| Sidecar::serving(&cluster[index]));
    let (load, readyz) = (Load::start(&cluster[1], 50, None), sidecars[0].watch("/readyz"));
    cluster[0].delay(Delay::every_sync(Duration::from_millis(50)));
    for sidecar in &sidecars {
        let cause = sidecar.expect_finding("slow_disk")["cause"].to_string();
        assert!(
            cause.starts_with("\"m0 has a slow disk") && cause.contains("for its peers. It is the leader"),
            "{cause}"
        );
    }
    assert_eq!(sidecars.each_ref().map(|it| it.metric(r#"finding{problem="slow_disk"}"#)), [1.0, 0.0]);
    assert_eq!(sidecars[0].metric(r#"role{role="leader"}"#), 1.0);
    let (code, text) = said(command("status").envs(cluster[2].settings()));
    assert!(code == 0 && text.contains("[slow_disk] m0 has"), "{text}");
    let finding = expect(&mut doctor(&cluster[2]), "slow_disk");
    readyz.assert_never_failed();
    drop(load);
    follow(&finding, &mut cluster[2]);
    assert_ne!(cluster.leader(), 0);
    assert_eq!(contents(&cluster[0]), contents(&cluster[1]));
    cluster[0].end_delay();
    let _load = Load::start(&cluster[1], 50, None);
    sidecars[0].expect_metric(r#"finding{problem="slow_disk"}"#, 0.0);
}

#[test]
fn syncs_that_make_reads_time_out_do_not_make_readiness_flap() {
    alone();
    let mut cluster = Cluster::three().led_by_first();
    let (sidecar, _load) = (Sidecar::serving(&cluster[1]), Load::start(&cluster[0], 50, None));
    // Against the lab's timeout, as 700 ms are against the default.
    cluster[1].delay(Delay::every_sync(Duration::from_millis(350)));
    let readyz = sidecar.watch("/readyz");
    assert!(sidecar.expect_finding("slow_disk")["cause"].to_string().starts_with("\"m1 has"));
    endure(Duration::from_secs(10));
    readyz.assert_never_failed();
}

#[test]
fn a_follower_with_too_little_cpu_is_named() {
    if !Cgroup::is_possible() {
        return lacking("root and cgroup v1");
    }
    alone();
    let mut cluster = Cluster::plan(3, |_| ());
    cluster[1].cgroup = Some(Cgroup::create());
    let cluster = cluster.started().led_by_first();
    let (sidecar, _load) = (Sidecar::serving(&cluster[1]), Load::start(&cluster[1], 100, None));
    cluster[1].cgroup.as_ref().unwrap().limit_cpu(0.04);
    assert!(
        sidecar.expect_finding("cpu_starved")["cause"].to_string().starts_with("\"m1 has too little CPU")
    );
}

#[test]
fn a_slow_link_is_named_from_both_ends_and_a_lossy_one_from_the_leader() {
    alone();
    let Some((links, cluster)) = Links::cluster(3, |_| ()) else { return };
    links.enter(0);
    let _load = Load::start(&cluster[0], 100, None);
    links.enter(1);
    let sidecar = Sidecar::serving(&cluster[1]);
    let far = "m1 has a slow link: a round trip takes 3";
    // Far above what a busy machine adds to the round trips between the others.
    links.set(1, Fault { delay: Duration::from_millis(160), loss: 0.0 });
    until_true(far, || sidecar.expect_finding("slow_link")["cause"].to_string().contains(far));
    links.enter(0);
    until_true(far, || said(&mut doctor(&cluster[0])).1.contains(far));
    // A follower sends too little to its other peer to tell whose link it is.
    links.set(1, Fault { delay: Duration::ZERO, loss: 0.1 });
    let lossy = "m1 has a link that loses packets";
    until_true(lossy, || said(&mut doctor(&cluster[0])).1.contains(lossy));
}
