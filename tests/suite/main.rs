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
mod doctor;
mod lifecycle;
mod peers;
mod probe;
mod quorum;
mod released;
mod rotation;
mod routes;
mod second_hand;
mod tls;
mod wedges;
