//! One member's state, from the evidence about it. Nothing here does I/O or reads a clock.

mod activity;
mod assessment;
mod checks;
mod classify;
mod clocks;
mod evidence;
mod exclusions;
mod history;
mod own_fault;
mod reason;
mod reason_text;
mod replies;
mod single_sample;
mod view;
mod work;

pub use assessment::Assessment;
pub use checks::{Check, Probe};
pub use evidence::Peers;
pub use exclusions::{Exclusions, Outcome};
pub use history::History;
pub use reason::{Limit, Reason, State};
pub use replies::{Read, Reply};
pub use single_sample::{Witnesses, assess, assess_with};
pub use view::View;
pub use work::{READINGS, Suspect, ThreadHistory, Work};
