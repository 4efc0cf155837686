//! What the engine asks the collectors for, and what they bring back.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{
    Alarm, CanaryStep, Clues, ClusterSnapshot, Comparison, Contact, GrpcError, Hashing, HttpCheck, HttpError,
    PeerSockets, Port, Process, ProcessId, Scrape, Space, Status, Threads, Time, Timings, Written, named,
};

named!(
    /// The three questions of every interval.
    Call { Serializable = "serializable_read", Linearizable = "linearizable_read", Status = "status" }
);

/// A kind of evidence that is sampled on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Grpc(Call),
    /// etcd's own HTTP check for the same question.
    HttpFallback(Call),
    Scrape,
    Port(Port),
    NewConnection,
    Process,
    Threads,
    Devices,
    DefragFile,
    Sockets,
    Space,
    Canary,
    Cluster,
    Timings,
    Comparison,
}

/// One piece of work for the collectors. It ends in one sample of its source.
#[derive(Clone, Debug)]
pub enum Task {
    Grpc {
        call: Call,
        timeout: Duration,
    },
    HttpFallback(Call),
    Scrape,
    CheckPort(Port),
    /// To the client port, as a new client would.
    Connect,
    FindProcess(Clues),
    ReadThreads(ProcessId),
    ReadDevices(ProcessId),
    FindDefragFile(Option<ProcessId>),
    /// `thorough` asks every port of every member, and scrapes them all.
    Cluster {
        thorough: bool,
        last: Arc<ClusterSnapshot>,
    },
    /// Of these members. With a process, also what that leaves unread.
    ReadSockets(Arc<ClusterSnapshot>, Option<ProcessId>),
    ReadSpace(Option<ProcessId>),
    Canary,
    Time(Arc<ClusterSnapshot>),
    Compare(Arc<ClusterSnapshot>, Hashing),
}

/// One observation, and when the call that made it began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub began: Time,
    pub observation: Observation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant)] // No more than a few dozen exist at a time.
pub enum Observation {
    Port(Port, Contact),
    /// The connection held to the client port broke, so etcd may be a new process.
    Disconnected,
    Serializable(Result<(), GrpcError>),
    Linearizable(Result<(), GrpcError>),
    Status(Result<Status, GrpcError>),
    HttpSerializable(Result<HttpCheck, HttpError>),
    HttpLinearizable(Result<HttpCheck, HttpError>),
    HttpAlarms(Result<Vec<Alarm>, HttpError>),
    Scrape(Result<Scrape, HttpError>),
    /// Whether a linearizable read that outlasted its timeout is still without any reply, even an error.
    Unanswered(bool),
    NewConnection(Contact),
    /// Whether the client port's certificate is within its dates.
    ServerCertificate(Result<(), OutOfDates>),
    Process(Process),
    /// `None` if the process has gone.
    Threads(Option<Threads>),
    Devices(Option<Written>),
    DefragFile(bool),
    Sockets(PeerSockets),
    Space(Option<Space>),
    /// The step that got no answer.
    Canary(Option<CanaryStep>),
    Cluster(Arc<ClusterSnapshot>),
    Timings(Timings),
    Comparison(Comparison),
    /// A linearizable read worked, after its timeout.
    LateRead,
    Login(Result<(), GrpcError>),
    Expiry(Certificate, SystemTime),
    /// Trouble with our own credentials, or its end.
    Notice(Topic, Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutOfDates {
    Expired,
    NotYetValid,
}

named!(Certificate { Client = "client", Ca = "ca", Server = "server" });
named!(Topic { TlsFiles = "tls_files", Handshake = "handshake", Login = "login", Canary = "canary" });

impl Observation {
    /// `None` for what comes unasked.
    pub fn source(&self) -> Option<Source> {
        Some(match self {
            Self::Port(Port::Client, _) => return None,
            Self::Port(port, _) => Source::Port(*port),
            Self::Serializable(_) => Source::Grpc(Call::Serializable),
            Self::Linearizable(_) => Source::Grpc(Call::Linearizable),
            Self::Status(_) => Source::Grpc(Call::Status),
            Self::HttpSerializable(_) => Source::HttpFallback(Call::Serializable),
            Self::HttpLinearizable(_) => Source::HttpFallback(Call::Linearizable),
            Self::HttpAlarms(_) => Source::HttpFallback(Call::Status),
            Self::Scrape(_) => Source::Scrape,
            Self::NewConnection(_) => Source::NewConnection,
            Self::Process(_) => Source::Process,
            Self::Threads(_) => Source::Threads,
            Self::Devices(_) => Source::Devices,
            Self::DefragFile(_) => Source::DefragFile,
            Self::Sockets(_) => Source::Sockets,
            Self::Space(_) => Source::Space,
            Self::Canary(_) => Source::Canary,
            Self::Timings(_) => Source::Timings,
            Self::Comparison(_) => Source::Comparison,
            Self::Cluster(_) => Source::Cluster,
            Self::Unanswered(_) | Self::LateRead | Self::ServerCertificate(_) => return None,
            Self::Disconnected | Self::Login(_) | Self::Expiry(..) | Self::Notice(..) => return None,
        })
    }

    /// The gRPC call behind it, and that call's error.
    pub fn grpc_call(&self) -> Option<(Call, Option<&GrpcError>)> {
        match self {
            Self::Serializable(reply) => Some((Call::Serializable, reply.as_ref().err())),
            Self::Linearizable(reply) => Some((Call::Linearizable, reply.as_ref().err())),
            Self::Status(reply) => Some((Call::Status, reply.as_ref().err())),
            _ => None,
        }
    }
}
