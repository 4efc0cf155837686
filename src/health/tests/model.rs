//! What the samplers report in each situation, as the fault suite shows on real etcd.

use std::time::{Duration, Instant};

use crate::health::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Situation {
    Healthy,
    Stopped,
    Loading,
    ColdStart,
    Leaderless,
    NotFed,
    Learner,
    Defrag,
    /// A compaction meets it, so `/metrics` hangs too.
    HiddenDefrag,
    Snapshot,
    ExpensiveTxn,
    CatchingUp,
    Frozen,
    StuckDb,
    StuckWal,
}
use Situation::*;

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// With the default timings.
pub fn policy(has_metrics: bool, has_peer: bool) -> Policy {
    Policy {
        interval: seconds(1),
        timeout: seconds(3),
        stall_timeout: seconds(60),
        busy_timeout: seconds(1800),
        client_address: "client".into(),
        metrics_address: has_metrics.then(|| "metrics".into()),
        peer_address: has_peer.then(|| "peer".into()),
    }
}

pub struct Model {
    health: Health,
    pub policy: Policy,
    pub now: Instant,
    pub verdict: Verdict,
    /// What raft sends its leader each second, besides keepalives.
    pub raft_bytes: u64,
    pub scrapes_a_second: u64,
    counters: Scrape,
    situation: Option<Situation>,
    /// Seconds in this situation.
    age: u64,
}

impl Model {
    pub fn new(policy: Policy) -> Self {
        let now = Instant::now();
        let mut health = Health::new(policy.clone(), now);
        let counters = Scrape { start_time: Some(0.0), cpu_seconds: Some(0.0), ..Scrape::default() };
        Self {
            verdict: health.step(None, now),
            health,
            policy,
            now,
            raft_bytes: 460,
            scrapes_a_second: 1,
            counters,
            situation: None,
            age: 0,
        }
    }

    pub fn healthy() -> Self {
        let mut model = Self::new(policy(true, true));
        model.live(Healthy, 10);
        model
    }

    pub fn tell(&mut self, observation: Observation) {
        self.tell_since(self.now, observation);
    }

    pub fn tell_since(&mut self, began: Instant, observation: Observation) {
        self.verdict = self.health.step(Some(Sample { began, observation }), self.now);
    }

    pub fn burn_cpu(&mut self, seconds: f64) {
        self.counters.cpu_seconds = self.counters.cpu_seconds.map(|total| total + seconds);
    }

    /// Time passes in one step, as it does for a paused sidecar.
    pub fn skip(&mut self, duration: Duration) {
        self.now += duration;
        self.verdict = self.health.step(None, self.now);
    }

    /// etcd is replaced, with no sign of it but the broken connection.
    pub fn restart(&mut self) {
        self.counters.start_time = self.counters.start_time.map(|time| time + 1.0);
        self.age = 0;
        self.tell(Observation::Break);
    }

    /// Returns the second in which `/livez` first failed.
    pub fn live(&mut self, situation: Situation, seconds: u64) -> Option<u64> {
        let previous = self.situation.replace(situation);
        if previous != Some(situation) {
            self.age = 0;
            let is_new_run =
                matches!(situation, Stopped | Loading) || situation == ColdStart && previous != Some(Loading);
            if is_new_run && previous.is_some() {
                self.restart();
            }
        }
        let mut first_failure = None;
        for second in 0..seconds {
            let mut failed = false;
            for observation in self.observations(situation) {
                self.tell(observation);
                failed |= !self.verdict.passes(Probe::Livez);
            }
            for _ in 0..4 {
                self.skip(Duration::from_millis(250));
                failed |= !self.verdict.passes(Probe::Livez);
            }
            first_failure = first_failure.or(failed.then_some(second));
            self.age += 1;
        }
        first_failure
    }

    fn observations(&mut self, situation: Situation) -> Vec<Observation> {
        let scrape = self.advance_counters(situation);
        let (client, metrics, peer) = match situation {
            Stopped => (Contact::Refused, Contact::Refused, Contact::Refused),
            Loading => (Contact::Silent, Contact::Refused, Contact::Silent),
            ColdStart => (Contact::Silent, Contact::Answered, Contact::Answered),
            Frozen => (Contact::Silent, Contact::Silent, Contact::Silent),
            _ => (Contact::Answered, Contact::Answered, Contact::Answered),
        };
        let (serializable, linearizable) = match situation {
            Healthy => (Read::Ok, Read::Ok),
            Learner => (Read::Ok, Read::Learner),
            Leaderless | NotFed | CatchingUp | StuckWal | ExpensiveTxn => (Read::Ok, Read::Hang),
            _ => (Read::Hang, Read::Hang),
        };
        // Silence is known only once it has lasted for the timeout.
        let timed_out = self.age > 0 && self.age.is_multiple_of(3);
        let mut all = Vec::new();
        let (has_metrics, has_peer) =
            (self.policy.metrics_address.is_some(), self.policy.peer_address.is_some());
        let scraped =
            (if has_metrics { &metrics } else { &client }) == &Contact::Answered && situation != HiddenDefrag;
        if client == Contact::Silent && self.age == 0 && situation != Frozen {
            all.push(Observation::Port(Port::Client, Contact::Bound));
        }
        for (port, contact, known) in [
            (Port::Client, client, true),
            (Port::Metrics, metrics, has_metrics),
            (Port::Peer, peer, has_peer),
        ] {
            all.extend(
                (known && (timed_out || contact != Contact::Silent))
                    .then_some(Observation::Port(port, contact)),
            );
        }
        if situation != Stopped {
            all.extend(
                (timed_out || serializable != Read::Hang).then_some(Observation::Serializable(serializable)),
            );
            all.extend(
                (timed_out || linearizable != Read::Hang).then_some(Observation::Linearizable(linearizable)),
            );
        }
        all.extend((serializable == Read::Ok).then(|| {
            Observation::Status(Status {
                leader_id: scrape.has_leader.into(),
                is_learner: scrape.is_learner,
                committed: scrape.committed,
                applied: scrape.applied,

                ..Status::default()
            })
        }));
        all.extend(scraped.then_some(Observation::Scrape(scrape)));
        all
    }

    fn advance_counters(&mut self, situation: Situation) -> Scrape {
        let counters = &mut self.counters;
        match situation {
            Healthy | Learner => {
                (counters.committed, counters.applied) = (counters.committed + 1, counters.committed + 1)
            }
            CatchingUp => {
                (counters.committed, counters.applied) = (counters.committed + 2, counters.applied + 1)
            }
            StuckDb | ExpensiveTxn => counters.committed += 1,
            Leaderless | ColdStart | NotFed | StuckWal => counters.applied = counters.committed,
            _ => {}
        }
        *counters.sent_bytes.entry(1).or_default() +=
            35 + if situation == StuckWal { 0 } else { self.raft_bytes };
        *counters.sent_bytes.entry(2).or_default() += 35;
        counters.scrapes += self.scrapes_a_second;
        let work = if situation == ExpensiveTxn { 0.65 } else { 0.01 };
        counters.cpu_seconds =
            counters.cpu_seconds.map(|total| total + work + 0.012 * self.scrapes_a_second as f64);
        Scrape {
            has_leader: !matches!(situation, Leaderless | ColdStart),
            is_learner: situation == Learner,
            defragmenting: Some(situation == Defrag),
            applying_snapshot: situation == Snapshot,
            ..counters.clone()
        }
    }
}
