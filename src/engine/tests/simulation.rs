//! Answers the engine's tasks as the collectors do in each situation that the suite makes on real etcd.

use std::time::Duration;

use crate::engine::{Engine, Verdict};
use crate::health::Probe;
use crate::model::*;
use crate::recording::Recorder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Situation {
    Healthy,
    Stopped,
    Loading,
    ColdStart,
    Leaderless,
    NoEntries,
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
        client_address: Some("client".into()),
        metrics_address: has_metrics.then(|| "metrics".into()),
        peer_address: has_peer.then(|| "peer".into()),
    }
}

/// The connection to the client port.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    None,
    Waiting(Time),
    Up,
}

pub struct Model {
    engine: Engine,
    pub recorder: Option<Recorder>,
    pub now: Time,
    pub verdict: Verdict,
    /// What raft sends its leader each second, besides keepalives.
    pub raft_bytes: u64,
    /// By others than the sidecar.
    pub scrapes_a_second: u64,
    /// Every task that the engine has asked for.
    pub asked: Vec<Task>,
    counters: Scrape,
    situation: Situation,
    link: Link,
    running: Vec<(Time, Task)>,
    livez_failed: bool,
}

impl Model {
    pub fn new(policy: Policy) -> Self {
        let mut engine = Engine::new(policy);
        Self {
            verdict: engine.step(None, Time(0)),
            engine,
            recorder: None,
            now: Time(0),
            raft_bytes: 460,
            scrapes_a_second: 0,
            asked: Vec::new(),
            counters: Scrape { start_time: Some(0), cpu_millis: Some(0), ..Scrape::default() },
            situation: Stopped,
            link: Link::None,
            running: Vec::new(),
            livez_failed: false,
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

    pub fn tell_since(&mut self, began: Time, observation: Observation) {
        self.step(Some(&Sample { began, observation }));
    }

    fn step(&mut self, sample: Option<&Sample>) {
        self.verdict = match &mut self.recorder {
            Some(recorder) => recorder.step(&mut self.engine, sample, self.now),
            None => self.engine.step(sample, self.now),
        };
        self.livez_failed |= !self.verdict.passes(Probe::Livez);
    }

    pub fn burn_cpu(&mut self, millis: u64) {
        self.counters.cpu_millis = self.counters.cpu_millis.map(|total| total + millis);
    }

    /// Time passes in one step, as it does for a paused sidecar.
    pub fn skip(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.step(None);
    }

    /// etcd is replaced, with no sign of it but the broken connection.
    pub fn restart(&mut self) {
        self.counters.start_time = self.counters.start_time.map(|time| time + 1);
        self.link = Link::None;
        self.tell(Observation::Disconnected);
        self.situation = Stopped;
        self.answer_tasks();
    }

    /// Returns the second in which `/livez` first failed.
    pub fn live(&mut self, situation: Situation, seconds: u64) -> Option<u64> {
        let is_new_run =
            matches!(situation, Stopped | Loading) || situation == ColdStart && self.situation != Loading;
        if is_new_run && ![situation, Stopped].contains(&self.situation) {
            self.restart();
        }
        self.situation = situation;
        let mut first_failure = None;
        for second in 0..seconds {
            self.livez_failed = false;
            self.advance_counters();
            let end = self.now + Duration::from_secs(1);
            while self.now < end {
                self.follow_link();
                self.answer_tasks();
                let plan = self.engine.plan(self.now);
                if plan.redial && self.link == Link::Up {
                    self.link = Link::Waiting(self.now);
                }
                if plan.tasks.is_empty() && !plan.redial {
                    self.skip((plan.next_step.min(end) - self.now).max(Duration::from_millis(1)));
                }
                self.asked.extend(plan.tasks.clone());
                self.running.extend(plan.tasks.into_iter().map(|task| (self.now, task)));
            }
            first_failure = first_failure.or(self.livez_failed.then_some(second));
        }
        first_failure
    }

    fn contact(&self, port: Port) -> Contact {
        match (self.situation, port) {
            (Stopped, _) | (Loading, Port::Metrics) => Contact::Refused,
            (Loading | Frozen, _) | (ColdStart, Port::Client) => Contact::Silent,
            _ => Contact::Answered,
        }
    }

    fn follow_link(&mut self) {
        let (contact, timeout) = (self.contact(Port::Client), self.engine.policy().timeout);
        let (began, contact, link) = match self.link {
            _ if contact == Contact::Refused => (self.now, contact, Link::None),
            Link::None => (self.now, Contact::Bound, Link::Waiting(self.now)),
            Link::Waiting(since) if contact == Contact::Answered => (since, contact, Link::Up),
            Link::Waiting(since) if self.now - since >= timeout => (since, contact, Link::Waiting(self.now)),
            _ => return,
        };
        self.link = link;
        self.tell_since(began, Observation::Port(Port::Client, contact));
    }

    fn answer_tasks(&mut self) {
        for (began, task) in std::mem::take(&mut self.running) {
            let timeout = match task {
                Task::Grpc { timeout, .. } => timeout,
                _ => self.engine.policy().timeout,
            };
            match self.reply(&task) {
                Ok(observation) => self.tell_since(began, observation),
                Err(observation) if self.now - began >= timeout => self.tell_since(began, observation),
                Err(_) => self.running.push((began, task)),
            }
        }
    }

    /// `Err` is what the task gives if it goes on hanging.
    #[allow(clippy::result_large_err)]
    fn reply(&mut self, task: &Task) -> Result<Observation, Observation> {
        let (observation, hangs) = match task {
            Task::Grpc { call, .. } => {
                let reply = self.grpc(*call);
                let hangs = reply == Err(GrpcError::Hang);
                match call {
                    Call::Serializable => (Observation::Serializable(reply), hangs),
                    Call::Linearizable => (Observation::Linearizable(reply), hangs),
                    Call::Status => (Observation::Status(reply.map(|()| self.status())), hangs),
                }
            }
            Task::Scrape => {
                let reply = self.scrape();
                (Observation::Scrape(reply.clone()), reply == Err(HttpError::Silent))
            }
            Task::CheckPort(port) => {
                (Observation::Port(*port, self.contact(*port)), self.contact(*port) == Contact::Silent)
            }
            Task::Cluster { .. } => (Observation::Cluster(Default::default()), false),
            Task::HttpFallback(_) => unreachable!("this etcd refuses no call"),
        };
        if hangs { Err(observation) } else { Ok(observation) }
    }

    fn grpc(&self, call: Call) -> Result<(), GrpcError> {
        match (self.situation, call) {
            (Stopped, _) => Err(GrpcError::NoConnection),
            _ if self.link != Link::Up => Err(GrpcError::Hang),
            (Learner, Call::Linearizable) => Err(GrpcError::Learner),
            (Healthy | Learner, _) => Ok(()),
            (_, Call::Linearizable) => Err(GrpcError::Hang),
            (Leaderless | NoEntries | CatchingUp | StuckWal | ExpensiveTxn, _) => Ok(()),
            _ => Err(GrpcError::Hang),
        }
    }

    fn status(&self) -> Status {
        let Scrape { has_leader, is_learner, committed, applied, .. } = self.counters;
        Status { leader_id: has_leader.into(), is_learner, committed, applied, ..Status::default() }
    }

    fn scrape(&mut self) -> Result<Scrape, HttpError> {
        let port = if self.engine.policy().metrics_address.is_some() { Port::Metrics } else { Port::Client };
        match self.contact(port) {
            Contact::Refused => Err(HttpError::NoConnection(Contact::Refused)),
            Contact::Answered if self.situation != HiddenDefrag => {
                self.serve_scrapes(1);
                Ok(self.counters.clone())
            }
            _ => Err(HttpError::Silent),
        }
    }

    fn serve_scrapes(&mut self, count: u64) {
        self.counters.scrapes += count;
        self.burn_cpu(12 * count);
    }

    /// By one second.
    fn advance_counters(&mut self) {
        let (situation, counters) = (self.situation, &mut self.counters);
        match situation {
            Healthy | Learner => {
                (counters.committed, counters.applied) = (counters.committed + 1, counters.committed + 1)
            }
            CatchingUp => {
                (counters.committed, counters.applied) = (counters.committed + 2, counters.applied + 1)
            }
            StuckDb | ExpensiveTxn => counters.committed += 1,
            Leaderless | ColdStart | NoEntries | StuckWal => counters.applied = counters.committed,
            _ => {}
        }
        *counters.sent_bytes.entry(1).or_default() +=
            35 + if situation == StuckWal { 0 } else { self.raft_bytes };
        *counters.sent_bytes.entry(2).or_default() += 35;
        counters.has_leader = !matches!(situation, Leaderless | ColdStart);
        counters.is_learner = situation == Learner;
        counters.defragmenting = Some(situation == Defrag);
        counters.applying_snapshot = situation == Snapshot;
        self.burn_cpu(if situation == ExpensiveTxn { 650 } else { 10 });
        self.serve_scrapes(self.scrapes_a_second);
    }
}
