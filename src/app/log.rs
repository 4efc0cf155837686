//! The log lines about the member's state.

use std::time::Duration;

use crate::engine::Verdict;
use crate::health::{Read, Reason, State, View};
use crate::model::{Stamped, Time};

pub fn transition(from: State, reason: &Reason) {
    let (from, state, code, text) = (from.name(), reason.state().name(), reason.code(), reason.to_string());
    if matches!(reason.state(), State::Down | State::Wedged | State::Stalled | State::Corrupt) {
        tracing::warn!(from, state, reason_code = code, reason = text, "state changed");
    } else {
        tracing::info!(from, state, reason_code = code, reason = text, "state changed");
    }
}

/// For a post-mortem, since the restart that follows destroys the rest. What is not known is left out.
pub fn evidence(view: View, verdict: &Verdict) {
    let (evidence, facts) = (view.evidence, &verdict.health.facts);
    let ago = |at: Time| (view.now - at).as_secs_f64();
    let read = |read: &Option<Stamped<Read>>| read.as_ref().map(|read| read.value.name());
    let seconds = |sync: &Option<Stamped<Duration>>| {
        sync.as_ref().map(|sync| (sync.value.as_secs_f64(), ago(sync.at))).unzip()
    };
    let (wal_sync_seconds, wal_sync_seconds_ago) = seconds(&evidence.activity.wal_sync);
    let (backend_commit_seconds, backend_commit_seconds_ago) = seconds(&evidence.activity.backend_commit);
    let peers = verdict.cluster.as_ref().map(|cluster| {
        let peers = cluster.value.peers().map(|peer| match peer.applied() {
            Some(applied) => format!("{} at index {applied}", peer.describe()),
            None => peer.describe(),
        });
        peers.collect::<Vec<_>>().join("; ")
    });
    let (busy_readings, thread_readings) = evidence.threads.busy_readings();
    tracing::warn!(
        term = facts.term,
        committed_index = facts.committed,
        applied_index = facts.applied,
        applied_seconds_ago = evidence.progress_at.map(ago),
        serializable_read = read(&evidence.serializable),
        linearizable_read = read(&evidence.linearizable),
        reads_worked_seconds_ago = evidence.reads_worked_at.map(ago),
        wal_sync_seconds,
        wal_sync_seconds_ago,
        backend_commit_seconds,
        backend_commit_seconds_ago,
        pid = view.process().map(|id| id.pid),
        thread_readings,
        busy_readings,
        thread_blocked_seconds =
            evidence.threads.held_for(view.now, view.policy.timeout).map(|it| it.as_secs_f64()),
        peers,
        peers_seconds_ago = verdict.cluster.as_ref().map(|cluster| ago(cluster.at)),
        "evidence for the wedge"
    );
}
