//! A record of the engine's recent steps, from which a replay reaches the same states.
//!
//! It is one JSON object: `format`, `version`, `started`, the `engine` before the first step, and the `steps`.

mod recorder;
mod replay;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::health::State;
use crate::model::Time;
pub use recorder::Recorder;
pub use replay::{Change, replay};

/// Raised when an older release could no longer read what this one writes.
const FORMAT: u64 = 1;
/// The recorder stays well below it.
pub const MAX_MEBIBYTES: u64 = 64;

#[derive(Serialize, Deserialize)]
struct Step<S> {
    at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    sample: Option<S>,
    /// What the live run decided, where that changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
}
