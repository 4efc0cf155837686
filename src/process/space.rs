//! The free space of the file system below etcd's data.

use std::path::Path;

use procfs::process::Process;

use super::devices::mounts_of;
use super::running::Running;
use crate::model::Space;

/// Where the folder is not mounted for us, any mount of ours on the same device tells as much.
pub fn space(etcd: Option<&Running>, configured: Option<&String>) -> Option<Space> {
    let folder = etcd.and_then(|etcd| etcd.flags.get("data-dir")).or(configured)?;
    let by_device = || {
        let its = Process::new(etcd?.id.pid).ok()?.mountinfo().ok()?.0;
        let device = &mounts_of(Some(folder.into()), &its).next().filter(|_| folder.starts_with('/'))?.majmin;
        let ours = Process::myself().ok()?.mountinfo().ok()?;
        ours.into_iter().filter(|mount| mount.majmin == *device).find_map(|mount| of(&mount.mount_point))
    };
    let path = etcd.map_or(folder.into(), |etcd| etcd.path(folder));
    // An empty folder of that name may be on another disk.
    of(&path.join("member")).or_else(by_device)
}

fn of(path: &Path) -> Option<Space> {
    let disk = rustix::fs::statvfs(path).ok()?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Some(Space { free: bytes(disk.f_bavail), total: bytes(disk.f_blocks) }).filter(|space| space.total > 0)
}
