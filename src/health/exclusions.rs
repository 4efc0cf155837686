//! What a caller may ask to leave out of an answer.

use super::checks::{Cause, Check, Checks, Failure};
use crate::model::{Alarm, AlarmKind};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exclusions {
    checks: Vec<Check>,
    alarms: Vec<AlarmKind>,
    no_leader: bool,
}

pub enum Outcome<'a> {
    Passed,
    Excluded,
    Failed(&'a Failure),
}

impl Exclusions {
    pub const NO_LEADER: &'static str = "NORAFTLEADER";

    /// Excludes a check or an alarm by name, in any letter case. False if there is no such name.
    pub fn add(&mut self, name: &str) -> bool {
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        if is(Self::NO_LEADER) {
            self.no_leader = true;
        } else if let Some(alarm) = AlarmKind::ALL.into_iter().find(|alarm| is(alarm.name())) {
            self.alarms.push(alarm);
        } else if let Some(check) = Check::ALL.into_iter().find(|check| is(check.name())) {
            self.checks.push(check);
        } else {
            return false;
        }
        true
    }

    fn excludes_alarm(&self, alarm: AlarmKind) -> bool {
        self.alarms.contains(&alarm)
            || alarm == AlarmKind::Corrupt && self.checks.contains(&Check::DataCorruption)
    }

    pub fn outcome<'a>(&self, checks: &'a Checks, check: Check) -> Outcome<'a> {
        if self.checks.contains(&check)
            || check == Check::DataCorruption && self.excludes_alarm(AlarmKind::Corrupt)
        {
            return Outcome::Excluded;
        }
        match checks.failure(check) {
            None => Outcome::Passed,
            Some(Failure { cause: Cause::NoLeader, .. }) if self.no_leader => Outcome::Excluded,
            Some(Failure { cause: Cause::Learner, .. }) if self.checks.contains(&Check::NonLearner) => {
                Outcome::Excluded
            }
            Some(failure) => Outcome::Failed(failure),
        }
    }

    /// Why etcd's own `/health` would fail, in its words: alarms, then the leader, then one read.
    pub fn health_failure(&self, checks: &Checks, alarms: &[Alarm]) -> Option<String> {
        if let Some(alarm) = alarms.iter().find(|alarm| !self.excludes_alarm(alarm.kind)) {
            return Some(format!("ALARM {}", alarm.kind.name()));
        }
        let failure = |check| match self.outcome(checks, check) {
            Outcome::Failed(failure) if failure.cause != Cause::Learner => Some(failure),
            _ => None,
        };
        if failure(Check::Leader).is_some_and(|failure| failure.cause == Cause::NoLeader) {
            return Some("RAFT NO LEADER".into());
        }
        // Liveness probes ask for the serializable read alone, and must not fail more often than on etcd.
        let linearizable = failure(Check::LinearizableRead).filter(|_| !self.no_leader);
        let unfit =
            [Check::NewConnections, Check::SameCluster, Check::DataCorruption].into_iter().find_map(failure);
        failure(Check::SerializableRead)
            .or(linearizable)
            .or(unfit.filter(|_| !self.no_leader))
            .map(|failure| format!("RANGE ERROR:{failure}"))
    }
}
