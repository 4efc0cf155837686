//! What is sampled when. A healthy member is asked little, and a troubled one what tells its troubles apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::health::{Assessment, READINGS, Read, Reply, State, View};
use crate::model::*;

/// How often the engine must be stepped while the member is not serving.
pub const TICK: Duration = Duration::from_millis(100);
/// A scrape costs etcd about 6 ms, and a healthy member's tells only its quota and start time.
const IDLE_SCRAPE_INTERVALS: u32 = 60;
/// While entries are written, for the time that their syncs take.
const WRITING_SCRAPE_INTERVALS: u32 = 5;
const CANARY_INTERVALS: u32 = 5;
/// More would only add to the load of a member in trouble.
const SHORTEST_SCRAPE_GAP: Duration = Duration::from_millis(500);
/// Alarms change seldom, and etcd logs a warning for every `/health` that finds one.
const ALARM_INTERVALS: u32 = 5;
/// A TLS handshake costs etcd more than all other calls of an interval.
const CONNECT_INTERVALS: u32 = 5;

const SOURCES: [Source; 20] = [
    Source::Grpc(Call::Status),
    Source::Grpc(Call::Linearizable),
    Source::Grpc(Call::Serializable),
    Source::HttpFallback(Call::Status),
    Source::HttpFallback(Call::Linearizable),
    Source::HttpFallback(Call::Serializable),
    Source::Scrape,
    Source::Port(Port::Metrics),
    Source::Port(Port::Peer),
    Source::NewConnection,
    Source::Process,
    Source::Threads,
    Source::Devices,
    Source::DefragFile,
    Source::Sockets,
    Source::Space,
    Source::Canary,
    Source::Cluster,
    Source::Timings,
    Source::Comparison,
];

pub struct SamplingPlan {
    pub tasks: Vec<Task>,
    /// A new connection to the client port tells a dead one, and a frozen process, from a slow backend.
    pub redial: bool,
    pub next_step: Time,
}

/// What the schedule needs to know from the rest of the engine.
pub struct Situation<'a> {
    pub policy: &'a Policy,
    pub evidence: View<'a>,
    /// By call.
    pub denied: [bool; 3],
    pub cluster_interval: Duration,
    /// In intervals, while one is wanted.
    pub timings_pace: Option<u32>,
    pub comparison_pace: Option<u32>,
    pub hashing: Hashing,
    pub awaits_a_scrape: bool,
    pub last_snapshot: Option<&'a Arc<ClusterSnapshot>>,
    pub now: Time,
}

/// The latest task of one source.
#[derive(Clone, Copy)]
struct Round {
    began: Time,
    is_running: bool,
    is_slow: bool,
    /// Something has happened since it began, so the next is due at once.
    is_outdated: bool,
}

#[derive(Default)]
pub struct Schedule {
    rounds: BTreeMap<Source, Round>,
    /// The sources whose last task failed or is slow.
    failing: BTreeSet<Source>,
    client_port: Option<Contact>,
    /// When the last linearizable read began that also proved the serializable one.
    backend_proven_at: Option<Time>,
    scrape_answered: bool,
    /// Work is followed to its end, or it would excuse the next stall.
    work_declared: bool,
    /// A call has become slow since the members were last timed.
    is_newly_slow: bool,
    /// The clue that the last search for the process had.
    searched_with: Option<u64>,
    /// The state, the term and the leader.
    last_seen: Option<(State, Option<u64>, Option<u64>)>,
}

impl Schedule {
    pub fn record(&mut self, sample: &Sample) {
        let failed = match &sample.observation {
            Observation::Disconnected => return self.start_over(None),
            Observation::Port(Port::Client, contact) => {
                let is_news = self.client_port.as_ref() != Some(contact);
                if is_news && matches!(contact, Contact::Bound | Contact::Answered) {
                    return self.start_over(Some(contact.clone()));
                }
                return self.client_port = Some(contact.clone());
            }
            Observation::Scrape(reply) => {
                self.scrape_answered = !matches!(reply, Err(HttpError::NoConnection(_) | HttpError::Silent));
                self.work_declared = reply.as_ref().is_ok_and(|scrape| scrape.work().is_some());
                false
            }
            Observation::HttpSerializable(reply) | Observation::HttpLinearizable(reply) => {
                Read::of_http(reply) == Some(Read::Hang)
            }
            Observation::HttpAlarms(reply) => reply.is_err(),
            observation => observation.grpc_call().is_some_and(|(call, error)| {
                matches!(Reply::of(call, error), Reply::Read(Read::Hang) | Reply::NoConnection)
            }),
        };
        if matches!(&sample.observation, Observation::Linearizable(reply) if Read::includes_serializable(reply))
        {
            self.backend_proven_at = Some(sample.began);
            self.failing.remove(&Source::Grpc(Call::Serializable));
        }
        let Some(source) = sample.observation.source() else { return };
        self.rounds.entry(source).and_modify(|round| round.is_running = false);
        if failed {
            self.failing.insert(source);
        } else {
            self.failing.remove(&source);
        }
    }

    /// etcd may be a new process.
    fn start_over(&mut self, client_port: Option<Contact>) {
        (self.client_port, self.backend_proven_at) = (client_port, None);
        self.rounds.values_mut().for_each(|round| round.is_outdated = true);
    }

    /// An election or a change of state makes the view of the peers old.
    pub fn follow(&mut self, health: &Assessment) {
        let seen = (health.reason.state(), health.facts.term, health.facts.leader_id);
        if self.last_seen.replace(seen) != Some(seen) {
            self.refresh_peers();
        }
    }

    pub fn refresh_peers(&mut self) {
        self.rounds.entry(Source::Cluster).and_modify(|round| round.is_outdated = true);
    }

    pub fn plan(&mut self, situation: &Situation) -> SamplingPlan {
        let (policy, now) = (situation.policy, situation.now);
        let is_serving = self.last_seen.is_some_and(|(state, ..)| state == State::Serving);
        let mut next_step = now + if is_serving { policy.interval } else { TICK };
        let (mut tasks, mut redial) = (Vec::new(), false);
        for source in SOURCES {
            if self.slow_at(source, policy).is_some_and(|at| at <= now) {
                self.rounds.entry(source).and_modify(|round| round.is_slow = true);
                if self.failing.is_empty() {
                    self.refresh_peers();
                    self.is_newly_slow = true;
                }
                self.failing.insert(source);
                redial |= waits_for_backend(source, situation);
            }
        }
        for source in SOURCES {
            if self.due_at(source, situation).is_some_and(|due| due <= now) {
                tasks.push(self.task(source, situation));
                self.is_newly_slow &= source != Source::Timings;
                if source == Source::Process {
                    self.searched_with = clues(situation.evidence).start_time;
                }
                self.rounds.insert(
                    source,
                    Round { began: now, is_running: true, is_slow: false, is_outdated: false },
                );
            }
            next_step = self
                .due_at(source, situation)
                .or(self.slow_at(source, policy))
                .map_or(next_step, |at| at.min(next_step));
        }
        SamplingPlan { tasks, redial, next_step }
    }

    /// When a running call will count as slow.
    fn slow_at(&self, source: Source, policy: &Policy) -> Option<Time> {
        let round = self.rounds.get(&source).filter(|round| round.is_running && !round.is_slow)?;
        is_read_or_status(source).then(|| round.began + policy.timeout / 4)
    }

    /// `None` while the source is running or not needed.
    fn due_at(&self, source: Source, situation: &Situation) -> Option<Time> {
        let pace = self.pace(source, situation)?;
        let Some(round) = self.rounds.get(&source) else { return Some(Time(0)) };
        let policy = situation.policy;
        match (source, self.backend_proven_at) {
            _ if round.is_running => None,
            // However often /safe-to-stop is asked, the peers are asked at most once an interval.
            (Source::Cluster, _) if round.is_outdated => Some(round.began + policy.interval),
            (Source::Grpc(Call::Serializable), Some(proven)) if proven >= round.began => {
                Some(proven + pace + grace(policy))
            }
            _ if round.is_outdated => Some(round.began),
            _ => Some(round.began + pace),
        }
    }

    fn pace(&self, source: Source, situation: &Situation) -> Option<Duration> {
        let Policy { interval, timeout, .. } = *situation.policy;
        let is_mute = self.client_port.as_ref().is_some_and(|contact| !contact.shows_life());
        let is_closed = self.client_port == Some(Contact::Refused);
        let (in_trouble, evidence) = (self.in_trouble(situation), situation.evidence.evidence);
        let members = situation.last_snapshot.map_or(0, |snapshot| snapshot.members.len());
        Some(match source {
            Source::HttpFallback(call) if !situation.denied[call as usize] => return None,
            Source::HttpFallback(Call::Status) if !self.failing.contains(&source) => {
                interval * ALARM_INTERVALS
            }
            Source::Grpc(_) | Source::HttpFallback(_) => interval,
            Source::Port(port) => situation.policy.address(port).and(is_mute.then_some(interval))?,
            // Each attempt would only add to the queue of a port that accepts nothing yet.
            Source::Scrape if is_mute && situation.policy.metrics_address.is_none() => return None,
            // So that rates are known by the time that the first read times out.
            Source::Scrape if in_trouble && (self.scrape_answered || !is_mute) => {
                interval.max(SHORTEST_SCRAPE_GAP).min(timeout / 3)
            }
            Source::Scrape => {
                let is_settled =
                    self.scrape_answered && !self.work_declared && !situation.denied.contains(&true);
                let has_written = evidence.progress_at > evidence.activity.last().map(|(at, _)| at);
                interval
                    * match is_settled && !in_trouble {
                        true if has_written || situation.awaits_a_scrape => WRITING_SCRAPE_INTERVALS,
                        true => IDLE_SCRAPE_INTERVALS,
                        false => 1,
                    }
            }
            Source::NewConnection if in_trouble => return None,
            Source::NewConnection if evidence.failed_connections > 0 => interval,
            Source::NewConnection => interval * CONNECT_INTERVALS,
            Source::Process => match evidence.process {
                None => TICK.min(interval),
                // A port may close or open for good within one run.
                Some(_) if is_closed => interval,
                Some(Process::Found(_)) => return None,
                Some(Process::NotListening(_)) => interval,
                _ if clues(situation.evidence).start_time != self.searched_with => interval,
                _ if in_trouble => timeout.max(interval),
                _ => interval * IDLE_SCRAPE_INTERVALS,
            },
            // A member that has never served in this run is never taken for stuck, unless it is silent.
            Source::Threads if in_trouble && (evidence.served || !situation.evidence.shows_life()) => {
                situation.evidence.process().and(Some(timeout / READINGS))?
            }
            Source::Devices if in_trouble && evidence.served => {
                situation.evidence.process().and(Some(timeout / 4))?
            }
            Source::DefragFile if in_trouble && evidence.served => interval,
            Source::Threads | Source::Devices | Source::DefragFile => return None,
            Source::Sockets if members < 2 || !evidence.served => return None,
            Source::Sockets if situation.evidence.role().is_some_and(|role| !role.has_leader) => timeout / 3,
            // It takes the kernel a millisecond, and heartbeats alone are too few to show a loss.
            Source::Sockets => {
                (in_trouble || situation.evidence.just_now(evidence.progress_at)).then_some(interval * 3)?
            }
            Source::Space => evidence.process.as_ref().and(Some(interval * 10))?,
            Source::Canary => {
                (situation.policy.has_canary && !is_mute).then_some(interval * CANARY_INTERVALS)?
            }
            Source::Timings => {
                interval
                    * situation
                        .timings_pace
                        .or(self.is_newly_slow.then_some(10))
                        .filter(|_| members > 0 && !is_mute)?
            }
            Source::Comparison => interval * situation.comparison_pace.filter(|_| !in_trouble)?,
            Source::Cluster if in_trouble => timeout.max(interval),
            Source::Cluster => situation.cluster_interval,
        })
    }

    fn in_trouble(&self, situation: &Situation) -> bool {
        let counts = |source: &Source| match *source {
            Source::HttpFallback(call) => call != Call::Status && situation.denied[call as usize],
            _ => true,
        };
        self.client_port.as_ref().is_some_and(|contact| !contact.shows_life())
            || self.failing.iter().any(counts)
    }

    fn task(&self, source: Source, situation: &Situation) -> Task {
        let (policy, last) = (situation.policy, || situation.last_snapshot.cloned().unwrap_or_default());
        match source {
            Source::Grpc(call) => {
                let began = self.rounds.get(&source).map(|round| round.began);
                let started_late =
                    call == Call::Serializable && self.backend_proven_at.is_some_and(|at| Some(at) >= began);
                // If both reads hang, the serializable one must tell first, or the leader would get the blame.
                Task::Grpc {
                    call,
                    timeout: policy.timeout - grace(policy) * if started_late { 2 } else { 0 },
                }
            }
            Source::HttpFallback(call) => Task::HttpFallback(call),
            Source::Scrape => Task::Scrape,
            Source::Port(port) => Task::CheckPort(port),
            Source::NewConnection => Task::Connect,
            Source::Process => Task::FindProcess(clues(situation.evidence)),
            Source::Threads | Source::Devices => match situation.evidence.process() {
                Some(id) if source == Source::Threads => Task::ReadThreads(id),
                Some(id) => Task::ReadDevices(id),
                None => Task::FindProcess(Clues::default()),
            },
            Source::DefragFile => Task::FindDefragFile(situation.evidence.process()),
            Source::Sockets => {
                Task::ReadSockets(last(), situation.evidence.process().filter(|_| self.in_trouble(situation)))
            }
            Source::Space => Task::ReadSpace(situation.evidence.process()),
            Source::Canary => Task::Canary,
            Source::Timings => Task::Time(last()),
            Source::Comparison => Task::Compare(last(), situation.hashing),
            Source::Cluster => Task::Cluster { thorough: self.in_trouble(situation), last: last() },
        }
    }
}

fn clues(view: View) -> Clues {
    let start_time = view.evidence.activity.last().and_then(|(_, scrape)| scrape.start_time);
    Clues { start_time, was_bound: view.evidence.was_bound }
}

/// How late a linearizable read may be before a serializable one is made too.
fn grace(policy: &Policy) -> Duration {
    policy.timeout / 30
}

fn is_read_or_status(source: Source) -> bool {
    matches!(source, Source::Grpc(_) | Source::HttpFallback(Call::Serializable | Call::Linearizable))
}

fn waits_for_backend(source: Source, situation: &Situation) -> bool {
    match source {
        Source::Grpc(Call::Serializable) | Source::HttpFallback(Call::Serializable) => true,
        Source::Grpc(Call::Status) => situation.denied[Call::Serializable as usize],
        _ => false,
    }
}
