//! Makes one member's data differ, by editing its db while it is stopped.

use nix::sys::signal::Signal;

use super::cluster::Cluster;
use super::member::Member;

const SOUND: &[u8] = b"the value as it was written";

/// Stops it so that its db is whole, and overwrites the bytes that `edit` is given after each `marker`.
fn edit_db(member: &mut Member, marker: &[u8], meanwhile: impl FnOnce() -> Vec<u8>) {
    member.stop(Signal::SIGTERM);
    let (mut db, new) = (std::fs::read(member.db()).unwrap(), meanwhile());
    let places: Vec<_> = (0..db.len() - marker.len()).filter(|at| db[*at..].starts_with(marker)).collect();
    assert!(!places.is_empty());
    places.iter().for_each(|at| db[at + marker.len()..][..new.len()].copy_from_slice(&new));
    std::fs::write(member.db(), db).unwrap();
    member.start();
    member.until_serving();
}

pub fn change_a_value(cluster: &mut Cluster, index: usize) {
    cluster[index].admin().call(async |client| client.put("damaged", SOUND, None).await).unwrap();
    edit_db(&mut cluster[index], &SOUND[..20], || b"changed".into());
}

/// It takes the next `count` writes for applied.
pub fn skip_entries(cluster: &mut Cluster, index: usize, count: usize) {
    let peer = cluster[(index + 1) % cluster.len()].admin();
    // 3.4 stores its index only with a first write.
    super::until(|| cluster[index].admin().put("applied"));
    edit_db(&mut cluster[index], b"consistent_index", || {
        (0..count).for_each(|_| super::until(|| peer.put("skipped")));
        peer.call(async |client| client.status().await).unwrap().raft_applied_index().to_be_bytes().into()
    });
}

pub fn compact(member: &Member) {
    super::until(|| {
        member.admin().call(async |client| {
            let revision = client.put("key", "before a compaction", None).await?.header().unwrap().revision();
            client.compact(revision, None).await
        })
    });
}
