//! Whether a read hangs through the member's own fault, and if so, whether the member is slow or stuck.

use super::reason::{Doubt, Reason, Symptom};
use super::view::View;
use super::work::Work;
use crate::model::DeclaredWork;

/// What shows that a linearizable read waits for the member itself.
pub fn symptom(view: View) -> Option<Symptom> {
    if view.loses_reads() {
        Some(Symptom::ReadsLost)
    } else if is_behind_its_log(view) {
        Some(Symptom::NotApplying)
    } else {
        view.raft_is_quiet().then_some(Symptom::RaftStopped)
    }
}

pub fn is_behind_its_log(view: View) -> bool {
    view.evidence.facts.apply_lag().is_some_and(|lag| lag > 0)
}

/// A sound member without a leader campaigns, and follows the first leader that it hears from.
pub fn without_a_leader(view: View) -> Option<Symptom> {
    let peers_serve = view.peers().is_some_and(|peers| peers.serve);
    let hears_a_leader = peers_serve && view.evidence.activity.hears_and_is_silent(view.now, view.policy);
    if view.is_learner() {
        None
    } else if view.raft_is_quiet() && (hears_a_leader || view.has_held_thread()) {
        Some(Symptom::MissedElection)
    } else {
        (peers_serve && view.leaves_messages_unread()).then_some(Symptom::Deaf)
    }
}

pub fn slow_or_stuck(view: View, symptom: Symptom) -> Reason {
    if let Some(work) = visible_work(view) {
        return work;
    }
    let doubt = match view.work() {
        // Serializable reads work and it has caught up, so whatever it works on, this read does not wait for it.
        Some(_) if symptom == Symptom::ReadsLost => None,
        Some(Work::None) => None,
        Some(work) => return Reason::Working(work, symptom),
        None if view.process().is_some() => Some(Doubt::FewReadings),
        None => without_the_process(view),
    };
    doubt.map_or(Reason::Stuck(symptom), |doubt| Reason::Unexplained(symptom, doubt))
}

/// The peers apply the same entries, so one that they are past was not expensive.
fn without_the_process(view: View) -> Option<Doubt> {
    if !rules_out_a_defrag(view) {
        Some(Doubt::NoMetrics(view.scrape_error()))
    } else if view.evidence.peers_were_held_up || !view.peers().is_some_and(|peers| peers.serve) {
        Some(Doubt::NoWitness)
    } else {
        view.disk_was_slow().then_some(Doubt::SlowDisk)
    }
}

/// Only a scrape made during the trouble can.
fn rules_out_a_defrag(view: View) -> bool {
    view.evidence.activity.last().is_some_and(|(at, scrape)| {
        let is_current = view.now - at <= view.policy.freshness();
        scrape.defragmenting.is_some() && view.evidence.hanging_since.map_or(is_current, |since| at > since)
    })
}

pub fn declared_work(view: View) -> Option<Reason> {
    let is_ruled_out = view.scrape().is_some_and(|scrape| scrape.defragmenting.is_some());
    let by_its_file = || (view.has_defrag_file() && !is_ruled_out).then_some(DeclaredWork::Defrag);
    view.evidence
        .activity
        .last()
        .and_then(|(_, scrape)| scrape.work())
        .or_else(by_its_file)
        .map(Reason::Declared)
}

pub fn visible_work(view: View) -> Option<Reason> {
    let catches_up = view.just_now(view.evidence.progress_at) && !view.loses_reads();
    declared_work(view).or(catches_up.then_some(Reason::CatchingUp))
}
