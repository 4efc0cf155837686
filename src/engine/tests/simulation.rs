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
    SlowDisk,
    /// One sync so large that its thread does not wake.
    LargeSync,
    Frozen,
    StuckDb,
    /// In a compaction or a write-back, so `/metrics` hangs too.
    HiddenStuckDb,
    StuckOnLock,
    StuckWal,
    StuckOnVote,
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
        has_canary: false,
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
    pub sees_process: bool,
    /// The share of the time in which a thread is runnable for the clients' sake.
    pub client_load: f64,
    /// Until then a thread is always runnable, as in a garbage collection.
    pub computes_until: Time,
    random: fastrand::Rng,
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
            sees_process: true,
            client_load: 0.3,
            computes_until: Time(0),
            random: fastrand::Rng::with_seed(1),
            asked: Vec::new(),
            counters: Scrape { start_time: Some(0), ..Scrape::default() },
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
            Task::Connect => (Observation::NewConnection(self.contact(Port::Client)), false),
            Task::FindProcess(_) => {
                let found = self.process().map_or(Process::NotVisible, Process::Found);
                (Observation::Process(found), false)
            }
            Task::ReadThreads(id) => {
                (Observation::Threads((self.process() == Some(*id)).then(|| self.threads())), false)
            }
            Task::ReadDevices(_) => {
                let db = if matches!(self.situation, StuckDb | HiddenStuckDb) { 0 } else { self.now.0 };
                let wal = if matches!(self.situation, StuckWal | StuckOnVote) { 0 } else { self.now.0 };
                (Observation::Devices(Some(Written { db, wal })), false)
            }
            Task::FindDefragFile(id) => (
                Observation::DefragFile(id.is_some() && matches!(self.situation, Defrag | HiddenDefrag)),
                false,
            ),
            Task::Cluster { .. } => (Observation::Cluster(self.snapshot().into()), false),
            Task::ReadSockets(..) => (Observation::Sockets(PeerSockets::default()), false),
            Task::ReadSpace(_) => (Observation::Space(None), false),
            Task::Time(_) => (Observation::Timings(Timings::default()), false),
            Task::Compare(..) => (Observation::Comparison(Comparison::default()), false),
            Task::Canary => unreachable!("no policy here has one"),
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
            (Leaderless | NoEntries | CatchingUp | StuckWal | StuckOnVote | ExpensiveTxn, _) => Ok(()),
            _ => Err(GrpcError::Hang),
        }
    }

    fn status(&self) -> Status {
        let Scrape { has_leader, is_learner, committed, applied, .. } = self.counters;
        Status { leader_id: has_leader.into(), is_learner, committed, applied, ..Status::default() }
    }

    fn process(&self) -> Option<ProcessId> {
        let id = ProcessId { pid: 7, start_ticks: self.counters.start_time? };
        (self.sees_process && self.situation != Stopped).then_some(id)
    }

    fn threads(&mut self) -> Threads {
        let context_switches = match self.situation {
            SlowDisk => Some(self.now.0),
            LargeSync | StuckDb | HiddenStuckDb | StuckWal | StuckOnVote => Some(1),
            _ => None,
        };
        let blocked = context_switches.map(|context_switches| BlockedThread {
            id: 8,
            context_switches,
            is_traced: false,
        });
        let computes = self.situation == ExpensiveTxn || self.now < self.computes_until;
        let runnable = self.situation != Frozen && (computes || self.random.f64() < self.client_load);
        Threads {
            runnable,
            cpu_ticks: if self.situation == Frozen { 0 } else { self.now.0 / 500 },
            blocked: blocked.into_iter().collect(),
        }
    }

    /// The local member is the first of three, and the others share only the troubles of the whole cluster.
    fn snapshot(&self) -> ClusterSnapshot {
        let serve = !matches!(self.situation, Leaderless | ColdStart | ExpensiveTxn);
        let member = |id| {
            let (committed, applied) = (self.counters.committed, self.counters.committed);
            let status = Status { member_id: id, leader_id: 2, committed, applied, ..Status::default() };
            let sample = MemberSample {
                ports: [(Port::Client, Contact::Answered)].into(),
                status: Some(Stamped { at: self.now, value: Ok(status) }),
                linearizable: Some(if serve && id > 1 { Ok(()) } else { Err(GrpcError::Hang) }),
                ..MemberSample::default()
            };
            (Member { id, ..Member::default() }, sample)
        };
        ClusterSnapshot {
            local_id: Some(1),
            members: [1, 2, 3].map(member).into(),
            ..ClusterSnapshot::default()
        }
    }

    fn scrape(&self) -> Result<Scrape, HttpError> {
        let port = if self.engine.policy().metrics_address.is_some() { Port::Metrics } else { Port::Client };
        match self.contact(port) {
            Contact::Refused => Err(HttpError::NoConnection(Contact::Refused)),
            Contact::Answered if !matches!(self.situation, HiddenDefrag | HiddenStuckDb) => {
                Ok(self.counters.clone())
            }
            _ => Err(HttpError::Silent),
        }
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
            StuckDb | StuckOnLock | SlowDisk | ExpensiveTxn => counters.committed += 1,
            Leaderless | ColdStart | NoEntries | StuckWal | StuckOnVote => {
                counters.applied = counters.committed
            }
            _ => {}
        }
        *counters.sent_bytes.entry(1).or_default() +=
            35 + if matches!(situation, StuckWal | StuckOnVote) { 0 } else { self.raft_bytes };
        *counters.sent_bytes.entry(2).or_default() += 35;
        counters.has_leader = !matches!(situation, Leaderless | ColdStart | StuckOnVote);
        counters.received_bytes += if matches!(situation, Leaderless | ColdStart) { 0 } else { 460 };
        counters.is_learner = situation == Learner;
        counters.defragmenting = Some(situation == Defrag);
        counters.applying_snapshot = situation == Snapshot;
    }
}
