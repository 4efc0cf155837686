//! The real sidecar beside real etcd. `make test` provides `ETCD_BIN` and the other tools.

#[path = "../lab/mod.rs"]
mod lab;

mod abuse;
mod alarms;
mod alone;
mod auth;
mod busy;
mod commands;
mod discovery;
mod divergence;
mod doctor;
mod http_fallback;
mod lifecycle;
mod peer_view;
mod peers;
mod probe;
mod process;
mod production;
mod quorum;
mod recording;
mod released;
mod rotation;
mod routes;
mod slowness;
mod tls;
mod unfit;
mod warnings;
mod wedges;
