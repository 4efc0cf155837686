//! All that the routes, the metrics and the page show.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::cluster::ClusterView;
use crate::engine::Verdict;
use crate::findings::{Finding, Problem, Warning};
use crate::health::{Reason, State};

pub struct Report {
    pub verdict: Arc<Verdict>,
    pub warnings: Vec<Warning>,
    /// With the live verdict in the local member's row, and the age of the other rows.
    pub cluster: Option<(ClusterView, Duration)>,
    /// Each with the time when it was first found.
    pub findings: Vec<(Finding, SystemTime)>,
    /// Oldest first, and never empty.
    pub transitions: Vec<Transition>,
}

#[derive(Clone)]
pub struct Transition {
    pub at: SystemTime,
    pub from: Option<State>,
    pub reason: Reason,
}

impl Report {
    /// Whether this member, or the whole cluster, has the problem.
    pub fn has(&self, problem: Problem) -> bool {
        let local_id = self.cluster.as_ref().and_then(|(cluster, _)| cluster.local_id);
        // It has no sidecar to speak for it.
        let is_everyones = problem == Problem::NeverStarted;
        let mut found = self.findings.iter().filter(|(finding, _)| finding.problem == problem);
        found.any(|(finding, _)| is_everyones || finding.member_id.is_none() || finding.member_id == local_id)
    }
}
