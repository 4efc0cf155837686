//! Faults that a restart cures fail `/livez`, on time.

use std::time::{Duration, Instant};

use crate::lab::cluster::Cluster;
use crate::lab::member::{Member, version};
use crate::lab::sidecar::{STALL_TIMEOUT, Sidecar, timed};
use crate::lab::strace::Delay;
use crate::lab::{until, until_true};

/// The new process is held in its load, so nothing but its bound ports can have cleared the verdict.
#[track_caller]
fn restart_cures(member: &mut Member, sidecar: &Sidecar) {
    member.kill();
    member.start_with(Some(Delay::read(member.wal())));
    member.until_bound();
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
    let fault = timed(|| {
        let delay = Delay::sync(file(&cluster[index]));
        cluster[index].delay(delay);
        cluster[2].admin().put_in_background();
        until_true("the write has not begun", || {
            cluster[2].metric("grpc_server_started_total{grpc_method=\"Put\"") > Some(0.0)
        });
    });
    sidecar.expect_wedged_in_time(fault, reason);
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
    let mut member = Member::single(|member| {
        let prefix = if version() < (6, 0) { "experimental-" } else { "" };
        member.flag(format!("--{prefix}warning-apply-duration=1ns")).undrained_log = true;
    });
    let sidecar = Sidecar::serving(&member);
    // Every read is logged, so the pipe fills between the last read that works and the first that hangs.
    let mut last_worked = Instant::now();
    until(|| {
        let asked = Instant::now();
        let long_key = "k".repeat(2000);
        match member
            .admin()
            .call_within(Duration::from_secs(3), async |client| client.get(long_key, None).await)
        {
            Ok(_) => {
                last_worked = asked;
                Err("reads still work".into())
            }
            Err(_) => Ok(asked),
        }
        .map(|hung| sidecar.expect_wedged_in_time((last_worked, hung), "serializable reads hang"))
    });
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
