//! Which member is slow, and whether by its CPU, its link or its disk. Each is measured against its peers.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Counters, MemberTimings, Timing, Timings, Traffic};

const MILLISECOND: Duration = Duration::from_millis(1);
/// Slow whatever the peers do: etcd's default heartbeat.
const SLOW_SYNC: Duration = Duration::from_millis(100);
/// Fewer syncs than this say little, so the last timing's count too.
const FEWEST_SYNCS: u64 = 3;
/// One or two segments are sent again on any network.
const FEWEST_RESENT: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slow {
    /// How long the slowest quarter of its answers waited for it.
    Cpu(Figures),
    /// The round trip to it.
    Delay(Figures),
    Loss {
        own: Traffic,
        peers: Option<Traffic>,
    },
    Wal(Figures),
    Db(Figures),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub own: Duration,
    pub peers: Option<Duration>,
}

impl Slow {
    /// One cause can show now in one figure, and now in the other.
    pub fn has_cause_of(self, other: Self) -> bool {
        use Slow::*;
        matches!(
            (self, other),
            (Cpu(_), Cpu(_))
                | (Delay(_) | Loss { .. }, Delay(_) | Loss { .. })
                | (Wal(_) | Db(_), Wal(_) | Db(_))
        )
    }
}

impl Figures {
    fn exceeds(self, factor: u32, margin: Duration) -> Option<Self> {
        (self.own >= self.peers?.saturating_mul(factor).saturating_add(margin)).then_some(self)
    }
}

/// `earlier` is a timing made shortly before.
pub fn slow_members(
    timings: &Timings,
    earlier: Option<&Timings>,
    local_id: Option<u64>,
) -> BTreeMap<u64, Slow> {
    let figures = |of: &dyn Fn(u64, &MemberTimings) -> Option<Duration>| -> BTreeMap<u64, Duration> {
        timings.members.iter().filter_map(|(id, member)| Some((*id, of(*id, member)?))).collect()
    };
    let mean = |of: fn(&Counters) -> Timing| {
        figures(&|id, member| {
            let [first, last] = member.counters.as_ref()?;
            let before = earlier.and_then(|it| it.members.get(&id)?.counters.as_ref()).map(|[_, last]| last);
            let is_few = of(last).count.saturating_sub(of(first).count) < FEWEST_SYNCS;
            of(last).mean_since(of(before
                .filter(|it| is_few && it.start_time == last.start_time)
                .unwrap_or(first)))
        })
    };
    let (wal, db) = (mean(|it| it.wal_syncs), mean(|it| it.backend_commits));
    let waits =
        figures(&|_, member| Some(third_quartile(&member.calls)?.saturating_sub(round_trip(member)?)));
    let trips = figures(&|_, member| round_trip(member));
    let find = |id: u64, member: &MemberTimings| {
        let cpu = || {
            // A lost segment makes an answer late too.
            (member.traffic.resent == 0 || Some(id) == local_id).then_some(())?;
            let Figures { own, peers } = beside_peers(&waits, id)?;
            let floor = if peers.is_some() { 10 } else { 25 } * MILLISECOND;
            Figures { own, peers: peers.max(third_quartile(&timings.own_delays)) }.exceeds(4, floor)?;
            Some(Slow::Cpu(Figures { own, peers }))
        };
        let disk = |all, margin| {
            let figures = beside_peers(all, id)?;
            figures.exceeds(3, margin).or((figures.own >= SLOW_SYNC).then_some(figures))
        };
        // A member that waits for its CPU measures long syncs too.
        let is_no_wait =
            |it: &Figures| waits.get(&id).is_some_and(|wait| *wait < (it.own / 2).max(5 * MILLISECOND));
        loss(timings, id, local_id)
            .or_else(cpu)
            .or_else(|| delay(timings, &trips, id).map(Slow::Delay))
            .or_else(|| disk(&wal, 2 * MILLISECOND).filter(is_no_wait).map(Slow::Wal))
            .or_else(|| beside_peers(&db, id)?.exceeds(5, 25 * MILLISECOND).filter(is_no_wait).map(Slow::Db))
    };
    timings.members.iter().filter_map(|(id, member)| Some((*id, find(*id, member)?))).collect()
}

/// Whether it shows anything about the disk of that member.
pub fn saw_syncs(timings: &Timings, id: u64) -> bool {
    let counters = timings.members.get(&id).and_then(|member| member.counters.as_ref());
    counters.is_some_and(|[first, last]| first.wal_syncs != last.wal_syncs)
}

fn beside_peers(all: &BTreeMap<u64, Duration>, id: u64) -> Option<Figures> {
    let mut peers: Vec<_> =
        all.iter().filter(|(other, _)| **other != id).map(|(_, figure)| *figure).collect();
    peers.sort();
    Some(Figures { own: *all.get(&id)?, peers: peers.get(peers.len() / 2).copied() })
}

fn third_quartile(micros: &[u32]) -> Option<Duration> {
    let mut sorted = micros.to_vec();
    sorted.sort();
    sorted.get(sorted.len() * 3 / 4).map(|it| Duration::from_micros((*it).into()))
}

/// The quickest answer waited for nothing but the network.
fn round_trip(member: &MemberTimings) -> Option<Duration> {
    member.calls.iter().map(|it| Duration::from_micros((*it).into())).chain(member.connect).min()
}

/// We stand beside the nearest member, so our round trips to the others are its own.
fn delay(timings: &Timings, trips: &BTreeMap<u64, Duration>, id: u64) -> Option<Figures> {
    let (nearest, base) = trips.iter().min_by_key(|(_, trip)| **trip)?;
    let others = || trips.iter().filter(|(other, _)| ![id, *nearest].contains(other));
    let beyond_nearest = |(_, trip): (_, &Duration)| *trip - *base;
    if id != *nearest {
        // If our own link loses packets, a connection to anyone may take a second.
        let is_clean = |(other, _): &(&u64, _)| {
            timings.members.get(other).is_some_and(|it| it.traffic.resent == 0 && !it.calls.is_empty())
        };
        let peers = others().filter(is_clean).map(beyond_nearest).min();
        return Figures { own: *trips.get(&id)? - *base, peers }.exceeds(3, 2 * MILLISECOND);
    }
    let quickest = others().map(beyond_nearest).min().filter(|_| others().count() > 1)?;
    // All are far. That is the cluster's layout, unless etcd finds the others close to each other.
    let between = others().filter_map(|(from, _)| timings.members.get(from)?.counters.as_ref());
    let between = between.flat_map(|[_, last]| &last.round_trips).filter(|(to, _)| **to != id);
    let peers =
        between.filter_map(|(_, total)| total.mean_since(Timing::default())).filter(|it| !it.is_zero()).min();
    // etcd's average starts from 0, and is a quarter of the truth at first.
    let is_beyond_any_layout = quickest >= 300 * MILLISECOND;
    let figures = Figures { own: quickest, peers };
    figures.exceeds(5, 2 * MILLISECOND).or(is_beyond_any_layout.then_some(figures))
}

fn loss(timings: &Timings, id: u64, local_id: Option<u64>) -> Option<Slow> {
    let is_lossy = |it: &Traffic| it.resent >= FEWEST_RESENT && it.resent.saturating_mul(200) >= it.sent;
    let others = timings.members.iter().filter(|(other, _)| ![Some(id), local_id].contains(&Some(**other)));
    let others: Vec<_> = others.map(|(_, member)| member.traffic).collect();
    let sum = |of: fn(&Traffic) -> u64| others.iter().map(of).fold(0, u64::saturating_add);
    let rest = Traffic { sent: sum(|it| it.sent), resent: sum(|it| it.resent) };
    let rate = |it: &Traffic| it.resent as f64 / it.sent.max(it.resent).max(1) as f64;
    if Some(id) == local_id {
        let worst = others.iter().map(rate).fold(0.0, f64::max);
        let is_everywhere =
            others.len() > 1 && others.iter().all(|it| it.resent > 1 && rate(it) >= worst / 5.0);
        return (is_everywhere && is_lossy(&rest)).then_some(Slow::Loss { own: rest, peers: None });
    }
    let own = Some(timings.members.get(&id)?.traffic).filter(is_lossy)?;
    // Had the loss been on our side, the others' traffic would have shown about this much.
    let expected = rate(&own) * rest.sent as f64;
    (expected >= 4.0 + 10.0 * rest.resent as f64).then_some(Slow::Loss { own, peers: Some(rest) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As member 1 sees them: the round trip in microseconds, and the segments sent and sent again.
    fn named(links: [(u32, u64, u64); 3], between_the_others: u64) -> Vec<u64> {
        let member = |(trip, sent, resent)| {
            let round_trips = [2, 3].map(|id| (id, Timing { count: 1, micros: between_the_others })).into();
            let counters = Counters { round_trips, ..Counters::default() };
            let counters = Some([counters.clone(), counters]);
            MemberTimings {
                connect: None,
                calls: vec![trip; 20],
                counters,
                traffic: Traffic { sent, resent },
            }
        };
        let timings = Timings { members: (1..).zip(links.map(member)).collect(), own_delays: vec![500; 20] };
        slow_members(&timings, None, Some(1)).into_keys().collect()
    }

    #[test]
    fn members_that_are_evenly_far_apart_are_not_slow() {
        let far = [(100, 0, 0), (30_000, 99, 0), (34_000, 99, 0)];
        assert_eq!((named(far, 8000), named(far, 400)), (vec![], vec![1]));
        assert_eq!(named([(100, 0, 0), (300, 99, 0), (1900, 99, 0)], 1900), [0; 0], "another zone");
    }

    #[test]
    fn loss_is_laid_on_the_end_that_all_lossy_links_share() {
        for (second, third, expected) in [
            ((700, 40), (700, 1), &[2][..]),
            ((10, 7), (1400, 1), &[2]),
            ((700, 8), (700, 5), &[1]),
            ((700, 14), (30, 0), &[]),
        ] {
            assert_eq!(
                named([(100, 0, 0), (300, second.0, second.1), (300, third.0, third.1)], 300),
                expected
            );
        }
    }
}
