//! The members' table, for the `status` command, the page and `/statusz`.

use std::time::Duration;

use serde::Serialize;

use super::json::id;
use crate::cluster::{ClusterView, MemberView};
use crate::health::State;
use crate::model::AlarmKind;

pub const COLUMNS: [&str; 9] = ["name", "id", "role", "state", "lag", "size", "in use", "alarms", "version"];

#[derive(Serialize)]
pub struct Table<'a> {
    pub members: Vec<Row<'a>>,
    failures_tolerated: Option<usize>,
    pub cluster_version: Option<&'a str>,
    /// Of the peers' rows in `/statusz`.
    #[serde(skip_serializing_if = "Option::is_none")]
    age_seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    name: &'a str,
    id: String,
    role: &'static str,
    pub state: State,
    reason: String,
    reason_code: &'static str,
    lag_entries: Option<u64>,
    db_size_bytes: Option<u64>,
    db_in_use_bytes: Option<u64>,
    db_quota_bytes: Option<u64>,
    alarms: Vec<AlarmKind>,
    version: Option<&'a str>,
    client_urls: &'a [String],
    peer_urls: &'a [String],
}

impl<'a> Table<'a> {
    pub fn new(cluster: &'a ClusterView, age: Option<Duration>) -> Self {
        let row = |view: &'a MemberView| {
            let (member, facts) = (&view.member, &view.health.facts);
            let alarms =
                cluster.alarms.iter().filter(|alarm| alarm.member_id.is_none_or(|id| id == member.id));
            Row {
                name: &member.name,
                id: id(member.id),
                role: role(view),
                state: view.state(),
                reason: view.health.reason.brief(),
                reason_code: view.health.reason.code(),
                lag_entries: view.lag,
                db_size_bytes: facts.db_size,
                db_in_use_bytes: facts.db_in_use,
                db_quota_bytes: facts.db_quota,
                alarms: alarms.map(|alarm| alarm.kind).collect(),
                version: facts.version.as_deref(),
                client_urls: &member.client_urls,
                peer_urls: &member.peer_urls,
            }
        };
        Self {
            members: cluster.members.iter().map(row).collect(),
            failures_tolerated: cluster.failures_tolerated(),
            cluster_version: cluster
                .members
                .iter()
                .filter_map(|it| it.health.facts.upkeep.cluster_version.as_deref())
                .min(),
            age_seconds: age.map(|age| age.as_secs_f64()),
        }
    }

    pub fn by_name(mut self) -> Vec<Row<'a>> {
        self.members.sort_by_key(|row| row.name);
        self.members
    }
}

fn role(view: &MemberView) -> &'static str {
    match view.health.role {
        _ if view.member.is_learner => "learner",
        Some(role) if role.is_leader => "leader",
        Some(_) => "follower",
        // It did not say, and may well be the leader.
        None => "voter",
    }
}

impl Row<'_> {
    /// In the order of [`COLUMNS`].
    pub fn cells(&self) -> [String; 9] {
        let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        let size = self.db_size_bytes.map(mebibytes).map(|size| match self.db_quota_bytes.map(mebibytes) {
            Some(quota) => format!("{size:.1} of {quota:.0} MiB ({:.0}%)", 100.0 * size / quota),
            None => format!("{size:.1} MiB"),
        });
        let cells = [
            Some(self.name.into()),
            Some(self.id.clone()),
            Some(self.role.into()),
            Some(self.state.name().into()),
            self.lag_entries.map(|lag| lag.to_string()),
            size,
            self.db_in_use_bytes.map(|bytes| format!("{:.1} MiB", mebibytes(bytes))),
            Some(self.alarms.iter().map(|alarm| alarm.name()).collect::<Vec<_>>().join(",")),
            self.version.map(Into::into),
        ];
        cells.map(|cell| cell.filter(|text| !text.is_empty()).unwrap_or("-".into()))
    }
}

pub fn margin(cluster: &ClusterView) -> String {
    let count = format!(
        "{} of {} voters are serving, and quorum is {}",
        cluster.ready().count(),
        cluster.voters().count(),
        cluster.quorum()
    );
    match cluster.failures_tolerated() {
        Some(1) => format!("{count}: the cluster can take 1 more failure."),
        Some(spare) => format!("{count}: the cluster can take {spare} more failures."),
        None => format!("{count}."),
    }
}
