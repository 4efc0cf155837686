//! Asks the members for their revisions and their hashes.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::member::{Sampler, Target};
use crate::config::Url;
use crate::etcd::{grpc, members};
use crate::model::{Comparison, GrpcError, Hash, Hashing, Member};
use crate::net::handshake::{Sender, handshake};
use crate::net::{dial, within};

/// Under writes, each further round is another chance to catch a small difference.
const ROUNDS: usize = 4;
/// For one member's full hash. 8 GiB take seconds from memory, and minutes from a slow disk.
pub const FULL_HASH_TIMEOUT: Duration = Duration::from_secs(600);

struct Open<'a> {
    id: u64,
    target: &'a Target,
    url: &'a Url,
    sender: Sender,
}

pub async fn compare(sampler: &Sampler, members: &[(Member, Target)], hashing: Hashing) -> Comparison {
    let open = members.iter().map(|(member, target)| {
        within(sampler.timeout / 2, async move {
            let url = target.client.as_ref()?;
            let sender = handshake(&sampler.dialer, dial::connect(url).await.ok()?, url).await.ok()?.sender;
            Some(Open { id: member.id, target, url, sender })
        })
    });
    let mut open: Vec<_> = join_all(open).await.into_iter().flatten().flatten().collect();
    let mut comparison = Comparison::default();
    for _ in 0..ROUNDS {
        let ask =
            async |it: &Open<'_>| Some((it.id, within(sampler.timeout / 4, revision(sampler, it)).await??));
        let round: BTreeMap<_, _> = join_all(open.iter().map(ask)).await.into_iter().flatten().collect();
        // One that is slow would widen every later round.
        open.retain(|it| {
            round.contains_key(&it.id) || hashing != Hashing::None && comparison.rounds.is_empty()
        });
        comparison.rounds.push(round);
        if hashing != Hashing::None && comparison.rounds.len() == 1 {
            comparison.hashes = hashes(sampler, &open, hashing, &comparison.rounds[0]).await;
        }
    }
    comparison
}

/// From Status, since a read that is not permitted has no header. It still waits for the member to catch up.
async fn revision(sampler: &Sampler, member: &Open<'_>) -> Option<i64> {
    let client = async || sampler.client(&member.sender, member.url).await.ok();
    let read = grpc::read(&mut client().await?, false).await;
    matches!(read, Ok(()) | Err(GrpcError::Forbidden(_) | GrpcError::NotLoggedIn(_))).then_some(())?;
    let status = grpc::status(&mut client().await?).await.ok()?;
    (status.member_id == member.id).then_some(status.revision)
}

async fn hashes(
    sampler: &Sampler,
    open: &[Open<'_>],
    hashing: Hashing,
    now: &BTreeMap<u64, i64>,
) -> BTreeMap<u64, Hash> {
    let one = async |member: &Open<'_>| {
        let scrape = sampler.scrape(member.target.metrics.as_ref().unwrap_or(member.url)).await?.value;
        (scrape.member_id == Some(member.id)).then_some(())?;
        let version: Vec<u32> = scrape.version?.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
        let (revision, timeout) = match hashing {
            Hashing::Cached { revision, ended_after } => {
                // Anywhere else etcd reads its whole db, and commits wait for that. Before 3.5.10
                // it cached a wrong hash for a compaction that a restart had interrupted.
                let is_cached = version >= vec![3, 5, 10]
                    && scrape.upkeep.compact_revision == revision
                    && scrape.upkeep.compacted_at > ended_after;
                is_cached.then_some((revision, sampler.timeout))?
            }
            _ => (now.values().copied().min().or(scrape.upkeep.revision)?, FULL_HASH_TIMEOUT),
        };
        let over_grpc =
            async { grpc::hash(&mut sampler.client(&member.sender, member.url).await?, revision).await };
        let (value, compact_revision) = match within(timeout, over_grpc).await? {
            // Under auth the call is root's, and a learner refuses it. The peer port does neither.
            Err(GrpcError::Learner | GrpcError::Forbidden(_) | GrpcError::NotLoggedIn(_)) => {
                members::hash_from_peer_port(&sampler.dialer, member.target.peer.as_ref()?, revision, timeout)
                    .await?
            }
            reply => reply.ok()?,
        };
        let version = format!("{}.{}", version.first()?, version.get(1)?);
        Some((member.id, Hash { value, revision, compact_revision, version }))
    };
    if hashing != Hashing::Full {
        return join_all(open.iter().map(one)).await.into_iter().flatten().collect();
    }
    // One at a time, so that a quorum goes on committing.
    let mut hashes = BTreeMap::new();
    for member in open {
        hashes.extend(one(member).await);
    }
    hashes
}
