//! The states, and every reason to be in one. `reason_text` has their wording.

use std::time::Duration;

use crate::model::{Contact, DeclaredWork, HttpError, named};

named!(State {
    Down = "down",
    Wedged = "wedged",
    Loading = "loading",
    Busy = "busy",
    Stalled = "stalled",
    Corrupt = "corrupt",
    Learner = "learner",
    NoQuorum = "no_quorum",
    Serving = "serving",
    Unknown = "unknown",
});

/// The sign that a read waits for the member itself, and not for its leader or the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    BackendHangs,
    NotApplying,
    RaftStopped,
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
    Computing(Symptom),
    Frozen,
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
    Learner,
    FirstQuorum,
    NoLeader,
    LeaderChanged,
    NoEntries(ScrapeError),
    ReadsWork,
    Unexplained(Symptom, ScrapeError),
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
    /// The busy timeout, for work that only CPU use shows. It may be a blip in a stall.
    Cpu,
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
            Self::Computing(_) => (State::Busy, "computing"),
            Self::Frozen => (State::Stalled, "frozen"),
            Self::FrozenOrLoading => (State::Stalled, "frozen_or_loading"),
            Self::Stuck(Symptom::BackendHangs) => (State::Stalled, "backend_stuck"),
            Self::Stuck(Symptom::NotApplying) => (State::Stalled, "apply_stuck"),
            Self::Stuck(Symptom::RaftStopped) => (State::Stalled, "raft_stuck"),
            Self::WaitsForPeer { .. } => (State::Stalled, "waits_for_peer"),
            Self::StallTimeout(..) => (State::Wedged, "stall_timeout"),
            Self::BusyTimeout(..) => (State::Wedged, "busy_timeout"),
            Self::Corrupt(_) => (State::Corrupt, "corrupt_alarm"),
            Self::Learner => (State::Learner, "learner"),
            Self::FirstQuorum => (State::NoQuorum, "waiting_for_quorum"),
            Self::NoLeader => (State::NoQuorum, "no_leader"),
            Self::LeaderChanged => (State::NoQuorum, "leader_changed"),
            Self::NoEntries(_) => (State::NoQuorum, "no_entries"),
            Self::ReadsWork => (State::Serving, "reads_work"),
            Self::Unexplained(..) => (State::Unknown, "unexplained_hang"),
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
            (Self::Computing(_), _) => Limit::Cpu,
            (Self::GrpcFails(_, cause), _) => cause.limit(),
            // Whether it is a defrag or a stall, it has lasted too long by the busy timeout.
            (Self::Unexplained(..), _) | (_, State::Loading | State::Busy) => Limit::Busy,
            (_, State::Stalled | State::Wedged) => Limit::Stall,
            _ => Limit::None,
        }
    }
}
