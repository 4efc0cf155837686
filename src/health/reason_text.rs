//! The wording of each reason. No code depends on it.

use std::fmt;

use humantime::format_duration;

use super::reason::{Doubt, Reason, Symptom};
use super::work::Work;
use crate::model::{Contact, DeclaredWork, OutOfDates};

impl Reason {
    pub fn summary(&self) -> String {
        format!("{}: {self}", self.state().name())
    }

    /// For a list of members: without advice, and without the member's own addresses.
    pub fn brief(&self) -> String {
        match self {
            Self::NothingListens(_) => Contact::Refused.to_string(),
            Self::ReadsWork => "reads work".into(),
            Self::ClientPort(_, Contact::Refused) => "its client URL refuses connections".into(),
            Self::ClientPort(_, Contact::Answered) => "it gives no status, or no result of a read".into(),
            Self::ClientPort(_, contact) => contact.to_string(),
            Self::NoEvidence => "no answer".into(),
            _ => self.cause(),
        }
    }

    fn cause(&self) -> String {
        match self {
            Self::NothingListens(addresses) => format!("nothing listens on {}", addresses.join(", ")),
            Self::NeverStarted => "never started".into(),
            Self::Loading => "loading its data: the client port is bound, and raft has not started".into(),
            Self::Declared(DeclaredWork::Defrag) => "defragmenting; reads wait until it is done".into(),
            Self::Declared(DeclaredWork::ApplyingSnapshot) => "applying a snapshot from the leader".into(),
            Self::Declared(DeclaredWork::ReceivingSnapshot) => "receiving a snapshot from the leader".into(),
            Self::CatchingUp => "behind, but still applying entries".into(),
            Self::Joining(symptom) => format!("joining the cluster: {symptom}"),
            Self::Working(Work::Cpu, symptom) => {
                format!("burning CPU, as on an expensive request; {symptom}")
            }
            Self::Working(_, symptom) => format!("waiting for a disk that is slow and moves; {symptom}"),
            Self::Stuck(Symptom::Silent) => format!("{}: the process is frozen", Symptom::Silent),
            Self::FrozenOrLoading => "silent: frozen, or loading its data".into(),
            Self::Stuck(symptom) => format!("{symptom}, and nothing explains it"),
            Self::WaitsForPeer { peer, cause } => format!(
                "restarting the stalled voters together would cost quorum, so this one waits until a restart has cured {peer}: {cause}"
            ),
            Self::StallTimeout(timeout, cause) | Self::BusyTimeout(timeout, cause) => {
                let flag = if matches!(self, Self::StallTimeout(..)) { "stall" } else { "busy" };
                let timeout = format_duration(*timeout);
                format!("no progress for {timeout} (--{flag}-timeout), so restart it: {cause}")
            }
            Self::Corrupt(Some(id)) => format!("CORRUPT alarm on member {id:x}"),
            Self::Corrupt(None) => "CORRUPT alarm on a member".into(),
            Self::Diverged(difference) => format!("its data differs from the majority's: {difference}"),
            Self::OtherCluster => "it serves another cluster than a majority of its peers".into(),
            Self::SlowReads => "reads work, though slowly".into(),
            Self::Learner => "a learner, not a voter yet".into(),
            Self::FirstQuorum => "started, and waiting for quorum before it opens its client port".into(),
            Self::NoLeader => "no leader: an election or lost quorum".into(),
            Self::LeaderChanged => {
                "the leader has just changed, and linearizable reads do not work yet".into()
            }
            Self::NoEntries(error) => {
                let doubt = error.as_ref().map(|(url, error)| {
                    format!(" (a stuck WAL looks the same without etcd's metrics: {url}/metrics: {error})")
                });
                format!("has a leader, but receives no entries from it{}", doubt.unwrap_or_default())
            }
            Self::ReadsWork => "serializable and linearizable reads work".into(),
            Self::TakesNoConnection => "it takes no new connection on its client port".into(),
            Self::ServerCertificate(OutOfDates::Expired) => {
                "new clients cannot connect: its certificate has expired".into()
            }
            Self::ServerCertificate(OutOfDates::NotYetValid) => {
                "new clients cannot connect: its certificate is not valid yet".into()
            }
            Self::Unexplained(symptom, doubt) => format!("{symptom}; {doubt}"),
            Self::NotListening { pid, addresses, .. } => {
                format!("etcd runs as process {pid}, but nothing listens on {}", addresses.join(", "))
            }
            Self::NoEvidence => {
                "no fresh evidence: the sidecar has just started, or was paused or starved".into()
            }
            Self::Disconnected => "no fresh evidence: etcd may have just stopped or restarted".into(),
            Self::ClientPort(address, contact) => match contact {
                Contact::Refused => format!(
                    "nothing listens on {address}, but other ports may: etcd is stopping, or --endpoint is wrong"
                ),
                Contact::Rejected(why) => format!("cannot talk to {address}: {why}"),
                Contact::Silent => format!("{address} is bound and silent"),
                _ if contact.is_obstacle() => format!("cannot reach {address}: {contact}"),
                _ => format!("waiting for the results of reads from {address}"),
            },
            Self::GrpcFails(why, cause) => format!("{cause}; gRPC fails: {why}"),
        }
    }

    fn advice(&self) -> Option<&'static str> {
        Some(match self {
            Self::NothingListens(_) => "start etcd, or correct these addresses",
            Self::NotListening { .. } => "unless it is starting or stopping, correct these addresses",
            Self::TakesNoConnection => "close idle clients, or raise etcd's limit on open files",
            Self::ServerCertificate(_) => "renew the certificate, or correct the clock",
            Self::Stuck(Symptom::Silent) => return None,
            Self::Stuck(_) => "look at its disk and its log output",
            Self::Corrupt(_) => "run `etcd-vitals doctor --deep`, or probe with ?exclude=CORRUPT",
            Self::Diverged(_) | Self::OtherCluster => "run `etcd-vitals doctor`",
            Self::Learner => "run `etcdctl member promote` once it has caught up",
            Self::FirstQuorum => "start the other members",
            Self::NoLeader => "bring back the other members or the network",
            Self::NoEntries(_) => "look at the leader and at the network to it",
            Self::ClientPort(_, Contact::Silent) => {
                "a working --metrics-url or --peer-url would tell a load from a wait for quorum"
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause())?;
        self.advice().map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BackendHangs => "serializable reads hang",
            Self::NotApplying => "linearizable reads hang: committed entries are not being applied",
            Self::RaftStopped => "linearizable reads hang: its raft loop has stopped sending",
            Self::ReadsLost => "linearizable reads hang: it has caught up, and never answers them",
            Self::MissedElection => "linearizable reads hang: its raft loop has stopped in an election",
            Self::Deaf => "linearizable reads hang: it has stopped reading what its peers send",
            Self::Silent => "its ports are bound and none answers",
        })
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNSEEN: &str = "cannot tell work from a stall without seeing etcd's process";
        match self {
            Self::FewReadings => f.write_str("reading its threads, to tell work from a stall"),
            Self::NoMetrics(error) => {
                f.write_str(
                    "cannot tell a defrag from a stall without seeing etcd's process or its metrics",
                )?;
                error.iter().try_for_each(|(url, error)| write!(f, " ({url}/metrics: {error})"))
            }
            Self::NoWitness => write!(f, "{UNSEEN}, since no peer got past the same entries with ease"),
            Self::SlowDisk => write!(f, "{UNSEEN}, since its disk was slow before"),
        }
    }
}
