//! `make scoreboard`: every common way of probing etcd, in the fault suite's situations, live.

#[allow(dead_code)]
mod lab;

use std::process::ExitCode;
use std::time::Duration;

use etcd_client::{AlarmAction, AlarmType};
use lab::cluster::Cluster;
use lab::faults;
use lab::member::{Member, etcdctl};
use lab::network::Network;
use lab::pki::{P256, Pki};
use lab::sidecar::{Sidecar, WEDGE_DEADLINE};
use lab::strace::Delay;

/// A probe has failed if it fails this often in a row, with this long for each try.
const TRIES: usize = 3;
const TRY_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Ask {
    Etcd(&'static str),
    Sidecar(&'static str),
    Etcdctl,
    Nothing,
}

struct Prober {
    name: &'static str,
    /// Startup, liveness and readiness.
    probes: [Ask; 3],
    /// Its startup budget is the user's to choose, so it is taken to cover a load or a join.
    is_patient: bool,
}

const PROBERS: [Prober; 6] = [
    Prober { name: "`/health`", probes: [Ask::Etcd("/health"); 3], is_patient: true },
    Prober {
        name: "kubeadm to 1.30",
        probes: [
            Ask::Etcd("/health?serializable=false"),
            Ask::Etcd("/health?exclude=NOSPACE&serializable=true"),
            Ask::Nothing,
        ],
        is_patient: false,
    },
    Prober {
        name: "kubeadm from 1.31",
        probes: [Ask::Etcd("/readyz"), Ask::Etcd("/livez"), Ask::Etcd("/readyz")],
        is_patient: false,
    },
    Prober {
        name: "etcd's best",
        probes: [Ask::Etcd("/livez"), Ask::Etcd("/livez"), Ask::Etcd("/readyz")],
        is_patient: true,
    },
    Prober { name: "etcdctl", probes: [Ask::Etcdctl; 3], is_patient: true },
    Prober {
        name: "etcd-vitals",
        probes: [Ask::Sidecar("/startupz"), Ask::Sidecar("/livez"), Ask::Sidecar("/readyz")],
        is_patient: true,
    },
];

/// What ought to happen to the member.
#[derive(Clone, Copy, PartialEq)]
enum Right {
    Serve,
    Wait,
    /// A new process, which waits for as long as its peers take.
    WaitAtStart,
    /// A new process, whose work will end.
    FinishStart,
    Restart,
}

/// Makes the situation, and returns the cluster and the member in question.
type Make = fn(&Network, &Pki) -> (Cluster, usize);

fn usual(network: &Network, fault: impl FnOnce(&mut Cluster)) -> (Cluster, usize) {
    let mut cluster = faults::cluster_for_network_faults(network);
    fault(&mut cluster);
    (cluster, 1)
}

fn learner(network: &Network, fault: impl FnOnce(&Cluster)) -> (Cluster, usize) {
    let mut cluster = Cluster::plan(1, |member| network.enrol(member)).started();
    cluster.add(true);
    network.enrol(&mut cluster[1]);
    cluster[1].start();
    cluster[1].admin().id();
    fault(&cluster);
    (cluster, 1)
}

/// The HTTP probes need no credentials, since the metrics listener is plain, as under kubeadm.
fn secured(pki: &Pki) -> (Cluster, usize) {
    let cluster = Cluster::plan(3, |member| pki.secure(member.flag("--bcrypt-cost=4"))).started();
    cluster[0].admin().enable_auth("unused");
    (cluster, 1)
}

#[rustfmt::skip]
const SITUATIONS: [(&str, Right, Make); 23] = [
    ("Healthy", Right::Serve, |n, _| usual(n, |_| ())),
    ("The leader has died", Right::Serve, |n, _| usual(n, |c| c[0].kill())),
    ("Slow disks", Right::Serve, |n, _| usual(n, |c| c.iter_mut().for_each(|m| m.delay(Delay::every_sync(Duration::from_millis(150)))))),
    ("NOSPACE", Right::Serve, |n, _| usual(n, |c| c[0].admin().alarm(AlarmAction::Activate, AlarmType::Nospace, c[1].admin().id()))),
    ("Mutual TLS and auth", Right::Serve, |_, pki| secured(pki)),
    ("Client certificate expired", Right::Serve, |_, pki| { pki.expire("vitals"); secured(pki) }),
    ("CORRUPT", Right::Wait, |n, _| usual(n, |c| c[0].admin().alarm(AlarmAction::Activate, AlarmType::Corrupt, c[1].admin().id()))),
    ("Quorum lost", Right::Wait, |n, _| usual(n, |c| [0, 2].into_iter().for_each(|index| c[index].kill()))),
    ("Partitioned", Right::Wait, |n, _| usual(n, |c| n.isolate(c, 1))),
    ("Large packets dropped", Right::Wait, |n, _| usual(n, |c| faults::starve_of_large_packets(n, c, 1))),
    ("Waiting for a snapshot", Right::Wait, |n, _| { lab::alone(); usual(n, |c| faults::starve_of_snapshot(n, c, 1)) }),
    ("Expensive Txn", Right::Wait, |_, _| { lab::alone(); let c = faults::cluster_for_expensive_txn(); faults::expensive_txn(&c); (c, 1) }),
    ("Learner", Right::Wait, |n, _| learner(n, |_| ())),
    ("Isolated learner", Right::Wait, |n, _| learner(n, |c| n.isolate(c, 1))),
    ("Long defrag", Right::Wait, |n, _| usual(n, |c| c[1].start_defrag())),
    ("First member back", Right::WaitAtStart, |n, _| usual(n, |c| { c.power_cut(); c[1].start() })),
    ("Long load", Right::FinishStart, |n, _| usual(n, |c| faults::restart_into_long_load(&mut c[1]))),
    ("Long join by snapshot", Right::FinishStart, |_, _| (faults::long_join(), 3)),
    ("Frozen", Right::Restart, |n, _| usual(n, |c| c[1].freeze())),
    ("Stuck db", Right::Restart, |n, _| usual(n, |c| faults::stick_file(c, 1, Member::db))),
    ("Stuck WAL, follower", Right::Restart, |n, _| usual(n, |c| faults::stick_file(c, 1, Member::wal))),
    ("Stuck WAL, leader", Right::Restart, |n, _| (usual(n, |c| faults::stick_file(c, 0, Member::wal)).0, 0)),
    ("Blocked log", Right::Restart, |_, _| {
        let cluster = Cluster::plan(1, faults::prepare_blocked_log).started();
        lab::until_true("reads still work", || !faults::read_that_is_logged(&cluster[0]));
        (cluster, 0)
    }),
];

/// `None` if this etcd has no such route.
fn passes(ask: Ask, member: &Member, sidecar: &Sidecar, credentials: &[String]) -> Option<bool> {
    let get = |url: String| match lab::web::get_within(&url, TRY_TIMEOUT) {
        Ok((404, _)) => None,
        reply => Some(reply.is_ok_and(|(code, _)| code == 200)),
    };
    let once = || match ask {
        Ask::Etcd(path) => get(format!("{}{path}", member.metrics_url)),
        Ask::Sidecar(path) => get(sidecar.url(path)),
        Ask::Etcdctl => etcdctl()
            .args(["endpoint", "health", "--command-timeout=3s", "--endpoints", &member.client_url])
            .args(credentials)
            .output()
            .ok()
            .map(|output| output.status.success()),
        Ask::Nothing => Some(true),
    };
    (0..TRIES).map(|_| once()).find(|answer| *answer != Some(false)).unwrap_or(Some(false))
}

fn judge(prober: &Prober, right: Right, [started, live, ready]: [bool; 3]) -> &'static str {
    let is_new = matches!(right, Right::WaitAtStart | Right::FinishStart);
    let (restarts, routes) = match is_new && !started {
        true => (right == Right::WaitAtStart || !prober.is_patient, false),
        false => (!live, ready),
    };
    match (right == Right::Restart, restarts) {
        (false, true) => "**kills**",
        (true, false) => "**misses**",
        (false, false) if routes != (right == Right::Serve) => "**routes**",
        _ => "ok",
    }
}

fn play((name, right, make): (&str, Right, Make)) -> [Option<&'static str>; 6] {
    let network = Network::private().expect("the scoreboard needs root");
    let pki = Pki::new(P256);
    let (cluster, subject) = make(&network, &pki);
    let member = &cluster[subject];
    let credentials = &if member.client_url.starts_with("https") { pki.flags("vitals") } else { Vec::new() };
    let sidecar = &Sidecar::with(member, credentials);
    let livez = sidecar.watch("/livez");
    lab::endure(WEDGE_DEADLINE);
    let mut row = std::thread::scope(|scope| {
        let asked = PROBERS.each_ref().map(|prober| {
            prober.probes.map(|ask| scope.spawn(move || passes(ask, member, sidecar, credentials)))
        });
        let mut probers = PROBERS.iter();
        asked.map(|answers| {
            let prober = probers.next()?;
            let [started, live, ready] = answers.map(|answer| answer.join().unwrap());
            Some(judge(prober, right, [started?, live?, ready?]))
        })
    });
    // Ours is held to more than the others: not one failure all the while.
    if livez.end().is_err() && right != Right::Restart {
        row[5] = Some("**kills**");
    }
    if row[5] != Some("ok") {
        eprintln!("etcd-vitals was wrong on \"{name}\". Its log:\n{}", sidecar.log());
    }
    row
}

fn main() -> ExitCode {
    let play_all = |batch: &[(&'static str, Right, Make)]| {
        let threads: Vec<_> =
            batch.iter().copied().map(|situation| std::thread::spawn(move || play(situation))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    };
    let rows: Vec<_> = SITUATIONS.chunks(6).flat_map(play_all).collect();
    // A route that this etcd lacks also hangs when etcd does, so the healthy row decides.
    let cell =
        |row: &[Option<&'static str>; 6], column: usize| rows[0][column].and(row[column]).unwrap_or("n/a");
    let print = |first: &str, cells: [String; 6]| {
        println!("| {first:26} | {} |", cells.map(|cell| format!("{cell:17}")).join(" | "))
    };
    let (minor, patch) = lab::member::version();
    print(&format!("etcd 3.{minor}.{patch}"), PROBERS.map(|prober| prober.name.into()));
    println!("|{}", "---|".repeat(7));
    for ((name, ..), row) in SITUATIONS.iter().zip(&rows) {
        print(name, std::array::from_fn(|column| cell(row, column).into()));
    }
    let right = |column| rows.iter().filter(|row| cell(row, column) == "ok").count();
    print(
        &format!("Right, of {}", rows.len()),
        std::array::from_fn(|column| rows[0][column].map_or("n/a".into(), |_| right(column).to_string())),
    );
    println!(
        "\nkills: restarts a member needlessly. misses: leaves a wedged one. routes: gets readiness wrong."
    );
    ExitCode::from(u8::from(right(5) < rows.len()))
}
