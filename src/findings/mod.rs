//! What is wrong with a member or its cluster, and the commands that cure it. Pure, like `health`.
//!
//! `doctor`, `/statusz`, the page and the metric all show what [`find`] returns.

mod address;
mod alarms;
mod capacity;
mod case;
mod catalogue;
mod certificates;
mod data;
mod joining;
mod quorum;
mod rejoin;
mod slowness;
mod stability;
mod warnings;

pub use case::{Case, Observed, RECENT};
pub use catalogue::{Finding, Problem, Step};
pub use warnings::{Warning, expiring};

/// The gravest come first.
pub fn find(case: &Case) -> Vec<Finding> {
    // Whatever else looks wrong about this member follows from its not belonging.
    let joining = joining::finding(case);
    let is_explained = joining.is_some();
    let rest = [
        data::findings(case, is_explained),
        address::finding(case).into_iter().filter(|_| !is_explained).collect(),
        quorum::findings(case, is_explained),
        alarms::findings(case),
        certificates::findings(case),
        stability::findings(case),
        slowness::findings(case),
        capacity::findings(case),
    ];
    joining.into_iter().chain(rest.into_iter().flatten()).collect()
}

/// Whether the others can spare this member, and it could come back. With the reason.
pub fn safe_to_stop(case: &Case) -> (bool, String) {
    let obstacle = || certificates::obstacle(case).or(address::obstacle(case)).or(capacity::obstacle(case));
    match case.cluster.safe_to_stop() {
        (true, reason) => {
            obstacle().map_or((true, reason), |why| (false, format!("it could not come back: {why}")))
        }
        unsafe_already => unsafe_already,
    }
}
