//! Every problem that can be found.

use serde::Serialize;

use crate::model::named;

named!(Problem {
    ClusterIdMismatch = "cluster_id_mismatch",
    Removed = "removed",
    NotAMember = "not_a_member",
    NewBesideRunning = "new_beside_running",
    DataLost = "data_lost",
    InitialClusterDiffers = "initial_cluster_differs",
    SplitBrain = "split_brain",
    NothingAnswers = "nothing_answers",
    CannotAsk = "cannot_ask",
    NoQuorum = "no_quorum",
    NeverStarted = "never_started",
    LearnerCaughtUp = "learner_caught_up",
    MemberNotServing = "member_not_serving",
    NoSpace = "nospace",
    Corrupt = "corrupt",
    CertificateExpiring = "certificate_expiring",
    CertificateInvalid = "certificate_invalid",
    SlowDisk = "slow_disk",
    SlowLink = "slow_link",
    CpuStarved = "cpu_starved",
    LeaderChurn = "leader_churn",
    CrashLoop = "crash_loop",
    Diverged = "diverged",
    OtherCluster = "other_cluster",
    SlowWatchers = "slow_watchers",
    WatchStuck = "watch_stuck",
    LeaseStuck = "lease_stuck",
    WriteStuck = "write_stuck",
    AddressChanged = "address_changed",
    DiskSpaceLow = "disk_space_low",
    QuotaNear = "quota_near",
    Fragmented = "fragmented",
    CompactionStalled = "compaction_stalled",
    DescriptorsLow = "descriptors_low",
    VersionSkew = "version_skew",
});

#[derive(Clone, Debug)]
pub struct Finding {
    pub problem: Problem,
    /// `None` for the whole cluster, and for a local member that has no ID.
    pub member_id: Option<u64>,
    pub cause: String,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub text: String,
    pub command: Option<String>,
}

pub fn advice(text: impl Into<String>) -> Step {
    Step { text: text.into(), command: None }
}

pub fn step(text: impl Into<String>, command: String) -> Step {
    Step { text: text.into(), command: Some(command) }
}
