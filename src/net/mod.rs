//! Connections, TLS and HTTP. Nothing here knows etcd's protocols.

mod deadline;
pub mod dial;
mod dialer;
pub mod handshake;
pub mod http;
mod lookup;
pub mod tls;

pub use deadline::within;
pub use dialer::Dialer;
pub use lookup::lookup;
