//! The JSON that `/statusz` and the commands share.

use std::time::SystemTime;

use serde::Serialize;

use crate::findings::{Finding, Problem, Step};

/// As etcdctl prints it; as a number it would not survive JavaScript.
pub fn id(id: u64) -> String {
    format!("{id:x}")
}

pub fn time(at: SystemTime) -> String {
    humantime::format_rfc3339_millis(at).to_string()
}

#[derive(Serialize)]
pub struct FindingJson<'a> {
    problem: Problem,
    cause: &'a str,
    steps: &'a [Step],
    member_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<String>,
}

pub fn finding(
    Finding { problem, member_id, cause, steps }: &Finding,
    since: Option<SystemTime>,
) -> FindingJson<'_> {
    FindingJson { problem: *problem, cause, steps, member_id: member_id.map(id), since: since.map(time) }
}
