//! Long work is not a stall.

use std::time::{Duration, Instant};

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::sidecar::{Sidecar, WEDGE_DEADLINE, blind, serve, url_flags};
use crate::lab::strace::Delay;
use crate::lab::{endure, faults, until_true};

#[test]
fn a_long_defrag_is_busy_whenever_the_sidecar_started() {
    let mut cluster = Cluster::three().led_by_first();
    let early = Sidecar::serving(&cluster[1]);
    let livez = early.watch("/livez");
    cluster[1].start_defrag();
    early.expect("busy", "defragmenting");
    let late = Sidecar::beside(&cluster[1]);
    let without_listener = Sidecar::start(serve().arg(&url_flags(&cluster[1])[0]));
    late.expect_lasting("busy", "defragmenting");
    for sidecar in [&early, &without_listener] {
        sidecar.expect("busy", "defragmenting");
        assert_eq!(sidecar.code("/readyz?exclude=NORAFTLEADER"), 503);
    }
    cluster[1].end_delay();
    [&early, &late, &without_listener].into_iter().for_each(Sidecar::expect_serving);
    livez.assert_never_failed();
}

#[test]
fn a_defrag_that_queued_behind_another_is_busy() {
    let mut member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    let livez = sidecar.watch("/livez");
    member.delay(Delay::rename(None).lasting(WEDGE_DEADLINE));
    let defrags = [(); 2].map(|()| member.admin());
    defrags.into_iter().for_each(|admin| admin.in_background(async |client| drop(client.defragment().await)));
    for done in [1.0, 2.0] {
        sidecar.expect("busy", "defragmenting");
        let handled = r#"grpc_server_handled_total{grpc_code="OK",grpc_method="Defragment""#;
        until_true("the defrag has not ended", || member.metric(handled) >= Some(done));
    }
    sidecar.expect_serving();
    livez.assert_never_failed();
    assert_eq!(sidecar.metric(r#"transitions_total{state="stalled"}"#), 0.0);
}

#[test]
fn a_defrag_that_no_scrape_shows_is_not_taken_for_a_stall() {
    let Some(_network) = Network::private() else { return };
    let mut member = Member::single(|_| ());
    let mut command = serve();
    command
        .args(url_flags(&member))
        .arg(format!("--metrics-url=http://127.0.0.1:{}", crate::lab::free_port()));
    let sidecars = [Sidecar::start(&mut blind(&command)), Sidecar::start(&mut command)];
    sidecars.iter().for_each(Sidecar::expect_serving);
    let livez = sidecars[1].watch("/livez");
    member.start_defrag();
    sidecars[0].expect_lasting("unknown", "cannot tell a defrag from a stall");
    sidecars[1].expect("busy", "defragmenting");
    livez.assert_never_failed();
}

#[test]
fn a_long_join_by_snapshot_is_busy() {
    let (mut cluster, joiner) = (faults::long_join(), 3);
    let sidecar = Sidecar::beside(&cluster[joiner]);
    let livez = sidecar.watch("/livez");
    sidecar.expect_lasting("busy", "snapshot");
    cluster[joiner].end_delay();
    sidecar.expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_long_load_is_loading() {
    let mut member = Member::single(|_| ());
    faults::restart_into_long_load(&mut member);
    let [endpoint, _, peer] = url_flags(&member);
    let sidecars = [Sidecar::beside(&member), Sidecar::start(serve().args([endpoint, peer]))];
    let watches = sidecars.each_ref().map(|sidecar| sidecar.watch("/livez"));
    sidecars[1].expect_lasting("loading", "loading its data");
    sidecars[0].expect("loading", "loading its data");
    member.end_delay();
    sidecars.iter().for_each(Sidecar::expect_serving);
    watches.into_iter().for_each(|livez| livez.assert_never_failed());
}

#[test]
fn a_wedged_member_restarted_unseen_into_a_long_load_inherits_nothing() {
    use nix::sys::signal::Signal;
    let mut member = Member::single(|_| ());
    let [endpoint, _, peer] = url_flags(&member);
    let sidecars = [Sidecar::serving(&member), Sidecar::start(serve().args([endpoint, peer]))];
    sidecars[1].expect_serving();
    sidecars.iter().for_each(Sidecar::until_scraped);
    member.freeze();
    sidecars.iter().for_each(|sidecar| sidecar.expect("wedged", "frozen"));
    // Held still, so that no sample can fall into the moment when the ports are closed.
    sidecars.iter().for_each(|sidecar| sidecar.process.signal(Signal::SIGSTOP));
    faults::restart_into_long_load(&mut member);
    sidecars.iter().for_each(|sidecar| sidecar.process.signal(Signal::SIGCONT));
    sidecars[0].expect("loading", "loading its data");
    let livez = sidecars[0].watch("/livez");
    sidecars[1].expect_lasting("loading", "loading its data");
    member.end_delay();
    sidecars.iter().for_each(Sidecar::expect_serving);
    livez.assert_never_failed();
    sidecars.iter().for_each(|sidecar| sidecar.expect_metric("etcd_restarts_total", 1.0));
}

#[test]
fn slow_disks_under_writes_are_serving() {
    let mut cluster = Cluster::three();
    // The default timeout, which is what such disks are meant to fit in.
    let sidecar = Sidecar::with(&cluster[0], &["--timeout=3s"]);
    sidecar.expect_serving();
    cluster.iter_mut().for_each(|member| member.delay(Delay::every_sync(Duration::from_millis(150))));
    let livez = sidecar.watch("/livez");
    let (began, admin) = (Instant::now(), cluster[0].admin());
    std::thread::scope(|scope| {
        let write = || {
            (0..)
                .take_while(|_| began.elapsed() < WEDGE_DEADLINE + Duration::from_secs(3))
                .filter(|_| admin.put("value").is_ok())
                .count()
        };
        let writers = [(); 4].map(|()| scope.spawn(write));
        endure(WEDGE_DEADLINE);
        sidecar.expect_serving();
        assert!(writers.into_iter().all(|writer| writer.join().unwrap() > 1));
    });
    assert_eq!(sidecar.metric(r#"transitions_total{state="stalled"}"#), 0.0);
    livez.assert_never_failed();
}

#[test]
fn a_short_pause_is_stalled_and_then_serving() {
    let member = Member::single(|_| ());
    let sidecar = Sidecar::with(&member, &["--stall-timeout=60s"]);
    sidecar.expect_serving();
    let livez = sidecar.watch("/livez");
    member.freeze();
    sidecar.expect("stalled", "frozen");
    member.thaw();
    sidecar.expect_serving();
    until_true("not counted", || sidecar.metric(r#"transitions_total{state="stalled"}"#) > 0.0);
    assert_eq!(sidecar.metric("etcd_restarts_total"), 0.0);
    livez.assert_never_failed();
}
