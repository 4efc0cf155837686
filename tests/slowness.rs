//! `make test-slowness`: slows one member by each cause and degree, and sees what that costs and who is named.

#[allow(dead_code)]
mod lab;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lab::cgroup::Cgroup;
use lab::links::{Fault, Links};
use lab::load::Load;
use lab::member::Member;
use lab::sidecar::{Sidecar, command, url_flags};
use lab::strace::Delay;

const BEFORE: Duration = Duration::from_secs(6);
/// Half as long again as a member may go unnamed.
const DURING: Duration = Duration::from_secs(15);
const IN_TIME: Duration = Duration::from_secs(10);
const RATE: u32 = 50;

#[derive(Clone, Copy)]
enum Cause {
    None(u32),
    SyncMillis(u64),
    DelayMillis(u64),
    LossPercent(u32),
    Cores(f64),
}

impl Cause {
    fn describe(self) -> (String, &'static str) {
        match self {
            Self::None(rate) => (format!("Nothing, at {rate} requests a second"), ""),
            Self::SyncMillis(millis) => (format!("Syncs {millis} ms longer"), "slow_disk"),
            Self::DelayMillis(millis) => (format!("Link delay of {millis} ms"), "slow_link"),
            Self::LossPercent(percent) => (format!("Loss of {percent}%"), "slow_link"),
            Self::Cores(cores) => (format!("{cores} cores"), "cpu_starved"),
        }
    }
}

/// When each put of one client began, and how long it took.
fn write(member: &Member, is_over: &AtomicBool) -> Vec<(Instant, Duration)> {
    let mut puts = Vec::new();
    let _ = member.admin().call_within(BEFORE + DURING * 2, async |client| {
        while !is_over.load(Ordering::Relaxed) {
            let began = Instant::now();
            let _ = tokio::time::timeout(Duration::from_secs(3), client.put("timed", "", None)).await;
            puts.push((began, began.elapsed()));
            tokio::time::sleep(Duration::from_millis(23)).await;
        }
        Ok(())
    });
    puts
}

/// The cell's text, and whether it is a false blame and whether a miss.
fn play(cause: Cause, subject: usize) -> (String, bool, bool) {
    let (links, mut cluster) =
        Links::cluster(3, |member| member.cgroup = Some(Cgroup::create())).expect("this needs root");
    let rate = if let Cause::None(rate) = cause { rate } else { RATE };
    let beside = |index| {
        links.enter(index);
        let sidecar = Sidecar::start(command("serve").args(url_flags(&cluster[index])));
        sidecar.expect_serving();
        (sidecar, Load::start(&cluster[index], rate, None))
    };
    let (sidecars, is_over) = ([0, 1, 2].map(beside), AtomicBool::new(false));
    let clients = [0, 1, 2].map(|index| {
        let mut client = Member::new("client");
        client.admin_url = cluster[index].admin_url.clone();
        client
    });
    let (mut named_after, mut blamed) = (None, BTreeSet::new());
    let (fault_at, puts) = std::thread::scope(|scope| {
        let writers = [0, 1, 2].map(|index| {
            links.enter(index);
            let (client, is_over) = (&clients[index], &is_over);
            scope.spawn(move || write(client, is_over))
        });
        lab::endure(BEFORE);
        match cause {
            Cause::None(_) => {}
            Cause::SyncMillis(millis) => {
                cluster[subject].delay(Delay::every_sync(Duration::from_millis(millis)))
            }
            Cause::DelayMillis(millis) => {
                links.set(subject, Fault { delay: Duration::from_millis(millis), loss: 0.0 })
            }
            Cause::LossPercent(percent) => {
                links.set(subject, Fault { loss: f64::from(percent) / 100.0, ..Fault::default() })
            }
            Cause::Cores(cores) => cluster[subject].cgroup.as_ref().unwrap().limit_cpu(cores),
        }
        let fault_at = Instant::now();
        while fault_at.elapsed() < DURING {
            for (index, (sidecar, _)) in sidecars.iter().enumerate() {
                links.enter(index);
                for finding in sidecar.status()["findings"].as_array().unwrap() {
                    let (problem, text) =
                        (finding["problem"].as_str().unwrap(), finding["cause"].as_str().unwrap());
                    if problem == cause.describe().1 && text.starts_with(&format!("m{subject} ")) {
                        named_after = named_after.or(Some(fault_at.elapsed()));
                    } else if ["slow_disk", "slow_link", "cpu_starved"].contains(&problem) {
                        blamed.insert(format!("m{index} says: {text}"));
                    }
                }
            }
            lab::endure(Duration::from_millis(250));
        }
        is_over.store(true, Ordering::Relaxed);
        (fault_at, writers.map(|writer| writer.join().unwrap()))
    });
    let cost = |puts: &Vec<(Instant, Duration)>| {
        let mean = |during: bool| {
            let took: Vec<_> =
                puts.iter().filter(|(at, took)| (*at + *took >= fault_at) == during).map(|it| it.1).collect();
            took.iter().sum::<Duration>().as_secs_f64() / took.len() as f64
        };
        mean(true) / mean(false)
    };
    let cost = puts.iter().map(cost).fold(0.0, f64::max);
    let is_missed =
        cost >= 1.25 && !matches!(cause, Cause::None(_)) && named_after.is_none_or(|after| after > IN_TIME);
    blamed.iter().for_each(|text| eprintln!("{}: {text}", cause.describe().0));
    let named = named_after
        .map_or("not named".into(), |after| format!("named in {:.0} s", after.as_secs_f64().ceil()));
    let marks = [(is_missed, ", **a miss**"), (!blamed.is_empty(), ", **false blame**")];
    (
        format!("{cost:.1}x, {named}{}", marks.map(|(is, mark)| if is { mark } else { "" }).concat()),
        !blamed.is_empty(),
        is_missed,
    )
}

fn main() -> ExitCode {
    let filter: Vec<_> = std::env::args().skip(1).collect();
    let causes = [Cause::None(RATE), Cause::None(300)]
        .into_iter()
        .chain([1, 5, 50, 300, 1000].map(Cause::SyncMillis))
        .chain([1, 5, 50, 300, 1000].map(Cause::DelayMillis))
        .chain([1, 5, 20, 70].map(Cause::LossPercent))
        .chain([0.2, 0.05, 0.02].map(Cause::Cores))
        .filter(|cause| filter.is_empty() || filter.iter().any(|it| cause.describe().0.contains(it)));
    println!("| Fault | On the leader | On a follower |\n|---|---|---|");
    let (blames, misses) = (Mutex::new(0), Mutex::new(0));
    for cause in causes {
        let cell = |subject| {
            let (text, is_blame, is_miss) = std::thread::spawn(move || play(cause, subject)).join().unwrap();
            *blames.lock().unwrap() += u32::from(is_blame);
            *misses.lock().unwrap() += u32::from(is_miss);
            text
        };
        let cells = match cause {
            Cause::None(_) => [cell(0), String::new()],
            _ => std::thread::scope(|scope| {
                [0, 1].map(|subject| scope.spawn(move || cell(subject))).map(|it| it.join().unwrap())
            }),
        };
        println!("| {} | {} |", cause.describe().0, cells.join(" | "));
    }
    let [blames, misses] = [blames, misses].map(|count| count.into_inner().unwrap());
    println!("\nFalse blames: {blames}. Misses: {misses}.");
    // A miss is a figure to report, like a benchmark's. A false blame is a fault.
    ExitCode::from(u8::from(blames > 0))
}
