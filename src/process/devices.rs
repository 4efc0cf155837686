//! How much has been written to the block devices below etcd's db and its WAL.
//!
//! A large sync sleeps until its last byte is written, so only the device shows that it moves.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use procfs::process::{MountInfo, Process};

use super::running::Running;
use crate::model::{Folders, Written};

/// `configured` stands in where etcd's flags do not tell.
pub fn written(etcd: &Running, configured: &Folders) -> Option<Written> {
    let process = Process::new(etcd.id.pid).ok()?;
    let (mounts, devices) = (process.mountinfo().ok()?.0, procfs::diskstats().ok()?);
    let sectors_below = |folder: Option<&String>| {
        let path = folder.and_then(|folder| match Path::new(folder) {
            path if path.is_absolute() => Some(path.to_owned()),
            path => Some(process.cwd().ok()?.join(path)),
        });
        let names: BTreeSet<_> = mounts_of(path, &mounts).flat_map(device_names).collect();
        let is_below = |device: &&procfs::DiskStat| {
            names.contains(&format!("{}:{}", device.major, device.minor)) || names.contains(&device.name)
        };
        devices.iter().filter(is_below).fold(0, |sum: u64, device| sum.wrapping_add(device.sectors_written))
    };
    let data = etcd.flags.get("data-dir").or(configured.data.as_ref());
    let wal = etcd.flags.get("wal-dir").or(configured.wal.as_ref()).or(data);
    Some(Written { db: sectors_below(data), wal: sectors_below(wal) })
}

/// A folder that is not known may be on any mount that etcd can write.
pub(super) fn mounts_of(folder: Option<PathBuf>, mounts: &[MountInfo]) -> impl Iterator<Item = &MountInfo> {
    let folder = folder.map(|folder| folder.canonicalize().unwrap_or(folder));
    let above =
        mounts.iter().filter(|it| folder.as_ref().is_some_and(|path| path.starts_with(&it.mount_point)));
    let innermost = above.max_by_key(|mount| mount.mount_point.as_os_str().len()).map(|mount| mount.mnt_id);
    mounts
        .iter()
        .filter(move |it| innermost.map_or(it.mount_options.contains_key("rw"), |id| it.mnt_id == id))
}

/// btrfs has a number of its own, and names its device only as the source.
fn device_names(mount: &MountInfo) -> impl Iterator<Item = String> {
    let source = mount.mount_source.as_ref().and_then(|source| source.strip_prefix("/dev/"));
    [mount.majmin.clone()].into_iter().chain(source.map(Into::into))
}
