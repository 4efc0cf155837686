//! etcd's protocols and formats, each turned into the types of `model`.

mod alarms;
pub mod data_dir;
pub mod grpc;
pub mod http_checks;
pub mod members;
pub mod metrics;
