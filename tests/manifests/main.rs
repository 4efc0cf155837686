//! `make test-manifests`: the shipped files under the real tools, with no kubelet.

#[allow(dead_code)]
#[path = "../lab/mod.rs"]
mod lab;

mod backup;
mod pods;
mod prometheus;
mod renewal;
