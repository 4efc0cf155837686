//! Member lists, from the client port and from the peer port, and the peer port's hashes.

use std::time::Duration;

use etcd_client::Client;
use serde::Deserialize;

use crate::config::Url;
use crate::model::{Contact, GrpcError, Member, MemberList};
use crate::net::Dialer;
use crate::net::http::Request;
use crate::text::one_line;

/// etcd advises at most seven. This bounds what a false member list can make us do.
pub const MAX_MEMBERS: usize = 32;
const MAX_URLS: usize = 8;

#[derive(Deserialize)]
struct Entry {
    id: u64,
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Option<Vec<String>>,
    #[serde(rename = "clientURLs")]
    client_urls: Option<Vec<String>>,
    #[serde(default, rename = "isLearner")]
    is_learner: bool,
}

pub async fn over_grpc(client: &mut Client) -> Result<MemberList, GrpcError> {
    let reply = client.member_list().await?;
    let entries = reply.members().iter().map(|member| Entry {
        id: member.id(),
        name: member.name().into(),
        peer_urls: Some(member.peer_urls().into()),
        client_urls: Some(member.client_urls().into()),
        is_learner: member.is_learner(),
    });
    Ok(list(reply.header().map_or(0, |header| header.cluster_id()), entries))
}

pub async fn from_peer_port(dialer: &Dialer, url: &Url, timeout: Duration) -> (Contact, Option<MemberList>) {
    let mut request = Request::new(dialer, url, "/members");
    let (contact, body) = request.check_port(timeout).await;
    let cluster_id = request.header("x-etcd-cluster-id").and_then(|id| u64::from_str_radix(&id, 16).ok());
    let entries = serde_json::from_str::<Vec<Entry>>(&body).ok();
    (contact, cluster_id.zip(entries).map(|(cluster_id, entries)| list(cluster_id, entries.into_iter())))
}

/// The hash at that revision, and the compact revision that it starts from.
pub async fn hash_from_peer_port(
    dialer: &Dialer,
    url: &Url,
    revision: i64,
    timeout: Duration,
) -> Option<(u32, i64)> {
    #[derive(Deserialize)]
    struct Reply {
        hash: u32,
        #[serde(default)]
        compact_revision: i64,
    }
    let mut request = Request::new(dialer, url, "/members/hashkv");
    request.body = format!(r#"{{"revision":{revision}}}"#);
    let reply: Reply = serde_json::from_str(&request.check_port(timeout).await.1).ok()?;
    Some((reply.hash, reply.compact_revision))
}

fn list(cluster_id: u64, entries: impl Iterator<Item = Entry>) -> MemberList {
    let clean =
        |urls: Option<Vec<String>>| urls.iter().flatten().take(MAX_URLS).map(|url| one_line(url)).collect();
    let member = |entry: Entry| Member {
        id: entry.id,
        name: one_line(&entry.name),
        peer_urls: clean(entry.peer_urls),
        client_urls: clean(entry.client_urls),
        is_learner: entry.is_learner,
    };
    let mut members: Vec<_> = entries.take(MAX_MEMBERS).map(member).collect();
    members.sort_by_key(|member| member.id);
    MemberList { cluster_id, members }
}
