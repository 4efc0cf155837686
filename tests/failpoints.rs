//! `make test-failpoints`: holds each of etcd's own failpoints, and compares the verdict with what a client gets.

#[allow(dead_code)]
mod lab;

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use etcd_client::{Client, Error};
use lab::cluster::Cluster;
use lab::load::Load;
use lab::member::Member;
use lab::sidecar::{Sidecar, TIMEOUT, WEDGE_DEADLINE, serve, url_flags};

const RATE: u32 = 100;
/// The longest that a client waits for an answer.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Run {
    failpoint: String,
    on_leader: bool,
    is_loaded: bool,
}

/// What a client of the member gets.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Truth {
    Works,
    /// Puts and reads work, and a watch or a lease's renewal does not.
    StreamsFail,
    Fails,
    /// Since the defrag that the test asked for, which has not ended.
    Defragments,
}

struct Outcome {
    truth: Truth,
    ours: String,
    we_are_right: bool,
    etcd_is_right: bool,
}

fn with_failpoints(member: &mut Member) {
    member.env.push(("GOFAIL_HTTP".into(), format!("127.0.0.1:{}", lab::free_port())));
    member.flag("--snapshot-count=50");
}

fn failpoint_url(member: &Member, name: &str) -> String {
    format!("http://{}/{name}", member.env[0].1)
}

fn truth(member: &Member) -> Truth {
    let admin = member.admin();
    let put_and_read = async |client: &mut Client| {
        client.put("key", "value", None).await?;
        client.get("key", None).await.map(drop)
    };
    let streams = async |client: &mut Client| {
        let mut watch = client.watch("watched", None).await?;
        watch.message().await?;
        client.put("watched", "value", None).await?;
        while watch.message().await?.ok_or(Error::WatchError("ended".into()))?.events().is_empty() {}
        let lease = client.lease_grant(60, None).await?.id();
        client.lease_keep_alive(lease).await.map(drop)
    };
    // Twice, since an election or a busy machine may fail one try.
    if (0..2).all(|_| admin.call_within(PATIENCE, put_and_read).is_err()) {
        Truth::Fails
    } else if (0..2).all(|_| admin.call_within(PATIENCE, streams).is_err()) {
        // Their own put may have been what reached the failpoint.
        if admin.call_within(PATIENCE, put_and_read).is_ok() { Truth::StreamsFail } else { Truth::Fails }
    } else {
        Truth::Works
    }
}

/// Does what reaches the failpoints, one thing after another until a client fails.
fn exercise(cluster: &Cluster, member: &Member) -> Truth {
    let write = || (0..60).for_each(|_| cluster[2].admin().put_in_background());
    let compact = || {
        cluster[2].admin().in_background(async |client| {
            if let Ok(put) = client.put("key", "value", None).await {
                let _ = client.compact(put.header().unwrap().revision(), None).await;
            }
        });
    };
    let (ended, has_ended) = std::sync::mpsc::channel();
    let defrag = || {
        let ended = ended.clone();
        member.admin().in_background(async move |client| _ = ended.send(client.defragment().await.is_ok()));
    };
    let mut found = Truth::Works;
    for (action, failure) in
        [(&write as &dyn Fn(), Truth::Fails), (&compact, Truth::Fails), (&defrag, Truth::Defragments)]
    {
        action();
        // A commit follows within 100 ms.
        lab::endure(TIMEOUT / 3);
        // The first try may be what reaches the failpoint.
        found = match truth(member) {
            Truth::Fails => Truth::Fails,
            _ => truth(member),
        };
        if found != Truth::Works {
            let is_defragmenting =
                found == Truth::Fails && failure == Truth::Defragments && has_ended.try_recv().is_err();
            return if is_defragmenting { failure } else { found };
        }
    }
    found
}

fn play(run: &Run) -> Outcome {
    let cluster = Cluster::plan(3, with_failpoints).started().led_by_first();
    let member = &cluster[usize::from(!run.on_leader)];
    let sidecar = Sidecar::start(serve().args(url_flags(member)).arg("--canary=/canary"));
    sidecar.expect_serving();
    let _load = run.is_loaded.then(|| Load::start(member, RATE, None));
    let livez = sidecar.watch("/livez");
    lab::web::agent(PATIENCE).put(failpoint_url(member, &run.failpoint)).send(r#"sleep("600s")"#).unwrap();
    let truth = exercise(&cluster, member);

    let is_right = |live, ready| match truth {
        Truth::Works => live && ready,
        Truth::Defragments => live && !ready,
        Truth::Fails | Truth::StreamsFail => !live,
    };
    let passes = |url: String| lab::web::get_within(&url, PATIENCE).is_ok_and(|(code, _)| code == 200);
    let ours = || match truth {
        // A restart for these is the operator's choice.
        Truth::StreamsFail => ["watch_stuck", "lease_stuck"]
            .iter()
            .any(|it| sidecar.status()["findings"].to_string().contains(it)),
        _ => is_right(passes(sidecar.url("/livez")), passes(sidecar.url("/readyz"))),
    };
    // The client has failed for two tries already, which count toward the time that the manual promises.
    let deadline =
        Instant::now() + WEDGE_DEADLINE - if truth == Truth::Fails { PATIENCE } else { Duration::ZERO };
    while (truth == Truth::Defragments || !ours()) && Instant::now() < deadline {
        lab::endure(Duration::from_millis(100));
    }
    let (is_right_now, status) = (ours(), sidecar.status());
    let was_patient = livez.end().is_ok() || truth == Truth::Fails;
    let [live, ready] = ["livez", "readyz"].map(|probe| passes(format!("{}/{probe}", member.metrics_url)));
    Outcome {
        truth,
        ours: format!("{} {}", status["state"], status["reason"]),
        we_are_right: is_right_now && was_patient,
        etcd_is_right: is_right(live, ready),
    }
}

fn main() -> ExitCode {
    let filter: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let member = Member::single(with_failpoints);
    let listing = lab::web::get(&failpoint_url(&member, "")).unwrap().1;
    drop(member);
    let names = listing.lines().filter_map(|line| line.split('=').next());
    let names: Vec<_> =
        names.filter(|name| filter.is_empty() || filter.iter().any(|it| name.contains(it))).collect();
    let (minor, patch) = lab::member::version();
    let mut all_right = true;
    for (is_loaded, at_once) in [(false, 8), (true, 3)] {
        let run = |name: &str, on_leader| Run { failpoint: name.into(), on_leader, is_loaded };
        let runs = Mutex::new(names.iter().flat_map(|name| [run(name, false), run(name, true)]));
        let outcomes = Mutex::new(Vec::new());
        let next = || runs.lock().unwrap().next();
        let work = || {
            while let Some(run) = next() {
                let outcome = play(&run);
                if !outcome.we_are_right {
                    let role = if run.on_leader { "the leader" } else { "a follower" };
                    println!(
                        "  {} on {role}: {:?}, and we say {}",
                        run.failpoint, outcome.truth, outcome.ours
                    );
                }
                outcomes.lock().unwrap().push(outcome);
            }
        };
        std::thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(work))));
        let outcomes = outcomes.into_inner().unwrap();
        let count = |is: fn(&Outcome) -> bool| outcomes.iter().filter(|it| is(it)).count();
        println!(
            "etcd 3.{minor}.{patch}, {}: a client fails in {} of {} runs. Right in those: we {}, etcd's own probes {}. Wrong in the others: we {}.",
            if is_loaded { "loaded" } else { "idle" },
            count(|it| it.truth != Truth::Works),
            outcomes.len(),
            count(|it| it.truth != Truth::Works && it.we_are_right),
            count(|it| it.truth != Truth::Works && it.etcd_is_right),
            count(|it| it.truth == Truth::Works && !it.we_are_right),
        );
        all_right &= count(|it| !it.we_are_right) == 0;
    }
    ExitCode::from(u8::from(!all_right))
}
