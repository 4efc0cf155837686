//! `make demo`: three real members with a sidecar each, put through a short story.

#[allow(dead_code)]
mod lab;

use std::sync::atomic::Ordering;
use std::time::Duration;

use lab::cluster::Cluster;
use lab::sidecar::{STALL_TIMEOUT, Sidecar};
use tokio::signal::unix::{SignalKind, signal};

const ETCDS_ROUTES: [&str; 3] = ["/livez", "/readyz", "/health"];

fn main() -> std::process::ExitCode {
    stop_on_signal();
    match std::panic::catch_unwind(story) {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(_) if lab::INTERRUPTED.load(Ordering::Relaxed) => {
            println!("\nInterrupted, and cleaned up.");
            130.into()
        }
        Err(_) => std::process::ExitCode::FAILURE,
    }
}

fn story() {
    let (minor, patch) = lab::member::version();
    println!(
        "Three members of etcd 3.{minor}.{patch}, with --stall-timeout cut from 60s to {STALL_TIMEOUT:?}."
    );
    println!("A 503 on /livez restarts a member; one on /readyz takes its traffic away.");
    println!("Of etcd's own answers, \"hangs\" is none in 2 s, and \"-\" a route that this version lacks.");
    let mut cluster = Cluster::three();
    let sidecars: Vec<_> = cluster.iter().map(Sidecar::serving).collect();
    show("Healthy", &cluster, &sidecars, 0);

    cluster.power_cut();
    sidecars.iter().for_each(|sidecar| sidecar.expect("down", ""));
    show("Power cut", &cluster, &sidecars, 0);

    cluster[0].start();
    sidecars[0].expect_lasting("no_quorum", "");
    show(
        "The first member is back. A probe on etcd's /readyz or /health would kill it",
        &cluster,
        &sidecars,
        0,
    );

    cluster[1..].iter_mut().for_each(|member| member.start());
    sidecars.iter().for_each(Sidecar::expect_serving);
    show("Quorum is back", &cluster, &sidecars, 0);

    cluster[1].start_defrag();
    sidecars[1].expect_lasting("busy", "");
    show("A long defrag of m1. It needs time, not a restart", &cluster, &sidecars, 1);
    cluster[1].end_delay();
    sidecars.iter().for_each(Sidecar::expect_serving);

    lab::faults::stick_file(&mut cluster, 2, lab::member::Member::wal);
    sidecars[2].expect("wedged", "");
    show("A write to m2's WAL never returns. Now a restart helps", &cluster, &sidecars, 2);

    cluster[2].kill();
    cluster[2].start();
    sidecars.iter().for_each(Sidecar::expect_serving);
    show("m2 is restarted", &cluster, &sidecars, 2);
}

fn show(title: &str, cluster: &Cluster, sidecars: &[Sidecar], subject: usize) {
    println!("\n== {title}\n{:18}{:27}| etcd's own", "", "etcd-vitals");
    let row = |name: &str, state: &str, ours: [String; 3], etcds: [String; 3]| {
        let cells = |cells: [String; 3]| format!("{:11}{:8}{:8}", cells[0], cells[1], cells[2]);
        println!("   {name:4}{state:11}{}| {}", cells(ours), cells(etcds).trim_end());
    };
    let our_routes = ["/startupz", "/livez", "/readyz"];
    row("", "state", our_routes.map(Into::into), ETCDS_ROUTES.map(Into::into));
    for (member, sidecar) in cluster.iter().zip(sidecars) {
        let ask = |route| match lab::web::get_within(
            &format!("{}{route}", member.metrics_url),
            Duration::from_secs(2),
        ) {
            Ok((404, _)) => "-".into(),
            Ok((code, _)) => code.to_string(),
            Err(error) if error.contains("timeout") => "hangs".into(),
            Err(_) => "refused".into(),
        };
        let etcds = std::thread::scope(|scope| {
            ETCDS_ROUTES.map(|route| scope.spawn(move || ask(route))).map(|answer| answer.join().unwrap())
        });
        row(
            &member.name,
            sidecar.status()["state"].as_str().unwrap(),
            our_routes.map(|route| sidecar.code(route).to_string()),
            etcds,
        );
    }
    println!("   {}: {}", cluster[subject].name, sidecars[subject].status()["reason"].as_str().unwrap());
    // Time to read it.
    lab::endure(Duration::from_secs(2));
}

fn stop_on_signal() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| runtime.block_on(async { signal(kind).unwrap() }));
    std::thread::spawn(move || {
        runtime.block_on(async { tokio::select!(_ = interrupt.recv() => (), _ = terminate.recv() => ()) });
        lab::INTERRUPTED.store(true, Ordering::Relaxed);
    });
}
