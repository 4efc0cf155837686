//! The decision, driven by a model of etcd in simulated time.

mod clocks;
mod model;
mod properties;
mod surveys;
