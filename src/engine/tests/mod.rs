//! The engine, driven by a model of etcd in simulated time.

mod clocks;
mod properties;
mod schedule;
pub mod simulation;
