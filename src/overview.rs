//! The members' table, for the `status` command, the page and `/statusz`.

use serde_json::{Value, json};

use crate::health::cluster::{Seen, Survey};

pub const COLUMNS: [&str; 8] = ["name", "id", "role", "state", "lag", "size", "alarms", "version"];

fn role(seen: &Seen) -> &'static str {
    match (seen.member.is_learner, seen.look.is_leader()) {
        (true, _) => "learner",
        (_, true) => "leader",
        _ if seen.look.applied().is_some() => "follower",
        // It did not say, and may well be the leader.
        _ => "voter",
    }
}

fn quota(seen: &Seen) -> Option<u64> {
    seen.look.scrape.as_ref()?.db_quota
}

fn alarms(survey: &Survey, seen: &Seen) -> Vec<&'static str> {
    let own = survey.alarms().iter().filter(|alarm| alarm.member_id.is_none_or(|id| id == seen.member.id));
    own.map(|alarm| alarm.kind.name()).collect()
}

pub fn rows(survey: &Survey) -> Vec<[String; 8]> {
    let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let row = |seen: &Seen| {
        let size = seen.look.db_size().map(|size| match quota(seen) {
            Some(quota) => format!(
                "{:.1} of {:.0} MiB ({:.0}%)",
                mebibytes(size),
                mebibytes(quota),
                100.0 * size as f64 / quota as f64
            ),
            None => format!("{:.1} MiB", mebibytes(size)),
        });
        let cells = [
            Some(seen.member.name.clone()),
            Some(format!("{:x}", seen.member.id)),
            Some(role(seen).into()),
            Some(seen.standing().0.name().into()),
            survey.lag(seen).map(|lag| lag.to_string()),
            size,
            Some(alarms(survey, seen).join(",")),
            seen.look.version(),
        ];
        cells.map(|cell| cell.filter(|text| !text.is_empty()).unwrap_or("-".into()))
    };
    let mut rows: Vec<_> = survey.members.iter().map(row).collect();
    rows.sort();
    rows
}

pub fn margin(survey: &Survey) -> String {
    let count = format!(
        "{} of {} voters are serving, and quorum is {}",
        survey.ready().count(),
        survey.voters().count(),
        survey.quorum()
    );
    match survey.failures_tolerated() {
        Some(1) => format!("{count}: the cluster can take 1 more failure."),
        Some(spare) => format!("{count}: the cluster can take {spare} more failures."),
        None => format!("{count}."),
    }
}

pub fn json(survey: &Survey) -> Value {
    let members = survey.members.iter().map(|seen| {
        let (state, reason) = seen.standing();
        json!({
            "name": seen.member.name,
            "id": format!("{:x}", seen.member.id),
            "role": role(seen),
            "state": state.name(),
            "reason": reason,
            "lag_entries": survey.lag(seen),
            "db_size_bytes": seen.look.db_size(),
            "db_quota_bytes": quota(seen),
            "alarms": alarms(survey, seen),
            "version": seen.look.version(),
            "client_urls": seen.member.client_urls,
            "peer_urls": seen.member.peer_urls,
        })
    });
    json!({ "members": Value::from_iter(members), "failures_tolerated": survey.failures_tolerated() })
}
