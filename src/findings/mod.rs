//! What is wrong with a member or its cluster, and the commands that cure it. Pure, like `health`.
//!
//! `doctor`, `/statusz`, the page and the metric all show what [`find`] returns.

mod case;
mod catalogue;
mod joining;
mod upkeep;
mod warnings;

pub use case::Case;
pub use catalogue::{Finding, Problem, Step};
pub use warnings::{Warning, expiring};

pub fn find(case: &Case) -> Vec<Finding> {
    // Whatever else looks wrong about this member follows from its not belonging.
    let joining = joining::finding(case);
    let rest = upkeep::findings(case, joining.is_some());
    joining.into_iter().chain(rest).collect()
}
