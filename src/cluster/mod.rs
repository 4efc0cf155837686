//! What follows from the members' states for the cluster as a whole. Pure, like `health`.

mod member_view;
mod membership;
mod restart_order;
mod split;
#[cfg(test)]
mod tests;
mod view;
mod witness;

pub use member_view::MemberView;
pub use membership::Membership;
pub use restart_order::RestartOrder;
pub use split::{Split, SplitWatch};
pub use view::ClusterView;
