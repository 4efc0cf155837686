//! The real sidecar beside real etcd. `make test` provides `ETCD_BIN` and the other tools.

#[path = "../lab/mod.rs"]
mod lab;

mod alarms;
mod busy;
mod lifecycle;
mod quorum;
mod routes;
mod wedges;
