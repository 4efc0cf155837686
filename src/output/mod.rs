//! Turns reports into JSON, metrics, tables and the page. It decides nothing.

mod counters;
pub mod json;
pub mod members;
pub mod metrics;
pub mod page;
pub mod statusz;

pub use counters::Counters;
