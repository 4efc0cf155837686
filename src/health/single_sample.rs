//! Puts a single sample of a member through the classifier: for peers, and where no sidecar watches.

use super::assessment::Assessment;
use super::classify;
use super::evidence::{Evidence, Peers};
use super::view::View;
use crate::model::{MemberSample, Observation, Policy, Port, Process, Sample, Stamped, Threads, Time};

/// What is known besides the member's own replies.
#[derive(Default)]
pub struct Witnesses {
    pub peers_serve: bool,
    pub process: Option<Process>,
    pub threads: Vec<Stamped<Threads>>,
}

pub fn assess(sample: &MemberSample) -> Assessment {
    assess_with(sample, Witnesses::default())
}

pub fn assess_with(sample: &MemberSample, witnesses: Witnesses) -> Assessment {
    let address = |port| sample.ports.contains_key(&port).then(|| format!("its {} port", port.name()));
    let timeout = sample.timeout.min(*Policy::DURATIONS.end());
    let policy = Policy {
        interval: timeout,
        timeout,
        client_address: address(Port::Client),
        metrics_address: address(Port::Metrics),
        peer_address: address(Port::Peer),
        ..Policy::default()
    };
    let status = sample.status.iter().map(|Stamped { at, value }| (*at, Observation::Status(value.clone())));
    let scrapes =
        sample.scrapes.iter().map(|Stamped { at, value }| (*at, Observation::Scrape(Ok(value.clone()))));
    let threads = witnesses.threads.into_iter().map(|it| (it.at, Observation::Threads(Some(it.value))));
    let mut timed: Vec<_> = status.chain(scrapes).chain(threads).collect();
    timed.sort_by_key(|(at, _)| *at);
    let (began, now) = (Time(0), timed.last().map_or(Time(0), |(at, _)| *at));

    let untimed = sample
        .ports
        .iter()
        .map(|(port, contact)| Observation::Port(*port, contact.clone()))
        // `/health` gives the alarms after a serializable read of its own.
        .chain(sample.http_alarms.iter().flat_map(|alarms| {
            [Observation::HttpAlarms(Ok(alarms.clone())), Observation::Serializable(Ok(()))]
        }))
        .chain(sample.linearizable.clone().map(Observation::Linearizable));
    let mut evidence = Evidence { is_single_sample: true, process: witnesses.process, ..Evidence::default() };
    for (at, observation) in untimed.map(|observation| (now, observation)).chain(timed) {
        evidence.status_stands_in = true;
        evidence.record(&Sample { began, observation }, at, &policy);
    }
    evidence.record_peers(Peers { serve: witnesses.peers_serve, ..Peers::default() }, now, now);
    let view = View { evidence: &evidence, policy: &policy, now };
    Assessment::new(view, classify::reads(view))
}
