//! What follows from the members' states for the cluster as a whole. Pure, like `health`.

mod divergence;
mod member_view;
mod membership;
mod restart_order;
mod slow_watch;
mod slowness;
mod split;
#[cfg(test)]
mod tests;
mod view;
mod witness;

pub use divergence::{Agreement, DivergenceWatch};
pub use member_view::MemberView;
pub use membership::Membership;
pub use restart_order::RestartOrder;
pub use slow_watch::SlowWatch;
pub use slowness::{Figures, Slow};
pub use split::{Split, SplitWatch};
pub use view::ClusterView;
