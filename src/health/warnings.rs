//! What deserves an operator's attention without failing a probe.

use std::time::{Duration, SystemTime};

use super::evidence::View;
use super::{AlarmKind, State};

const EXPIRY_NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);

pub fn about_member(view: View, state: State, denied: Option<&str>) -> Vec<String> {
    let mut warnings = Vec::new();
    for alarm in view.evidence.alarms.iter().flatten().filter(|alarm| alarm.kind == AlarmKind::NoSpace) {
        let member = alarm.member_id.map_or("a member".into(), |id| format!("member {id:x}"));
        warnings.push(format!(
            "NOSPACE alarm on {member}: writes are refused; compact, defragment, then run `etcdctl alarm disarm`"
        ));
    }
    if let Some(why) = denied {
        warnings.push(format!(
            "running on second-hand evidence, etcd's own checks and metrics: gRPC fails: {why}"
        ));
    }
    // In any other state the reason says so, if it matters.
    if let Some(lacking) = view.evidence.scrape_error.as_ref().filter(|_| state == State::Serving) {
        warnings.push(format!("a stall cannot be recognised without {lacking}; check --metrics-url"));
    }
    warnings
}

pub fn about_certificate(name: &str, not_after: SystemTime, now: SystemTime) -> Option<String> {
    let verb = match not_after.duration_since(now) {
        Ok(left) if left > EXPIRY_NOTICE => return None,
        Ok(_) => "expires",
        Err(_) => "expired",
    };
    Some(format!(
        "the {name} certificate {verb} at {}; renew it",
        humantime::format_rfc3339_seconds(not_after)
    ))
}
