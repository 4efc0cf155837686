//! Finds the process behind a client port, among however many etcds a host runs.

use std::net::{IpAddr, SocketAddr};

use super::running::{Running, is_etcd, is_in_etcds_pod, stats};
use super::sockets::{self, held_by, is_ours};
use crate::model::{Clues, Process};
use crate::text::one_line;

/// The member, as the settings describe it.
#[derive(Clone, Default)]
pub struct Wanted {
    /// Of its client port. Empty for a Unix socket.
    pub addresses: Vec<SocketAddr>,
    /// No setting names the client port, so it may be anywhere.
    pub is_a_guess: bool,
    pub data_dir: Option<String>,
    pub clues: Clues,
}

/// By the best proof there is: who holds the socket, whose flags name the port, who started when etcd says it did.
pub fn find(wanted: &Wanted) -> Process {
    let mut etcds = Running::all();
    // The likeliest first, since listing a process's descriptors is the costly part.
    etcds.sort_by_cached_key(|etcd| !names_address(etcd, wanted));
    let sockets = if etcds.is_empty() { Vec::new() } else { listening(wanted) };
    let mut possible = Vec::new();
    for etcd in &etcds {
        let held = sockets.first().and_then(|_| held_by(etcd.id.pid));
        match held.map(|held| sockets.iter().any(|socket| held.contains(socket))) {
            Some(true) => return Process::Found(etcd.id),
            Some(false) => {}
            None => possible.push(etcd),
        }
    }
    let is_in_time = |etcd: &&Running| started_then(etcd.id.start_ticks, wanted.clues) == Some(true);
    let is_named =
        |etcd: &&Running| !sockets.is_empty() && names_address(etcd, wanted) && etcd.shares_our_network();
    let is_in_our_pod =
        |etcd: &&Running| !sockets.is_empty() && listeners(etcd).next().is_none() && is_in_etcds_pod();
    let tests: [&dyn Fn(&&Running) -> bool; 3] = [&is_named, &is_in_time, &is_in_our_pod];
    for test in tests {
        if let [etcd] = possible.iter().copied().filter(test).collect::<Vec<_>>()[..] {
            return Process::Found(etcd.id);
        }
    }
    if let Some(etcd) = etcds.iter().find(|etcd| sockets.is_empty() && may_be_meant(etcd, wanted)) {
        return Process::NotListening(etcd.id);
    }
    let host = wanted.clues.start_time.and_then(|_| {
        stats(|_| true)
            .find(|stat| !is_etcd(&stat.comm) && started_then(stat.starttime, wanted.clues) == Some(true))
    });
    host.map_or(Process::NotVisible, |stat| Process::Embedded(one_line(&stat.comm)))
}

/// The inodes of the sockets that take connections to the client port.
fn listening(wanted: &Wanted) -> Vec<u64> {
    let serves = |bound: SocketAddr| {
        wanted.addresses.iter().any(|address| {
            let is_any = || bound.ip().is_unspecified() && is_ours(address.ip());
            bound.port() == address.port() && (bound.ip().to_canonical() == address.ip() || is_any())
        })
    };
    sockets::listeners().into_iter().filter(|(address, _)| serves(*address)).map(|(_, inode)| inode).collect()
}

/// etcd adds the same ticks to the boot time, which moves by whole seconds as the clock is set.
fn started_then(start_ticks: u64, clues: Clues) -> Option<bool> {
    let millis = procfs::boot_time_secs().ok()? * 1000 + start_ticks * 1000 / procfs::ticks_per_second();
    Some(matches!(millis.abs_diff(clues.start_time?), 0..=1 | 999..=1001))
}

/// The host and the port of each of its client listeners, as far as its flags tell.
fn listeners(etcd: &Running) -> impl Iterator<Item = (&str, u16)> {
    let urls = etcd.flags.get("listen-client-urls").into_iter().flat_map(|list| list.split(','));
    urls.filter_map(|url| {
        let (host, port) = url.trim().trim_end_matches('/').split_once("://")?.1.rsplit_once(':')?;
        Some((host.trim_matches(['[', ']']), port.parse().ok()?))
    })
}

fn names_address(etcd: &Running, wanted: &Wanted) -> bool {
    listeners(etcd).any(|(host, port)| {
        wanted.addresses.iter().filter(|address| address.port() == port).any(|address| {
            match host.parse::<IpAddr>() {
                Ok(ip) => ip == address.ip() || ip.is_unspecified() && is_ours(address.ip()),
                Err(_) => host == "localhost" && address.ip().is_loopback(),
            }
        })
    })
}

/// Whether it may be the member, although nothing listens where the settings say.
fn may_be_meant(etcd: &Running, wanted: &Wanted) -> bool {
    let has_our_port = listeners(etcd).any(|(_, port)| wanted.addresses.iter().any(|it| it.port() == port));
    let has_our_data = etcd
        .flags
        .get("data-dir")
        .is_some_and(|dir| dir.starts_with('/') && Some(dir) == wanted.data_dir.as_ref());
    let is_misread = !wanted.clues.was_bound && (wanted.is_a_guess || has_our_port || has_our_data);
    is_in_etcds_pod() || (is_misread || names_address(etcd, wanted)) && etcd.shares_our_network()
}
