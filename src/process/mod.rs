//! The kernel's view of etcd, through `/proc`. It needs no capability and reads no cgroup. Every call blocks.

mod devices;
mod find;
mod running;
mod sockets;
mod space;
mod threads;

pub use devices::written;
pub use find::{Wanted, find};
pub use running::{Running, is_in_etcds_pod};
pub use sockets::{Socket, held_by, is_ours, sockets};
pub use space::space;
pub use threads::threads;
