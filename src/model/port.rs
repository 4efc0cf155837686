//! etcd's three listeners, and how far a connection to one got.

use serde::{Deserialize, Serialize};

super::named!(Port { Client = "client", Metrics = "metrics", Peer = "peer" });

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contact {
    Unresolved(String),
    /// We could not find out: no route, no file descriptor.
    Unreachable(String),
    /// Neither taken nor refused.
    TimedOut,
    Refused,
    /// Connected a moment ago, and still waiting.
    Bound,
    /// Connected, and heard nothing within the timeout.
    Silent,
    /// Sent some bytes and no reply, as a TLS peer port does while etcd loads.
    HandshakeOnly,
    /// Turned us away, which only a live process does.
    Rejected(String),
    Answered,
}

impl Contact {
    pub fn is_bound(&self) -> bool {
        *self != Self::Refused && !self.is_obstacle()
    }

    /// Something kept us from finding out whether the port is open.
    pub fn is_obstacle(&self) -> bool {
        matches!(self, Self::Unresolved(_) | Self::Unreachable(_) | Self::TimedOut)
    }

    pub fn shows_life(&self) -> bool {
        matches!(self, Self::HandshakeOnly | Self::Rejected(_) | Self::Answered)
    }
}

impl std::fmt::Display for Contact {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unresolved(why) => write!(f, "the name does not resolve ({why})"),
            Self::Unreachable(why) | Self::Rejected(why) => f.write_str(why),
            Self::TimedOut => {
                f.write_str("it takes no connection: packets are lost, or its listen queue is full")
            }
            Self::Refused => f.write_str("connection refused"),
            Self::Bound | Self::Silent | Self::HandshakeOnly => f.write_str("no reply in time"),
            Self::Answered => f.write_str("it answers"),
        }
    }
}
