//! Times every member in the same moments, so that what slows us all blames none.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::member::{Sampler, Target};
use super::network::Meter;
use crate::config::Url;
use crate::etcd::grpc;
use crate::model::{Counters, Member, MemberTimings, Timings};
use crate::net::dial;
use crate::net::handshake::{Sender, handshake};

const CALLS: u32 = 20;
/// By default the calls are 67 ms apart, and so out of step with the 100 ms period of a CPU limit.
const STEPS_A_TIMEOUT: u32 = 45;

pub async fn time(sampler: &Sampler, members: &[(Member, Target)]) -> Timings {
    let (listed, timeout): (Vec<_>, _) =
        (members.iter().map(|(member, _)| member.clone()).collect(), sampler.timeout);
    let meter = Meter::start(&listed, timeout / 4).await;
    let (start, step) = (Instant::now(), timeout / STEPS_A_TIMEOUT);
    let own_delay = async |number| {
        sleep_until(start + step * number).await;
        micros((start + step * number).elapsed())
    };
    let one = async |(member, target): &(Member, Target)| {
        let mut timings = MemberTimings::default();
        let url = target.client.as_ref()?;
        let work = time_one(sampler, url, target.metrics.as_ref().unwrap_or(url), member.id, &mut timings);
        let connection = timeout_at(start + timeout * 4 / 3, work).await;
        Some((member.id, timings, connection))
    };
    let (all, own_delays) =
        tokio::join!(join_all(members.iter().map(one)), join_all((1..=CALLS).map(own_delay)));
    // While our own connections are still open, so that they count.
    let traffic = meter.read().await;
    let with_traffic = |(id, timings, _)| {
        (id, MemberTimings { traffic: traffic.get(&id).copied().unwrap_or_default(), ..timings })
    };
    Timings { members: all.into_iter().flatten().map(with_traffic).collect(), own_delays }
}

/// Writes as it goes, so that what was learnt survives the deadline.
async fn time_one(
    sampler: &Sampler,
    url: &Url,
    metrics: &Url,
    id: u64,
    timings: &mut MemberTimings,
) -> Option<Sender> {
    let (began, step) = (Instant::now(), sampler.timeout / STEPS_A_TIMEOUT);
    let (stream, connect) = dial::connect_timed(url).await.ok()?;
    timings.connect = Some(connect);
    let sender = handshake(&sampler.dialer, stream, url).await.ok()?.sender;
    // The first scrape has two steps to itself.
    let start = Instant::now() + step * 2;
    let end = start + step * CALLS;
    let call = async |number| {
        sleep_until(start + step * number).await;
        let asked = Instant::now();
        // A call that is cut short of a round trip would pass for the quickest.
        let in_time = asked + connect * 5 / 4;
        let _ = timeout_at(
            (end + step * 5).max(in_time).max(began + sampler.timeout * 2 / 3),
            grpc::ping(sender.clone(), url),
        )
        .await;
        micros(asked.elapsed())
    };
    let counters = async || {
        let scrape = sampler.scrape(metrics).await?.value;
        scrape.member_id.is_none_or(|it| it == id).then_some(Counters {
            start_time: scrape.start_time,
            wal_syncs: scrape.wal_syncs,
            backend_commits: scrape.backend_commits,
            round_trips: scrape.round_trips,
            slow_watchers: scrape.upkeep.slow_watchers,
        })
    };
    let scrapes = async {
        let first = counters().await;
        sleep_until(end).await;
        timings.counters = first.zip(counters().await).map(Into::into);
    };
    tokio::join!(async { timings.calls = join_all((0..CALLS).map(call)).await }, scrapes);
    Some(sender)
}

fn micros(duration: Duration) -> u32 {
    duration.as_micros().try_into().unwrap_or(u32::MAX)
}
