//! `make test-divergence`: sound members are never said to differ, whatever is done to their cluster.

#[allow(dead_code)]
mod lab;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use lab::cluster::Cluster;
use lab::damage::{change_a_value, compact};
use lab::load::Load;
use lab::member::{Member, tool};
use lab::sidecar::Sidecar;
use nix::sys::signal::Signal;

fn number(variable: &str) -> u64 {
    std::env::var(variable).unwrap().parse().unwrap()
}

/// Every member from one snapshot, as after a disaster.
fn restore(cluster: &mut Cluster) {
    let snapshot = cluster[0].path("snapshot.db");
    let mut save = lab::member::etcdctl();
    lab::process::run(save.args(["--endpoints", &cluster[0].client_url, "snapshot", "save", &snapshot]));
    cluster.power_cut();
    for member in cluster.iter() {
        std::fs::remove_dir_all(member.path("data")).unwrap();
        let (settings, mut restore) = (member.settings(), lab::member::etcdctl());
        restore.args([
            "snapshot",
            "restore",
            &snapshot,
            "--data-dir",
            &member.path("data"),
            "--name",
            &member.name,
        ]);
        restore.args([
            "--initial-cluster",
            &settings["ETCD_INITIAL_CLUSTER"],
            "--initial-advertise-peer-urls",
            &member.peer_url,
        ]);
        lab::process::run(&mut restore);
    }
    cluster.iter_mut().for_each(Member::start);
}

fn restart(member: &mut Member, signal: Signal, program: Option<PathBuf>) {
    member.stop(signal);
    member.program = program.unwrap_or(member.program.clone());
    member.start();
}

fn main() {
    let (mut random, length) =
        (fastrand::Rng::with_seed(number("SEED")), Duration::from_secs(60 * number("MINUTES")));
    let mut cluster = Cluster::plan(3, |member| _ = member.flag("--snapshot-count=2000")).started();
    let sidecars: Vec<_> = cluster.iter().map(Sidecar::serving).collect();
    let loads: Vec<_> = cluster.iter().map(|member| Load::start(member, 100, None)).collect();
    let (began, mut counts, mut upgraded) = (Instant::now(), [0; 4], 0);
    while began.elapsed() < length {
        // The upgrade takes the second half, so that the versions are mixed for a third of the run.
        let is_due = upgraded < 3 && began.elapsed() > length * (3 + upgraded) / 6;
        let (kind, member) =
            (if is_due { 3 } else { [0, 0, 0, 0, 1, 1, 2][random.usize(..7)] }, random.usize(..3));
        match kind {
            0 => compact(&cluster[member]),
            1 => restart(&mut cluster[member], [Signal::SIGTERM, Signal::SIGKILL][random.usize(..2)], None),
            2 if upgraded == 0 => restore(&mut cluster),
            2 => continue,
            _ => {
                restart(&mut cluster[upgraded as usize], Signal::SIGTERM, Some(tool("NEWER_ETCD_BIN")));
                upgraded += 1;
                sidecars[2].expect_metric(r#"finding{problem="version_skew"}"#, f64::from(upgraded < 3));
            }
        }
        counts[kind] += 1;
        cluster.iter().for_each(Member::until_serving);
        lab::endure(Duration::from_millis(random.u64(500..6000)));
        for sidecar in &sidecars {
            let log = sidecar.log();
            let alarm = log.lines().find(|line| line.contains("diverged") || line.contains("other_cluster"));
            assert_eq!(alarm, None);
        }
    }
    let [compactions, restarts, restores, _] = counts;
    let requests: u64 = loads.iter().map(Load::answered).sum();
    println!(
        "No false alarm in {requests} requests, {compactions} compactions, {restarts} restarts, {restores} restores and an upgrade."
    );
    change_a_value(&mut cluster, 1);
    sidecars[1].expect_serving();
    sidecars[1].take_samples("metrics", 2);
    compact(&cluster[0]);
    sidecars[1].expect("corrupt", "its hash");
    println!("The same sidecars then found a changed value.");
}
