//! What the kernel shows of etcd's process.

use serde::{Deserialize, Serialize};

/// The start time tells it from a later process with the same PID.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    pub start_ticks: u64,
}

/// The result of a search for the process behind the client port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Process {
    Found(ProcessId),
    /// An etcd that seems to be this member, and does not listen on its client address.
    NotListening(ProcessId),
    /// etcd is a part of the program with this name, whose threads say nothing about etcd.
    Embedded(String),
    NotVisible,
}

/// What the engine knows that helps the search.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clues {
    /// By etcd's own metrics, in milliseconds since 1970.
    pub start_time: Option<u64>,
    /// Something has listened on the client address, so that address is no mistake.
    pub was_bound: bool,
}

/// Where etcd keeps its files, as far as the settings tell.
#[derive(Clone, Default)]
pub struct Folders {
    pub data: Option<String>,
    pub wal: Option<String>,
}

/// Sectors written so far, by anyone, to the device below each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub db: u64,
    pub wal: u64,
}

/// All threads at one instant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Threads {
    /// One is running, or waits only for a CPU.
    pub runnable: bool,
    /// Of the whole process so far.
    pub cpu_ticks: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<BlockedThread>,
}

/// In state `D`, as on a disk, or in state `t`, held by a tracer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockedThread {
    pub id: i32,
    /// Stands still until the thread wakes.
    pub context_switches: u64,
    pub is_traced: bool,
}

/// TCP segments with data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub sent: u64,
    pub resent: u64,
}

/// The connections between members in our network.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PeerSockets {
    /// Segments sent again so far, on those that are open.
    pub resent: u64,
    /// For each of etcd's own that holds bytes which it has not read: the inode, and how many it has read.
    pub unread: Vec<(u32, u64)>,
}

/// Of the file system below etcd's data, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub free: u64,
    pub total: u64,
}
