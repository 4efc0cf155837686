//! The checks behind each probe, and which of them fail in a state.

use std::fmt;

use super::classify;
use super::reason::{Reason, State};
use super::replies::Read;
use super::view::View;
use crate::model::{Contact, Port, named};

named!(Probe { Livez = "livez", Readyz = "readyz", Startupz = "startupz" });
named!(Check {
    Listening = "listening",
    NotWedged = "not_wedged",
    Loaded = "loaded",
    SerializableRead = "serializable_read",
    LinearizableRead = "linearizable_read",
    DataCorruption = "data_corruption",
    NonLearner = "non_learner",
    Leader = "leader",
    NewConnections = "new_connections",
    SameCluster = "same_cluster",
});

impl Probe {
    pub fn checks(self) -> &'static [Check] {
        use Check::*;
        match self {
            Self::Livez => &[Listening, NotWedged],
            Self::Startupz => &[Listening, NotWedged, Loaded],
            Self::Readyz => &[
                SerializableRead,
                LinearizableRead,
                DataCorruption,
                NonLearner,
                Leader,
                NewConnections,
                SameCluster,
            ],
        }
    }
}

/// What kind of exclusion can excuse a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoLeader,
    Learner,
    Other,
}

#[derive(Clone, Debug)]
enum Why {
    /// The member is in the state of this reason.
    State(Reason),
    /// This is true of it, whatever its state.
    Fact(Reason),
    LearnerRefuses,
    NoLeader,
    NotKnown,
}

#[derive(Clone, Debug)]
pub struct Failure {
    check: Check,
    pub(super) cause: Cause,
    why: Why,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.why {
            Why::State(reason) => f.write_str(&reason.summary()),
            Why::Fact(reason) => reason.fmt(f),
            Why::LearnerRefuses => f.write_str("a learner refuses linearizable reads"),
            Why::NoLeader => f.write_str("no leader"),
            Why::NotKnown => f.write_str("not known"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Checks(Vec<Failure>);

impl Checks {
    /// `reads` is the reason before alarms and the role are laid over it, so that excluding one of
    /// those shows what lies beneath.
    pub(super) fn new(view: View, reads: &Reason) -> Self {
        let mut failures = Vec::new();
        let mut fail = |check, cause, why| failures.push(Failure { check, cause, why });
        let (state, because) = (reads.state(), || Why::State(reads.clone()));

        match state {
            State::Down => fail(Check::Listening, Cause::Other, because()),
            State::Wedged => fail(Check::NotWedged, Cause::Other, because()),
            _ => {}
        }
        let is_misread = matches!(reads, Reason::NotListening { was_bound: false, .. });
        if matches!(state, State::Down | State::Loading)
            || state == State::Unknown && none_bound(view) && !is_misread
        {
            fail(Check::Loaded, Cause::Other, because());
        }

        let cause = if state == State::NoQuorum { Cause::NoLeader } else { Cause::Other };
        let blind = matches!(state, State::Down | State::Loading | State::Unknown);
        let silent = view.is(Port::Client, Contact::Silent) && state != State::Serving;
        if blind || silent || view.serializable() != Some(Read::Ok) {
            fail(Check::SerializableRead, cause, because());
        }
        // A read that worked a moment ago is no promise once anything else has gone wrong.
        if state != State::Serving {
            fail(Check::LinearizableRead, cause, because());
        } else if view.linearizable() == Some(Read::Learner) {
            fail(Check::LinearizableRead, Cause::Learner, Why::LearnerRefuses);
        }

        if let Some(reason) = classify::corruption(view) {
            fail(Check::DataCorruption, Cause::Other, Why::Fact(reason));
        } else if blind {
            fail(Check::DataCorruption, Cause::Other, Why::NotKnown);
        }
        if view.is_learner() {
            fail(Check::NonLearner, Cause::Learner, Why::Fact(Reason::Learner));
        } else if blind {
            fail(Check::NonLearner, Cause::Other, Why::NotKnown);
        }
        match view.role() {
            Some(role) if role.has_leader => {}
            Some(_) => fail(Check::Leader, Cause::NoLeader, Why::NoLeader),
            None => fail(Check::Leader, cause, Why::NotKnown),
        }
        if let Some(reason) =
            classify::new_connections(view).or((state == State::Unfit).then(|| reads.clone()))
        {
            fail(Check::NewConnections, Cause::Other, Why::Fact(reason));
        }
        if view.evidence.is_in_other_cluster {
            fail(Check::SameCluster, Cause::Other, Why::Fact(Reason::OtherCluster));
        }
        Self(failures)
    }

    pub fn failure(&self, check: Check) -> Option<&Failure> {
        self.0.iter().find(|failure| failure.check == check)
    }

    pub fn pass(&self, probe: Probe) -> bool {
        probe.checks().iter().all(|check| self.failure(*check).is_none())
    }
}

/// Goes by the last contact, stale or not, and gives a port that we could not try the benefit of
/// the doubt: our own trouble must not fail the startup probe.
fn none_bound(view: View) -> bool {
    let is_closed = |port| matches!(view.evidence.last_contact(port), None | Some(Contact::Refused));
    !view.evidence.started && view.policy.ports().all(is_closed)
}
