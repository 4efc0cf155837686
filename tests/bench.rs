//! `make bench`: the release build beside its peers, in one run. It reports, and asserts no timing.

#[allow(dead_code)]
mod lab;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use lab::cluster::Cluster;
use lab::member::{Member, etcdctl, tool};
use lab::pki::{P256, Pki};
use lab::process::{Process, run};
use lab::sidecar::{Sidecar, binary, command, url_flags};
use lab::{endure, until, until_true, web};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

fn row(figure: &str, ours: f64, peer: &str, theirs: f64, target: &str) {
    println!("| {figure} | {ours:.2} | {peer}: {theirs:.2} | {:.2} | {target} |", ours / theirs);
}

fn cpu_millis(process: &Process) -> f64 {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process.pid() as i32)).unwrap();
    Duration::from(clock.now().unwrap()).as_secs_f64() * 1000.0
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

/// With the default timings.
fn sidecar(member: &Member, pki: &Pki) -> Sidecar {
    let sidecar = Sidecar::start(command("serve").args(url_flags(member)).args(pki.flags("vitals")));
    sidecar.expect_serving();
    sidecar
}

fn blackbox_binary() -> std::path::PathBuf {
    tool("BENCH_TOOLS").join("usr/bin/prometheus-blackbox-exporter")
}

/// The exporter, and the URL that makes it probe the member over mutual TLS.
fn blackbox(member: &Member, pki: &Pki) -> (Process, String) {
    let files = [("ca_file", "ca.crt"), ("cert_file", "vitals.crt"), ("key_file", "vitals.key")]
        .map(|(key, file)| format!("{key}: {}", pki.path(file)));
    pki.write(
        "blackbox.yml",
        format!("modules: {{etcd: {{prober: http, http: {{tls_config: {{{}}}}}}}}}", files.join(", ")),
    );
    let address = format!("127.0.0.1:{}", lab::free_port());
    let flags =
        [format!("--config.file={}", pki.path("blackbox.yml")), format!("--web.listen-address={address}")];
    let process =
        Process::spawn(Command::new(blackbox_binary()).env_clear().args(flags).stderr(Stdio::null()));
    let url = format!("http://{address}/probe?module=etcd&target={}/health", member.client_url);
    until_true("its probe fails", || {
        web::get(&url).is_ok_and(|(_, page)| page.contains("\nprobe_success 1"))
    });
    (process, url)
}

/// Three like clusters at once: one unprobed, one under kubeadm's probes, and one with sidecars.
fn steady_state(pki: &Pki, size: usize, keys: usize) {
    // A slow heartbeat keeps etcd's own idle CPU from drowning what the probes cost it.
    let prepare = |member: &mut Member| {
        pki.secure(
            member
                .flag("--heartbeat-interval=1000")
                .flag("--election-timeout=5000")
                .flag("--max-txn-ops=1000"),
        )
    };
    let mut clusters = [size, size, size, 1].map(|size| Cluster::plan(size, prepare));
    clusters.iter_mut().for_each(|cluster| cluster.iter_mut().for_each(Member::start));
    let [unprobed, stock, ours, other] = clusters.each_ref().map(|cluster| {
        cluster.iter().for_each(Member::until_serving);
        cluster[0].admin().fill(keys / 1000, 1000);
        cluster
    });
    let sidecars: Vec<_> = ours.iter().map(|member| sidecar(member, pki)).collect();
    let (exporter, probe_url) = blackbox(&other[0], pki);
    let seconds = |count: u32| {
        let began = Instant::now();
        // Kubelets are no more in step than sidecars are, and a burst would share etcd's wake-ups.
        let until_turn = |second: u32, place: usize| {
            let due = Duration::from_secs_f64(f64::from(second) + place as f64 / (size + 1) as f64);
            std::thread::sleep(due.saturating_sub(began.elapsed()));
        };
        for second in 0..count {
            web::get(&probe_url).unwrap();
            for (index, member) in stock.iter().enumerate() {
                until_turn(second, index + 1);
                let routes = if second % 10 == 0 { &["/readyz", "/livez"][..] } else { &["/readyz"] };
                routes.iter().for_each(|route| {
                    assert_eq!(web::get(&format!("{}{route}", member.metrics_url)).unwrap().0, 200)
                });
            }
            until_turn(second + 1, 0);
        }
    };
    let totals = || {
        let etcd = |cluster: &Cluster| {
            cluster.iter().map(|member| cpu_millis(member.process())).sum::<f64>() / size as f64
        };
        [cpu_millis(&sidecars[0].process), cpu_millis(&exporter), etcd(unprobed), etcd(stock), etcd(ours)]
    };
    // A whole number of the sidecar's surveys, and one of the collections that Go forces every two minutes.
    let window = 120_u32.next_multiple_of((20 * size as u32).min(100));
    seconds(5);
    let before = totals();
    seconds(window);
    let after = totals();
    let [own, exporters, idle, under_stock, under_ours] =
        std::array::from_fn(|index| (after[index] - before[index]) / f64::from(window));
    let (job, mebibytes) =
        (format!("{size} members, {keys} keys"), |process: &Process| process.memory("VmRSS") as f64 / 1024.0);
    row(
        &format!("Resident MiB; {job}"),
        mebibytes(&sidecars[0].process),
        "blackbox_exporter",
        mebibytes(&exporter),
        "at most 0.4",
    );
    row(&format!("Idle CPU, ms/s; {job}"), own, "blackbox_exporter", exporters, "at most 0.5");
    row(
        &format!("CPU cost to etcd, ms/s; {job}"),
        under_ours - idle,
        "kubeadm's probes",
        under_stock - idle,
        "at most 1.5",
    );
    let (ours, etcds) = (wrk(&sidecars[0].url("/readyz")), wrk(&format!("{}/readyz", stock[0].metrics_url)));
    row(
        &format!("`/readyz`, thousands a second; {job}"),
        ours.0 / 1000.0,
        "etcd's",
        etcds.0 / 1000.0,
        "at least 5",
    );
    row(&format!("`/readyz` p99, ms; {job}"), ours.1, "etcd's", etcds.1, "under 1");
}

/// Requests a second, and the 99th percentile in milliseconds.
fn wrk(url: &str) -> (f64, f64) {
    let report =
        run(Command::new("wrk").args(["--threads=1", "--connections=16", "--duration=4s", "--latency", url]));
    assert!(!report.contains("Non-2xx"), "{report}");
    let field = |name: &str| report.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().trim();
    let (number, unit) = field("99%").split_at(field("99%").find(char::is_alphabetic).unwrap());
    let scale =
        [("us", 0.001), ("ms", 1.0), ("s", 1000.0)].into_iter().find(|(name, _)| *name == unit).unwrap().1;
    (field("Requests/sec:").parse().unwrap(), number.parse::<f64>().unwrap() * scale)
}

fn one_shot(member: &Member, sidecar: &Sidecar, pki: &Pki) {
    const RUNS: u32 = 30;
    let cost = |command: &mut Command| {
        let used = || {
            getrusage(UsageWho::RUSAGE_CHILDREN)
                .map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
                .unwrap()
        };
        let index = || member.metric("etcd_server_proposals_committed_total").unwrap();
        let before = (used(), index());
        (0..RUNS).for_each(|_| assert!(command.output().unwrap().status.success()));
        ((used() - before.0) as f64 / 1000.0 / f64::from(RUNS), (index() - before.1) / f64::from(RUNS))
    };
    let ours = cost(command("probe").args(["readyz", "--url", &sidecar.url("")]));
    let theirs = cost(
        etcdctl().args(["endpoint", "health", "--endpoints", &member.client_url]).args(pki.flags("vitals")),
    );
    let version = run(etcdctl().arg("version"));
    let peer = format!("`etcdctl endpoint health`, {}", version.split_whitespace().nth(2).unwrap());
    row("CPU for one probe, ms", ours.0, &peer, theirs.0, "at most 0.1");
    println!("| Raft entries for one probe | {} | {peer}: {} | | none |", ours.1, theirs.1);
}

fn answer_time(situation: &str, member: &Member, sidecar: &Sidecar) {
    let millis = |url: &str| {
        let began = Instant::now();
        assert!(!web::get(url).is_ok_and(|(code, _)| code == 200));
        began.elapsed().as_secs_f64() * 1000.0
    };
    let ours = percentile((0..100).map(|_| millis(&sidecar.url("/readyz"))).collect(), 99);
    let etcds = millis(&format!("{}/readyz", member.metrics_url));
    row(&format!("`/readyz` {situation}, ms (given up at 10,000)"), ours, "etcd's", etcds, "under 5 ms");
}

fn reaction_times(cluster: &Cluster, sidecar: &Sidecar) {
    let admin = cluster[0].admin();
    let has_leader =
        || admin.call(async |client| client.status().await).is_ok_and(|status| status.leader() != 0);
    let seconds_until = |code| {
        let began = Instant::now();
        until_true("no change", || sidecar.code("/readyz") == code);
        began.elapsed().as_secs_f64()
    };
    let rounds = (0..20).map(|round| {
        // So that the rounds fall on every phase of the sidecar's interval.
        endure(Duration::from_millis(50) * round);
        cluster[1..].iter().for_each(Member::freeze);
        until_true("it still has a leader", || !has_leader());
        let lost = seconds_until(503);
        cluster[1..].iter().for_each(Member::thaw);
        until_true("it has no leader", has_leader);
        (lost, seconds_until(200))
    });
    let (lost, back): (Vec<_>, Vec<_>) = rounds.unzip();
    for (figure, seconds) in [("Leader lost to 503", lost), ("Leader back to 200", back)] {
        println!("| {figure}, s, p95 of 20 | {:.2} | | | at most 1.5 s |", percentile(seconds, 95));
    }
}

fn main() {
    let (minor, patch) = lab::member::version();
    println!("| etcd 3.{minor}.{patch} | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|");
    let pki = Pki::new(P256);
    for (size, keys) in [(3, 10_000), (3, 100_000), (7, 10_000)] {
        steady_state(&pki, size, keys);
    }
    let mut cluster = Cluster::plan(3, |member| pki.secure(member)).started();
    let sidecar = sidecar(&cluster[0], &pki);
    one_shot(&cluster[0], &sidecar, &pki);
    reaction_times(&cluster, &sidecar);
    until(|| cluster[0].admin().read());
    cluster[0].start_defrag();
    sidecar.expect("busy", "defragmenting");
    answer_time("in a defrag", &cluster[0], &sidecar);
    cluster[0].end_delay();
    cluster[1..].iter_mut().for_each(Member::kill);
    sidecar.expect("no_quorum", "no leader");
    answer_time("without quorum", &cluster[0], &sidecar);
    let megabytes = |path: std::path::PathBuf| path.metadata().unwrap().len() as f64 / 1e6;
    row(
        "Binary, MB",
        megabytes(binary()),
        "blackbox_exporter",
        megabytes(blackbox_binary()),
        "at most 10 MB",
    );
}
