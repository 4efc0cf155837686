//! What etcd's data folder tells: whose data it holds, and whether a defrag runs. It takes no lock.

use std::io::{self, Read};
use std::path::Path;

use prost::Message;

use crate::model::DataDir;

/// Holds the log of a member that has campaigned for hours, and never had a leader.
const HEAD_BYTES: u64 = 1 << 20;
const METADATA: i64 = 1;
const ENTRY: i64 = 2;

#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Entry {
    #[prost(uint64, tag = "2")]
    term: u64,
}

#[derive(Message)]
struct Metadata {
    #[prost(uint64, tag = "1")]
    member_id: u64,
    #[prost(uint64, tag = "2")]
    cluster_id: u64,
}

pub fn read(folder: &Path, wal_folder: Option<&Path>) -> DataDir {
    let names = |folder: &Path, extension: &str| -> io::Result<Vec<_>> {
        let paths = folder.read_dir()?.flatten().map(|entry| entry.path());
        Ok(paths
            .filter(|path| path.is_file() && path.extension().is_some_and(|found| found == extension))
            .collect())
    };
    let has_snapshot =
        names(&folder.join("member/snap"), "snap").is_ok_and(|snapshots| !snapshots.is_empty());
    let logs = match names(&wal_folder.map_or(folder.join("member/wal"), Path::to_owned), "wal") {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return DataDir::Unreadable,
        logs => logs.unwrap_or_default(),
    };
    let Some(first) = logs.iter().min() else {
        // A missing folder, or a log on a volume of its own, may only be out of our sight.
        let is_certain =
            folder.is_dir() && wal_folder.is_none() && !has_snapshot && !db_may_have_members(folder);
        return if is_certain { DataDir::Absent } else { DataDir::Unreadable };
    };
    let mut head = Vec::new();
    if std::fs::File::open(first).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_err() {
        return DataDir::Unreadable;
    }
    let (records, ended) = records(&head);
    let metadata = records
        .iter()
        .find(|record| record.kind == METADATA)
        .and_then(|record| Metadata::decode(&*record.data).ok());
    let is_blank =
        ended && logs.len() == 1 && !has_snapshot && records.iter().all(|record| record.kind != ENTRY);
    // The entries that a new member writes for itself have term 1. The db may lag behind the log.
    let is_from_a_leader = |record: &Record| {
        record.kind == ENTRY && Entry::decode(&*record.data).map_or(true, |entry| entry.term > 1)
    };
    let has_served = !ended || logs.len() > 1 || has_snapshot || records.iter().any(is_from_a_leader);
    metadata.map_or(DataDir::Unreadable, |Metadata { member_id, cluster_id }| DataDir::Present {
        member_id,
        cluster_id,
        is_blank,
        has_served,
    })
}

/// The db has each member's entry as JSON. One that etcd has only just made has none, and is small.
fn db_may_have_members(folder: &Path) -> bool {
    const FIELD: &[u8] = b"peerURLs";
    const SMALL: u64 = 1 << 20;
    let mut bytes = Vec::new();
    match std::fs::File::open(folder.join("member/snap/db"))
        .and_then(|db| db.take(SMALL).read_to_end(&mut bytes))
    {
        Ok(_) => {
            size_in_use(&bytes).is_some_and(|size| size > SMALL)
                || bytes.windows(FIELD.len()).any(|it| it == FIELD)
        }
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// The file is allocated ahead. Its two meta pages have the page size at byte 24, and the count of pages at 56.
fn size_in_use(db: &[u8]) -> Option<u64> {
    let page = u32::from_ne_bytes(*db.get(24..)?.first_chunk()?);
    let pages = |meta: usize| Some(u64::from_ne_bytes(*db.get(meta..)?.get(56..)?.first_chunk()?));
    Some(pages(0).max(pages(page as usize))?.saturating_mul(page.into()))
}

/// A defrag copies the db into such a file. etcd deletes any that is left over when it starts.
pub fn has_defrag_file(folder: &Path) -> bool {
    let mut files = folder.join("member/snap").read_dir().into_iter().flatten().flatten();
    files.any(|file| file.file_name().as_encoded_bytes().starts_with(b"db.tmp"))
}

/// The whole records, and whether the log ends after them. Each has its length before it, in seven
/// bytes and an eighth that gives the padding.
fn records(mut bytes: &[u8]) -> (Vec<Record>, bool) {
    let mut records = Vec::new();
    while let Some((frame, rest)) = bytes.split_first_chunk::<8>() {
        let length = (u64::from_le_bytes(*frame) << 8 >> 8) as usize;
        if length == 0 {
            return (records, true);
        }
        let Some(record) = rest.get(..length).and_then(|record| Record::decode(record).ok()) else { break };
        records.push(record);
        bytes = rest.get(length + usize::from(frame[7] & 7)..).unwrap_or_default();
    }
    (records, false)
}
