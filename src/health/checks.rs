//! Which checks fail in a state, and why.

use super::diagnosis::{self, Finding};
use super::evidence::View;
use super::verdict::{Cause, Check, Failure};
use super::{Contact, Read, State};

/// `reads` is the finding before alarms and learners are laid over it, so that excluding one of
/// those shows what lies beneath.
pub fn failures(view: View, reads: &Finding) -> Vec<Failure> {
    let mut failures = Vec::new();
    let mut fail = |check, cause, reason| failures.push(Failure { check, cause, reason });
    let because = || format!("{}: {}", reads.state.name(), reads.reason);

    match reads.state {
        State::Down => fail(Check::Listening, Cause::Other, because()),
        State::Wedged => fail(Check::NotWedged, Cause::Other, because()),
        _ => {}
    }
    if matches!(reads.state, State::Down | State::Loading)
        || reads.state == State::Unknown && none_bound(view)
    {
        fail(Check::Loaded, Cause::Other, because());
    }

    let cause = if reads.state == State::NoQuorum { Cause::NoLeader } else { Cause::Other };
    let blind = matches!(reads.state, State::Down | State::Loading | State::Unknown);
    let silent = view.contact(super::Port::Client) == Some(&Contact::Silent);
    if blind || silent && reads.state != State::Serving || view.serializable() != Some(Read::Ok) {
        fail(Check::SerializableRead, cause, because());
    }
    // A read that worked a moment ago is no promise once anything else has gone wrong.
    if reads.state != State::Serving {
        fail(Check::LinearizableRead, cause, because());
    } else if view.linearizable() == Some(Read::Learner) {
        fail(Check::LinearizableRead, Cause::Learner, "a learner refuses linearizable reads".into());
    }

    if let Some(reason) = diagnosis::corruption(view) {
        fail(Check::DataCorruption, Cause::Other, reason);
    } else if blind {
        fail(Check::DataCorruption, Cause::Other, "not known".into());
    }
    if view.is_learner() {
        fail(Check::NonLearner, Cause::Learner, diagnosis::LEARNER.into());
    } else if blind {
        fail(Check::NonLearner, Cause::Other, "not known".into());
    }
    match view.role() {
        Some(role) if role.has_leader => {}
        Some(_) => fail(Check::Leader, Cause::NoLeader, "no leader".into()),
        None => fail(Check::Leader, cause, "not known".into()),
    }
    failures
}

/// Goes by the last contact, stale or not, and gives a port that we could not try the benefit of
/// the doubt: our own trouble must not fail the startup probe.
fn none_bound(view: View) -> bool {
    !view.evidence.started
        && view
            .ports()
            .all(|(port, _)| matches!(view.evidence.last_contact(port), None | Some(Contact::Refused)))
}
