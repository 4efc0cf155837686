//! The states, and every reason to be in one. `reason_text` has their wording.

use std::time::Duration;

use super::work::Work;
use crate::model::{Contact, DeclaredWork, Difference, HttpError, OutOfDates, named};

named!(State {
    Down = "down",
    Wedged = "wedged",
    Loading = "loading",
    Busy = "busy",
    Stalled = "stalled",
    Corrupt = "corrupt",
    Learner = "learner",
    NoQuorum = "no_quorum",
    Unfit = "unfit",
    Serving = "serving",
    Unknown = "unknown",
});

/// The sign that a read waits for the member itself, and not for its leader or the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    BackendHangs,
    NotApplying,
    RaftStopped,
    /// It has caught up, and a read gets no reply, where a sound etcd at least reports a timeout.
    ReadsLost,
    /// It has no leader, and neither campaigns nor follows one.
    MissedElection,
    /// It has no leader, and leaves what its peers send unread.
    Deaf,
    /// No port answers.
    Silent,
}

/// What keeps a hang from being taken for a stall.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    FewReadings,
    /// For this and the rest, the process cannot be seen.
    NoMetrics(ScrapeError),
    NoWitness,
    SlowDisk,
}

/// The address of etcd's metrics, and why they could not be had.
pub type ScrapeError = Option<(String, HttpError)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    NothingListens(Vec<String>),
    NeverStarted,
    Loading,
    Declared(DeclaredWork),
    CatchingUp,
    Joining(Symptom),
    Working(Work, Symptom),
    FrozenOrLoading,
    Stuck(Symptom),
    WaitsForPeer {
        peer: String,
        cause: Box<Self>,
    },
    StallTimeout(Duration, Box<Self>),
    BusyTimeout(Duration, Box<Self>),
    /// With the member that the alarm names.
    Corrupt(Option<u64>),
    Diverged(Difference),
    OtherCluster,
    Learner,
    FirstQuorum,
    NoLeader,
    LeaderChanged,
    NoEntries(ScrapeError),
    ReadsWork,
    /// One has timed out, while entries are applied and the one before it worked.
    SlowReads,
    TakesNoConnection,
    ServerCertificate(OutOfDates),
    Unexplained(Symptom, Doubt),
    /// Nothing listens on these addresses, though this etcd runs. `was_bound` if something once did.
    NotListening {
        pid: i32,
        addresses: Vec<String>,
        was_bound: bool,
    },
    NoEvidence,
    Disconnected,
    /// How far a connection to this address got, which was not far enough to tell.
    ClientPort(String, Contact),
    /// gRPC fails for this cause, and the HTTP checks do not tell either.
    GrpcFails(String, Box<Self>),
}

/// Which timeout a reason runs toward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Limit {
    #[default]
    None,
    Busy,
    /// The busy timeout, for work that only the threads show. It may be a burst in a stall.
    Work,
    /// The busy timeout, for what the process would show to be work or a stall.
    Unproven,
    Stall,
}

impl Reason {
    /// The state, and the stable `reason_code`.
    fn kind(&self) -> (State, &'static str) {
        match self {
            Self::NothingListens(_) => (State::Down, "nothing_listens"),
            Self::NeverStarted => (State::Down, "never_started"),
            Self::Loading => (State::Loading, "loading"),
            Self::Declared(DeclaredWork::Defrag) => (State::Busy, "defragmenting"),
            Self::Declared(DeclaredWork::ApplyingSnapshot) => (State::Busy, "applying_snapshot"),
            Self::Declared(DeclaredWork::ReceivingSnapshot) => (State::Busy, "receiving_snapshot"),
            Self::CatchingUp => (State::Busy, "catching_up"),
            Self::Joining(_) => (State::Busy, "joining"),
            Self::Working(Work::Cpu, _) => (State::Busy, "computing"),
            Self::Working(..) => (State::Busy, "waiting_for_disk"),
            Self::Stuck(Symptom::Silent) => (State::Stalled, "frozen"),
            Self::Stuck(Symptom::ReadsLost) => (State::Stalled, "reads_stuck"),
            Self::FrozenOrLoading => (State::Stalled, "frozen_or_loading"),
            Self::Stuck(Symptom::BackendHangs) => (State::Stalled, "backend_stuck"),
            Self::Stuck(Symptom::NotApplying) => (State::Stalled, "apply_stuck"),
            Self::Stuck(Symptom::RaftStopped | Symptom::MissedElection | Symptom::Deaf) => {
                (State::Stalled, "raft_stuck")
            }
            Self::WaitsForPeer { .. } => (State::Stalled, "waits_for_peer"),
            Self::StallTimeout(..) => (State::Wedged, "stall_timeout"),
            Self::BusyTimeout(..) => (State::Wedged, "busy_timeout"),
            Self::Corrupt(_) => (State::Corrupt, "corrupt_alarm"),
            Self::Diverged(_) => (State::Corrupt, "diverged"),
            Self::OtherCluster => (State::Unfit, "other_cluster"),
            Self::SlowReads => (State::Serving, "slow_reads"),
            Self::Learner => (State::Learner, "learner"),
            Self::FirstQuorum => (State::NoQuorum, "waiting_for_quorum"),
            Self::NoLeader => (State::NoQuorum, "no_leader"),
            Self::LeaderChanged => (State::NoQuorum, "leader_changed"),
            Self::NoEntries(_) => (State::NoQuorum, "no_entries"),
            Self::ReadsWork => (State::Serving, "reads_work"),
            Self::Unexplained(..) => (State::Unknown, "unexplained_hang"),
            Self::TakesNoConnection => (State::Unfit, "takes_no_connection"),
            Self::ServerCertificate(_) => (State::Unfit, "server_certificate_invalid"),
            Self::NotListening { .. } => (State::Unknown, "not_listening"),
            Self::NoEvidence => (State::Unknown, "no_evidence"),
            Self::Disconnected => (State::Unknown, "disconnected"),
            Self::ClientPort(_, contact) if contact.is_obstacle() => (State::Unknown, "unreachable"),
            Self::ClientPort(_, Contact::Refused) => (State::Unknown, "client_port_closed"),
            Self::ClientPort(_, Contact::Silent) => (State::Unknown, "client_port_silent"),
            Self::ClientPort(_, Contact::Rejected(_)) => (State::Unknown, "rejected"),
            Self::ClientPort(..) => (State::Unknown, "awaiting_reads"),
            Self::GrpcFails(..) => (State::Unknown, "grpc_fails"),
        }
    }

    pub fn state(&self) -> State {
        self.kind().0
    }

    pub fn code(&self) -> &'static str {
        self.kind().1
    }

    pub fn limit(&self) -> Limit {
        match (self, self.state()) {
            (Self::Working(Work::Cpu | Work::Disk, _) | Self::Unexplained(_, Doubt::FewReadings), _) => {
                Limit::Work
            }
            (Self::Unexplained(..), _) => Limit::Unproven,
            (Self::GrpcFails(_, cause), _) => cause.limit(),
            // It has closed its ports and does not exit.
            (Self::NotListening { was_bound: true, .. }, _) | (_, State::Loading | State::Busy) => {
                Limit::Busy
            }
            (_, State::Stalled | State::Wedged) => Limit::Stall,
            _ => Limit::None,
        }
    }
}
