//! What the classifier makes of the evidence about one member.

use super::checks::Checks;
use super::classify;
use super::evidence::{Facts, Role};
use super::reason::Reason;
use super::replies::Read;
use super::view::View;
use super::work::Suspect;
use crate::model::{Alarm, Process};

#[derive(Clone, Debug)]
pub struct Assessment {
    pub reason: Reason,
    pub checks: Checks,
    /// A linearizable read works, so it has applied everything that was committed before it.
    pub has_quorum: bool,
    /// A serializable one does too.
    pub reads_work: bool,
    pub role: Option<Role>,
    pub facts: Facts,
    pub alarms: Option<Vec<Alarm>>,
    pub process: Option<Process>,
    /// A restart is due if the process is idle. We cannot see it, and a probe in etcd's container can.
    pub depends_on_process: Option<Suspect>,
}

impl Assessment {
    pub(super) fn new(view: View, reads: Reason) -> Self {
        let has_quorum = view.linearizable() == Some(Read::Ok);
        Self {
            checks: Checks::new(view, &reads),
            reason: classify::complete(view, reads),
            has_quorum,
            reads_work: has_quorum && view.serializable() == Some(Read::Ok),
            role: view.role(),
            facts: view.evidence.facts.clone(),
            process: view.evidence.process.clone(),
            depends_on_process: None,
            alarms: view.evidence.alarms.clone(),
        }
    }
}
