//! The etcd servers that are visible from here, and how they were started.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::{Process, Stat};

use crate::model::ProcessId;
use crate::text::etcd_flags;

pub struct Running {
    pub id: ProcessId,
    /// By flag name, from its command line and, if we may read them, its variables.
    pub flags: BTreeMap<String, String>,
    /// Without them, a flag that is missing may still be set.
    pub knows_variables: bool,
}

impl Running {
    pub fn all() -> Vec<Self> {
        let named = stats(is_etcd);
        named
            .filter_map(|stat| Self::read(ProcessId { pid: stat.pid, start_ticks: stat.starttime }))
            .collect()
    }

    pub fn read(id: ProcessId) -> Option<Self> {
        let process = Process::new(id.pid).ok()?;
        // One that is exiting has no command line, and a proxy's begins with a subcommand.
        let words = process.cmdline().ok().filter(|words| !words.is_empty())?;
        if words.get(1).is_some_and(|word| !word.starts_with('-')) {
            return None;
        }
        let variables = process.environ().ok();
        let text = |text: &std::ffi::OsString| text.to_string_lossy().into_owned();
        let pairs = variables.iter().flatten().map(|(name, value)| (text(name), text(value)));
        Some(Self { id, flags: etcd_flags(pairs, &words), knows_variables: variables.is_some() })
    }

    /// Its namespace's link takes privilege to read, but each network has files of its own in `/proc`.
    pub fn shares_our_network(&self) -> bool {
        let network = |pid: &str| std::fs::metadata(format!("/proc/{pid}/net/dev")).ok().map(|it| it.ino());
        network("self") == network(&self.id.pid.to_string())
    }

    /// A path in its settings as we can reach it, which takes etcd's own user. Else the path as it is.
    pub fn path(&self, path: &str) -> PathBuf {
        let base = if Path::new(path).is_absolute() { "root" } else { "cwd" };
        let inside = PathBuf::from(format!("/proc/{}/{base}/{path}", self.id.pid));
        if inside.exists() { inside } else { path.into() }
    }
}

/// In etcd's container, or in a pod whose containers share their processes. Any etcd in sight is then the member.
pub fn is_in_etcds_pod() -> bool {
    let first = Process::new(1).and_then(|process| process.stat());
    first.is_ok_and(|stat| ["pause", "pod", "catatonit"].contains(&&*stat.comm) || is_etcd(&stat.comm))
}

/// The name is far cheaper to read than the rest.
pub(super) fn stats(is_wanted: fn(&str) -> bool) -> impl Iterator<Item = Stat> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    let named = pids.filter(move |pid| {
        std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| is_wanted(name.trim_end()))
    });
    named
        .filter_map(|pid| Process::new(pid).ok()?.stat().ok())
        .filter(|stat| !matches!(stat.state, 'Z' | 'X'))
}

/// Also a binary that is named for its version, and none of the tools that are named for etcd.
pub(super) fn is_etcd(name: &str) -> bool {
    name.strip_prefix("etcd").is_some_and(|rest| {
        rest.is_empty() || rest.trim_start_matches(['-', '_', 'v']).starts_with(|c: char| c.is_ascii_digit())
    })
}
