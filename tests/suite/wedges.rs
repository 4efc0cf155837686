//! Faults that a restart cures fail `/livez`, on time.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::process::said;
use crate::lab::sidecar::{STALL_TIMEOUT, Sidecar, WEDGE_DEADLINE, command, timed, url_flags};
use crate::lab::strace::Delay;
use crate::lab::{endure, faults, stuck_sync, until_true};

/// The new process is held in its load, so nothing but its bound ports can have cleared the verdict.
#[track_caller]
fn restart_cures(member: &mut Member, sidecar: &Sidecar) {
    faults::restart_into_long_load(member);
    sidecar.expect("loading", "loading its data");
    let livez = sidecar.watch("/livez");
    member.end_delay();
    sidecar.expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_frozen_process_is_wedged_whenever_the_sidecar_started() {
    let mut member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    sidecar.expect_wedged_in_time(timed(|| member.freeze()), "frozen");
    let before = Instant::now();
    let late = Sidecar::beside(&member);
    late.expect_wedged_in_time((before, Instant::now()), "frozen");
    restart_cures(&mut member, &sidecar);
}

#[test]
fn a_frozen_process_stays_wedged_when_its_listen_queues_fill() {
    let Some(network) = Network::private() else { return };
    network.shorten_listen_queues();
    let mut member = Member::single(|_| ());
    let early = Sidecar::serving(&member);
    member.freeze();
    network.fill_listen_queue(&member.client_url);
    let late = Sidecar::beside(&member);
    [&early, &late].into_iter().for_each(|sidecar| sidecar.expect("wedged", "frozen"));
    let (code, text) = said(command("probe").arg("livez").args(url_flags(&member)));
    assert!(code == 1 && text.contains("takes no connection"), "{text}");

    [&member.metrics_url, &member.peer_url].into_iter().for_each(|url| network.fill_listen_queue(url));
    late.take_samples("ports", 6);
    late.expect("wedged", "frozen");
    // Held still, so that no sample can fall into the moment when the ports are closed.
    late.process.signal(Signal::SIGSTOP);
    faults::restart_into_long_load(&mut member);
    late.process.signal(Signal::SIGCONT);
    late.expect_lasting("loading", "loading its data");
}

#[test]
fn a_firewall_is_not_a_frozen_process() {
    let Some(network) = Network::private() else { return };
    let member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    let livez = sidecar.watch("/livez");
    for url in [&member.client_url, &member.metrics_url, &member.peer_url] {
        network.block(url);
    }
    until_true("it still connects", || sidecar.get("/readyz").1.contains("takes no connection"));
    endure(WEDGE_DEADLINE);
    assert_eq!(said(command("probe").arg("livez").args(url_flags(&member))).0, 0);
    network.heal();
    sidecar.expect_serving();
    livez.assert_never_failed();
}

#[test]
fn a_defrag_that_has_ended_does_not_excuse_a_freeze() {
    let mut member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    member.start_defrag();
    sidecar.expect("busy", "defragmenting");
    member.end_delay();
    sidecar.expect_serving();
    sidecar.take_samples("status", 3);
    sidecar.expect_wedged_in_time(timed(|| member.freeze()), "frozen");
}

fn stuck_file(index: usize, file: fn(&Member) -> String, reason: &str) {
    let mut cluster = Cluster::three().led_by_first();
    let sidecar = Sidecar::serving(&cluster[index]);
    let bystander = Sidecar::serving(&cluster[2]);
    let livez = bystander.watch("/livez");
    let fault = timed(|| faults::stick_file(&mut cluster, index, file));
    sidecar.expect_wedged_in_time(fault, reason);
    let traced = stuck_sync::threads(cluster[index].process().pid()).into_iter().filter(|thread| thread.1);
    assert_eq!(traced.count(), 1, "tracing more than the stuck thread costs etcd CPU time");
    bystander.expect_serving();
    Sidecar::beside(&cluster[index]).expect("wedged", reason);
    restart_cures(&mut cluster[index], &sidecar);
    livez.assert_never_failed();
}

#[test]
fn a_stuck_db_is_wedged() {
    stuck_file(1, Member::db, "serializable reads hang");
}

#[test]
fn a_stuck_wal_on_a_follower_is_wedged() {
    // Which symptom follows depends on whether the entry's commit arrived with it.
    stuck_file(1, Member::wal, "linearizable reads hang: ");
}

#[test]
fn a_stuck_wal_on_the_leader_is_wedged() {
    stuck_file(0, Member::wal, "raft loop has stopped sending");
}

#[test]
fn a_stuck_wal_on_a_lone_member_is_wedged() {
    let mut member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    member.delay(Delay::sync(member.wal()));
    member.admin().put_in_background();
    sidecar.expect("wedged", "linearizable reads hang");
    restart_cures(&mut member, &sidecar);
}

#[test]
fn blocked_log_output_is_wedged() {
    let mut member = Member::single(faults::prepare_blocked_log);
    let sidecar = Sidecar::serving(&member);
    // The pipe fills between the last read that works and the first that hangs.
    let mut asked = [Instant::now(); 2];
    until_true("reads still work", || {
        asked = [asked[1], Instant::now()];
        !faults::read_that_is_logged(&member)
    });
    sidecar.expect_wedged_in_time(asked.into(), "serializable reads hang");
    (member.undrained_log, member.flags) = (false, Vec::new());
    restart_cures(&mut member, &sidecar);
}

const BUSY_TIMEOUT: Duration = STALL_TIMEOUT.saturating_mul(2);

fn impatient(member: &Member) -> Sidecar {
    let sidecar = Sidecar::with(member, &[format!("--busy-timeout={}s", BUSY_TIMEOUT.as_secs())]);
    sidecar.expect_serving();
    sidecar
}

#[test]
fn a_defrag_that_outlasts_the_busy_timeout_is_wedged() {
    let mut member = Member::single(|_| ());
    let sidecar = impatient(&member);
    let (began, _) = timed(|| member.start_defrag());
    sidecar.expect("wedged", "(--busy-timeout), so restart it: defragmenting");
    assert!(began.elapsed() >= BUSY_TIMEOUT);
    restart_cures(&mut member, &sidecar);
}

#[test]
fn a_load_that_outlasts_the_busy_timeout_is_wedged() {
    let mut member = Member::single(|_| ());
    let sidecar = impatient(&member);
    member.kill();
    let (began, _) = timed(|| member.start_with(Some(Delay::read(member.wal()))));
    sidecar.expect("wedged", "(--busy-timeout), so restart it: loading");
    assert!(began.elapsed() >= BUSY_TIMEOUT);
    restart_cures(&mut member, &sidecar);
}
