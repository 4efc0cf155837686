//! Every member, sampled once.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Alarm, Contact, GrpcError, Port, Scrape, Stamped, Status};

/// An entry of a member list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    /// 0 for an address from the configuration that no member list explains.
    pub id: u64,
    /// Empty until a member that was added first starts.
    pub name: String,
    pub peer_urls: Vec<String>,
    /// Empty until it first has quorum.
    pub client_urls: Vec<String>,
    pub is_learner: bool,
}

impl Member {
    pub fn has_any(&self, peer_urls: &[String]) -> bool {
        self.peer_urls.iter().any(|url| peer_urls.contains(url))
    }

    pub fn label(&self) -> String {
        if self.name.is_empty() { format!("{:x}", self.id) } else { self.name.clone() }
    }
}

/// As one member has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemberList {
    pub cluster_id: u64,
    /// In the order of their IDs.
    pub members: Vec<Member>,
}

impl MemberList {
    pub fn ids(&self) -> Vec<u64> {
        self.members.iter().map(|member| member.id).collect()
    }
}

/// What one member answered within one timeout. `None` was not asked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MemberSample {
    pub timeout: Duration,
    /// The client URL that was tried.
    pub client_url: Option<String>,
    pub ports: BTreeMap<Port, Contact>,
    pub status: Option<Stamped<Result<Status, GrpcError>>>,
    pub linearizable: Option<Result<(), GrpcError>>,
    /// From `/health`, when Status is refused.
    pub http_alarms: Option<Vec<Alarm>>,
    /// Two while its read hangs, to show what moves.
    pub scrapes: Vec<Stamped<Scrape>>,
    pub member_list: Option<MemberList>,
    pub certificates: BTreeMap<Port, Shown>,
}

/// The certificate that a port showed, trusted or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    pub from: SystemTime,
    pub to: SystemTime,
    /// DNS names and IP addresses. `None` if they are too many to keep.
    pub names: Option<Vec<String>>,
    /// etcd made it for itself.
    pub is_automatic: bool,
}

impl Shown {
    pub fn is_for(&self, host: &str) -> bool {
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}")).unwrap_or_default();
        let fits = |name: &String| {
            [host.trim_end_matches('.'), wildcard.trim_end_matches('.')]
                .iter()
                .any(|it| name.eq_ignore_ascii_case(it))
        };
        self.names.as_ref().is_none_or(|names| names.iter().any(fits))
    }
}

/// How far a connection gets to the local member's peer URL as it is listed, and as it is configured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moved {
    pub listed: Contact,
    pub configured: Contact,
}

impl MemberSample {
    pub fn client(&self) -> Option<&Contact> {
        self.ports.get(&Port::Client)
    }

    pub fn status(&self) -> Option<&Status> {
        self.status.as_ref()?.value.as_ref().ok()
    }

    pub fn id(&self) -> Option<u64> {
        self.status().map(|status| status.member_id).or_else(|| self.scrapes.first()?.value.member_id)
    }

    pub fn cluster_id(&self) -> Option<u64> {
        self.status().map(|status| status.cluster_id).or_else(|| Some(self.member_list.as_ref()?.cluster_id))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterSnapshot {
    pub local: MemberSample,
    pub local_id: Option<u64>,
    /// From the member list that is most likely current. Empty if nobody gave one.
    pub members: Vec<(Member, MemberSample)>,
    /// Addresses from the configuration that the member list does not account for.
    pub others: Vec<(Member, MemberSample)>,
    /// The sample that gave the member list.
    pub witness: MemberSample,
    /// Only where the two differ.
    pub moved: Option<Moved>,
}

impl ClusterSnapshot {
    pub fn peers(&self) -> impl Iterator<Item = &Member> {
        let all = self.members.iter().chain(&self.others).map(|(member, _)| member);
        all.filter(|member| Some(member.id) != self.local_id)
    }
}
