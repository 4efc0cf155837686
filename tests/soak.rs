//! `make soak`: seeded random faults under writes, with a supervisor that restarts etcd as a kubelet would.

#[allow(dead_code)]
mod lab;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lab::cluster::Cluster;
use lab::faults;
use lab::member::Member;
use lab::network::Network;
use lab::process::said;
use lab::sidecar::{Sidecar, WEDGE_DEADLINE, command, url_flags};
use lab::strace::Delay;
use nix::sys::signal::Signal;

const PROBE_PERIOD: Duration = Duration::from_millis(250);
const FAILURE_THRESHOLD: u32 = 3;
/// As a startup probe does, this covers the moment before a new process binds its ports.
const START_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
enum Fault {
    OneNodeOff,
    TwoNodesOff,
    FirstMemberBack,
    Partition,
    LongDefrag,
    SlowDisk,
    LongLoad,
    PausedSidecar,
    DefragAndPartition,
    Frozen,
    StuckWal,
    StuckDb,
    AllFrozen,
}
use Fault::*;

const FAULTS: [Fault; 13] = [
    OneNodeOff,
    TwoNodesOff,
    FirstMemberBack,
    Partition,
    LongDefrag,
    SlowDisk,
    LongLoad,
    PausedSidecar,
    DefragAndPartition,
    Frozen,
    StuckWal,
    StuckDb,
    AllFrozen,
];

struct Soak {
    cluster: Cluster,
    sidecars: Vec<Sidecar>,
    /// By member: since when it is probed. `None` while its node is off.
    probed_from: [Option<Instant>; 3],
    failures: [u32; 3],
    /// The members that a restart would help just now.
    wedged: Vec<usize>,
    fault: Fault,
    needless: u32,
    missed: u32,
    cured: u32,
}

impl Soak {
    /// Probes and restarts until `done`, and says whether that came within the limit.
    fn supervise(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let began = Instant::now();
        while !done(self) {
            if began.elapsed() > limit {
                return false;
            }
            lab::endure(PROBE_PERIOD);
            (0..3).for_each(|index| self.probe(index));
        }
        true
    }

    fn probe(&mut self, index: usize) {
        if self.probed_from[index].is_none_or(|from| from > Instant::now()) {
            return;
        }
        // As the manifests do it, so with a paused sidecar the probe looks for itself.
        let url = format!("--url={}", self.sidecars[index].url(""));
        let (code, reason) = said(
            command("probe").args(["livez", &url, "--deadline=3s"]).args(url_flags(&self.cluster[index])),
        );
        self.failures[index] = if code == 0 { 0 } else { self.failures[index] + 1 };
        if self.failures[index] < FAILURE_THRESHOLD {
            return;
        }
        if self.wedged.contains(&index) {
            self.wedged.retain(|other| *other != index);
            self.cured += 1;
        } else {
            self.needless += 1;
            println!("NEEDLESS restart of m{index} during {:?}: {}", self.fault, reason.trim());
        }
        self.start(index);
    }

    fn stop(&mut self, index: usize) {
        self.cluster[index].kill();
        self.probed_from[index] = None;
    }

    fn start(&mut self, index: usize) {
        self.cluster[index].kill();
        self.cluster[index].start();
        (self.probed_from[index], self.failures[index]) = (Some(Instant::now() + START_GRACE), 0);
    }

    fn make(&mut self, network: &Network, fault: Fault, index: usize) {
        let (member, next) = (&mut self.cluster[index], (index + 1) % 3);
        match fault {
            OneNodeOff => self.stop(index),
            TwoNodesOff => [index, next].into_iter().for_each(|index| self.stop(index)),
            FirstMemberBack => {
                (0..3).for_each(|index| self.stop(index));
                self.start(index);
            }
            Partition => network.isolate(&self.cluster, index),
            LongDefrag => member.start_defrag(),
            SlowDisk => member.delay(Delay::every_sync(Duration::from_millis(150))),
            LongLoad => faults::restart_into_long_load(member),
            PausedSidecar => self.sidecars[index].process.signal(Signal::SIGSTOP),
            DefragAndPartition => {
                member.start_defrag();
                network.isolate(&self.cluster, next);
            }
            Frozen => member.freeze(),
            StuckWal => faults::stick_file(&mut self.cluster, index, Member::wal),
            StuckDb => faults::stick_file(&mut self.cluster, index, Member::db),
            AllFrozen => self.cluster.iter().for_each(Member::freeze),
        }
        self.wedged = match fault {
            Frozen | StuckWal | StuckDb => vec![index],
            AllFrozen => vec![0, 1, 2],
            _ => Vec::new(),
        };
    }

    fn round(&mut self, network: &Network, random: &mut fastrand::Rng) {
        let (fault, index, seconds) =
            (FAULTS[random.usize(..FAULTS.len())], random.usize(..3), random.u64(2..16));
        self.fault = fault;
        self.make(network, fault, index);
        if self.wedged.is_empty() {
            self.supervise(Duration::from_secs(seconds), |_| false);
        } else if !self
            .supervise(WEDGE_DEADLINE * 2 * self.wedged.len() as u32, |soak| soak.wedged.is_empty())
        {
            for index in std::mem::take(&mut self.wedged) {
                self.missed += 1;
                println!("MISSED {:?} on m{index}: {}", self.fault, self.sidecars[index].status()["reason"]);
                self.start(index);
            }
        }
        network.heal();
        for index in 0..3 {
            self.cluster[index].end_delay();
            self.sidecars[index].process.signal(Signal::SIGCONT);
            if !self.cluster[index].is_running() {
                self.start(index);
            }
        }
        let recovered = |soak: &Self| {
            soak.cluster.iter().all(|member| member.admin().read().is_ok())
                && soak.sidecars.iter().all(|sidecar| sidecar.code("/readyz") == 200)
        };
        assert!(self.supervise(Duration::from_secs(90), recovered), "no recovery from {:?}", self.fault);
    }

    /// The most that any sidecar has of memory in KiB, of tasks and of descriptors.
    fn usage(&self) -> [u64; 3] {
        let usage = self.sidecars.iter().map(|sidecar| {
            let descriptors =
                std::fs::read_dir(format!("/proc/{}/fd", sidecar.process.pid())).unwrap().count();
            [sidecar.process.memory("VmRSS"), sidecar.metric("tasks") as u64, descriptors as u64]
        });
        usage.fold([0; 3], |most, one| std::array::from_fn(|kind| most[kind].max(one[kind])))
    }
}

fn main() -> ExitCode {
    let setting = |name: &str| {
        std::env::var(name)
            .ok()
            .and_then(|value| value.parse::<u64>().ok())
            .unwrap_or_else(|| panic!("{name} must be a whole number"))
    };
    let (seed, length) = (setting("SEED"), Duration::from_secs(60 * setting("MINUTES")));
    let network = Network::private().expect("the soak needs root");
    let cluster = faults::cluster_for_network_faults(&network);
    let sidecars = cluster.iter().map(Sidecar::serving).collect();
    let admins: Vec<_> = cluster.iter().map(Member::admin).collect();
    let (began, mut random, mut usage) = (Instant::now(), fastrand::Rng::with_seed(seed), Vec::new());
    let mut soak = Soak {
        cluster,
        sidecars,
        probed_from: [Some(began); 3],
        failures: [0; 3],
        wedged: Vec::new(),
        fault: FAULTS[0],
        needless: 0,
        missed: 0,
        cured: 0,
    };
    static DONE: AtomicBool = AtomicBool::new(false);
    let writers: Vec<_> = admins
        .into_iter()
        .map(|admin| {
            std::thread::spawn(move || {
                let turns = (0..).take_while(|_| !DONE.load(Ordering::Relaxed));
                turns
                    .inspect(|_| lab::endure(Duration::from_millis(100)))
                    .filter(|_| admin.put("value").is_ok())
                    .count()
            })
        })
        .collect();
    while usage.len() < 4 || began.elapsed() < length {
        soak.round(&network, &mut random);
        usage.push(soak.usage());
    }
    DONE.store(true, Ordering::Relaxed);
    let writes: usize = writers.into_iter().map(|writer| writer.join().unwrap()).sum();

    println!(
        "Seed {seed}: {} faults in {} s, under {writes} writes.",
        usage.len(),
        began.elapsed().as_secs()
    );
    println!(
        "Needless restarts: {}. Missed wedges: {}. Wedges restarted: {}.",
        soak.needless, soak.missed, soak.cured
    );
    for (kind, name) in ["Memory, KiB", "Tasks", "Descriptors"].into_iter().enumerate() {
        let medians: Vec<_> = (0..4)
            .map(|quarter| {
                let mut values: Vec<_> = usage[quarter * usage.len() / 4..(quarter + 1) * usage.len() / 4]
                    .iter()
                    .map(|one| one[kind])
                    .collect();
                values.sort();
                values[values.len() / 2]
            })
            .collect();
        println!("{name}, the median in each quarter of the run: {medians:?}");
    }
    ExitCode::from(u8::from(soak.needless + soak.missed > 0))
}
