//! What a reply proves about the member. Some refusals prove as much as a success.

use crate::model::{Call, GrpcError, HttpCheck, HttpError, named};

named!(Read {
    Ok = "ok",
    Hang = "hang",
    /// Refused because the member is a learner.
    Learner = "learner",
});

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Read(Read),
    NoConnection,
    /// Refused, for a reason that says nothing about the member's health.
    Denied(String),
    Garbled(String),
}

impl Reply {
    pub fn of(call: Call, error: Option<&GrpcError>) -> Self {
        use GrpcError::*;
        let Some(error) = error else { return Self::Read(Read::Ok) };
        match (error, call) {
            (Hang | LeaderChanged, _) => Self::Read(Read::Hang),
            // etcd gets the read index first, and checks permissions second.
            (NotLoggedIn(_), Call::Linearizable)
            | (Forbidden(_), Call::Linearizable | Call::Serializable) => Self::Read(Read::Ok),
            (Learner, Call::Linearizable) => Self::Read(Read::Learner),
            (Learner, _) => Self::Denied("refused by a learner".into()),
            (NotLoggedIn(why) | Forbidden(why), _) => {
                Self::Denied(format!("{why}; see --user and --password-file, or the user of --cert"))
            }
            (Other(why) | BadLogin(why), _) => Self::Garbled(why.clone()),
            (NoConnection, _) => Self::NoConnection,
        }
    }

    pub fn read(&self) -> Option<Read> {
        if let Self::Read(read) = self { Some(*read) } else { None }
    }
}

impl Read {
    pub fn of_http(reply: &Result<HttpCheck, HttpError>) -> Option<Self> {
        match reply {
            Ok(HttpCheck::Passed) => Some(Self::Ok),
            Ok(HttpCheck::Learner) => Some(Self::Learner),
            Ok(HttpCheck::TimedOut) | Err(HttpError::Silent) => Some(Self::Hang),
            _ => None,
        }
    }

    /// Whether a linearizable read with this reply went to the backend, as a serializable one does.
    pub fn includes_serializable(reply: &Result<(), GrpcError>) -> bool {
        matches!(reply, Ok(()) | Err(GrpcError::Forbidden(_)))
    }
}
