//! `make test-kubernetes`: the shipped manifests and the real image under real kubelets.
//! Only timings, image names and addresses are overridden.

#[allow(dead_code)]
#[path = "../lab/mod.rs"]
mod lab;

mod control_plane;
mod node;
mod statefulset;
mod static_pod;
