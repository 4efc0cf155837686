//! Follows the local member through time: its runs, how long its trouble has lasted, and what gRPC refuses us.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::assessment::Assessment;
use super::classify;
use super::clocks::Clocks;
use super::evidence::{Evidence, Peers};
use super::reason::{Reason, State};
use super::replies::Reply;
use super::view::View;
use crate::model::{Call, Contact, Difference, Observation, Policy, Port, Sample, Scrape, Time};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    evidence: Evidence,
    /// Samples begun before this are about an earlier process.
    run_began: Time,
    now: Time,
    clocks: Clocks,
    /// By call.
    denied: [Option<String>; 3],
    restarts: Restarts,
}

impl History {
    pub fn view<'a>(&'a self, policy: &'a Policy) -> View<'a> {
        View { evidence: &self.evidence, policy, now: self.now }
    }

    pub fn is_denied(&self, call: Call) -> bool {
        self.denied[call as usize].is_some()
    }

    /// Why gRPC refuses us, if it does.
    pub fn denial(&self) -> Option<&String> {
        self.denied.iter().flatten().next()
    }

    pub fn restarts(&self) -> u64 {
        self.restarts.count
    }

    pub fn advance(&mut self, now: Time, policy: &Policy) {
        self.clocks.advance(now - self.now, policy);
        self.now = now;
    }

    pub fn record(&mut self, sample: &Sample, policy: &Policy) {
        if let Some((call, error)) = sample.observation.grpc_call() {
            self.denied[call as usize] = match Reply::of(call, error) {
                Reply::Denied(why) | Reply::Garbled(why) => Some(why),
                _ => None,
            };
        }
        if matches!(&sample.observation, Observation::Linearizable(reply) if super::Read::includes_serializable(reply))
        {
            self.denied[Call::Serializable as usize] = None;
        }
        // One that spans a pause of the sidecar has old news, or a timeout that is our fault.
        let is_timeless = matches!(sample.observation, Observation::Process(_));
        if sample.began < self.run_began || self.now - sample.began > policy.longest_sample() && !is_timeless
        {
            return;
        }
        self.restarts.record(&sample.observation);
        if self.shows_new_run(&sample.observation) {
            self.evidence = self.evidence.for_next_run();
            self.run_began = self.now;
            self.clocks.zero();
        }
        let (progress_at, started) = (self.evidence.progress_at, self.evidence.started);
        self.evidence.record(sample, self.now, policy);
        // Applying entries is no way out for a member that has caught up already.
        let has_progressed = progress_at != self.evidence.progress_at && !self.view(policy).loses_reads();
        if has_progressed || started != self.evidence.started {
            self.clocks.zero();
        }
    }

    pub fn record_peers(&mut self, peers: Peers, began: Time) {
        if began >= self.run_began {
            self.evidence.record_peers(peers, began, self.now);
        }
    }

    pub fn record_comparison(&mut self, diverged: &BTreeMap<u64, Difference>, is_in_other_cluster: bool) {
        self.evidence.diverged = self.evidence.facts.member_id.and_then(|id| diverged.get(&id).copied());
        self.evidence.is_in_other_cluster = is_in_other_cluster;
    }

    /// Classifies the evidence, and sets the clocks by the result.
    pub fn classify(&mut self, policy: &Policy) -> Reason {
        self.evidence.froze = classify::two_ports_froze(self.view(policy));
        let reads = classify::reads(self.view(policy));
        self.clocks.follow(reads.limit(), self.evidence.threads.tally, policy);
        reads
    }

    /// Lays the timeouts over what [`Self::classify`] gave. `ahead` names a peer to be restarted first, given
    /// for how long this member's own restart has been due.
    pub fn assess(
        &self,
        reads: Reason,
        ahead: impl Fn(Duration) -> Option<String>,
        policy: &Policy,
    ) -> Assessment {
        let (overdue, busy) = (self.clocks.stall_overdue(policy), self.clocks.work_is_overdue(policy));
        let may_be_overdue = self.clocks.suspicion_overdue(policy);
        let (stalled, ahead) = (overdue.is_some(), overdue.or(may_be_overdue).and_then(ahead));
        let depends_on_process =
            may_be_overdue.is_some() && ahead.is_none() && !busy && self.view(policy).process().is_none();
        let is_rejected = matches!(reads, Reason::ClientPort(_, Contact::Rejected(_)));
        let reads = match (ahead, self.denial()) {
            (Some(peer), _) if stalled && !busy => Reason::WaitsForPeer { peer, cause: reads.into() },
            _ if stalled => Reason::StallTimeout(policy.stall_timeout, reads.into()),
            _ if busy => Reason::BusyTimeout(policy.busy_timeout, reads.into()),
            (_, Some(why)) if reads.state() == State::Unknown && !is_rejected => {
                Reason::GrpcFails(why.clone(), reads.into())
            }
            _ => reads,
        };
        Assessment {
            depends_on_process: depends_on_process.then(|| self.view(policy).suspect()),
            ..Assessment::new(self.view(policy), reads)
        }
    }

    fn shows_new_run(&self, observation: &Observation) -> bool {
        match observation {
            Observation::Disconnected => true,
            Observation::Port(port, contact) => match self.evidence.last_contact(*port) {
                // We held no connection meanwhile, so none could break.
                Some(last) if last.is_obstacle() => {
                    (*port == Port::Client || *last == Contact::TimedOut) && !contact.is_obstacle()
                }
                last => *contact == Contact::Refused && last.is_some_and(Contact::is_bound),
            },
            Observation::Scrape(Ok(scrape)) => {
                let is_held = self.evidence.last_contact(Port::Client) == Some(&Contact::Answered);
                let before = self.evidence.activity.last().map(|(_, last)| last.start_time);
                before.is_some_and(|before| is_another_start(before, scrape.start_time, is_held))
            }
            _ => false,
        }
    }
}

/// Setting the clock moves a process's start time, by whole seconds. A restart breaks our connection too.
fn is_another_start(before: Option<u64>, after: Option<u64>, is_held: bool) -> bool {
    let is_clock_step =
        before.zip(after).is_some_and(|(before, after)| matches!(before.abs_diff(after) % 1000, 0 | 1 | 999));
    before != after && !(is_held && is_clock_step)
}

/// Counts only certain restarts, each once. A broken connection clears the clocks but proves nothing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Restarts {
    count: u64,
    was_bound: bool,
    closed_since: bool,
    start_time: Option<u64>,
    /// Our connection has lasted since the last scrape.
    is_held: bool,
}

impl Restarts {
    fn record(&mut self, observation: &Observation) {
        let mut restarted = false;
        match observation {
            Observation::Disconnected => self.is_held = false,
            Observation::Port(Port::Client, Contact::Refused) => self.closed_since = self.was_bound,
            Observation::Port(Port::Client, contact) if contact.is_bound() => {
                self.was_bound = true;
                self.is_held &= *contact == Contact::Answered;
                restarted = std::mem::take(&mut self.closed_since);
                self.start_time.take_if(|_| restarted);
            }
            Observation::Scrape(Ok(Scrape { start_time: Some(time), .. })) if !self.closed_since => {
                let (before, is_held) =
                    (self.start_time.replace(*time), std::mem::replace(&mut self.is_held, true));
                restarted = before.is_some() && is_another_start(before, Some(*time), is_held);
            }
            _ => {}
        }
        self.count = self.count.saturating_add(restarted.into());
    }
}
