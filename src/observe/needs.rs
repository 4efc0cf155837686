//! Which of the costlier sources are needed just now, and the pacing that follows from it.

use std::time::{Duration, Instant};

use super::{Observer, Source};

/// The three things that we ask every interval, first-hand if we may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Serializable,
    Linearizable,
    Status,
}

impl Call {
    pub const ALL: [Self; 3] = [Self::Serializable, Self::Linearizable, Self::Status];

    pub fn source(self) -> Source {
        match self {
            Self::Serializable => Source::Serializable,
            Self::Linearizable => Source::Linearizable,
            Self::Status => Source::Status,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    /// By call: its last attempt failed or is slow.
    pub troubled: [bool; 3],
    /// By call: why gRPC refuses it.
    pub denied: [Option<String>; 3],
    /// The client port is closed or says nothing.
    pub mute: bool,
    /// Rises when etcd may be a new process, and wakes every source.
    pub epoch: u64,
    /// Rises to ask for a new connection to the client port.
    pub redials: u64,
    /// Rises to ask for a survey of the cluster.
    pub surveys_asked: u64,
}

impl Needs {
    pub fn in_trouble(&self) -> bool {
        self.mute || self.troubled.contains(&true)
    }

    pub fn is_denied(&self, call: Call) -> bool {
        self.denied[call as usize].is_some()
    }

    pub fn denial(&self) -> Option<String> {
        self.denied.iter().flatten().next().cloned()
    }
}

/// The start of one turn of a source.
#[derive(Clone, Copy)]
pub struct Turn {
    pub began: Instant,
    epoch: u64,
}

impl Observer {
    pub(super) fn update(&self, change: impl FnOnce(&mut Needs)) {
        self.needs.send_if_modified(|needs| {
            let before = needs.clone();
            change(needs);
            *needs != before
        });
    }

    pub(super) async fn until(&self, condition: impl FnMut(&Needs) -> bool) {
        // Fails only when the sender is gone, and `self` holds it.
        let _ = self.needs.subscribe().wait_for(condition).await;
    }

    pub(super) fn turn(&self) -> Turn {
        Turn { began: Instant::now(), epoch: self.needs.borrow().epoch }
    }

    /// Waits until the next turn is due by `pace`, which may change meanwhile.
    pub(super) async fn rest(&self, turn: Turn, pace: impl Fn(&Needs) -> Duration) {
        loop {
            let period = pace(&self.needs.borrow());
            tokio::select! {
                () = tokio::time::sleep_until((turn.began + period).into()) => return,
                () = self.until(|needs| needs.epoch != turn.epoch) => return,
                () = self.until(|needs| pace(needs) != period) => {}
            }
        }
    }
}
