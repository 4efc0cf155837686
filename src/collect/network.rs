//! What the kernel knows of the connections between members.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use crate::config::{Address, Url};
use crate::model::{Member, PeerSockets, ProcessId, Traffic};
use crate::net::{lookup, within};
use crate::process::{self, Socket};

/// A recording stays small however many there are.
const MAX_UNREAD: usize = 16;

pub async fn addresses<'a>(urls: impl IntoIterator<Item = &'a String>, timeout: Duration) -> Vec<SocketAddr> {
    let resolve = async |url: &String| match Url::parse(url, false).ok()?.address {
        Address::Tcp { host, port, .. } => within(timeout, lookup(&host, port)).await?.ok(),
        Address::Unix(_) => None,
    };
    join_all(urls.into_iter().map(resolve)).await.into_iter().flatten().flatten().collect()
}

pub async fn sockets(ports: BTreeSet<u16>) -> Vec<Socket> {
    spawn_blocking(move || process::sockets(&ports)).await.unwrap_or_default()
}

fn peer_ports(members: &[Member]) -> BTreeSet<u16> {
    members
        .iter()
        .flat_map(|it| &it.peer_urls)
        .filter_map(|url| Url::parse(url, false).ok()?.port())
        .collect()
}

/// With `etcd`, also what that process leaves unread.
pub async fn peer_sockets(members: &[Member], etcd: Option<ProcessId>, timeout: Duration) -> PeerSockets {
    let mut all = sockets(peer_ports(members)).await;
    let resent = all.iter().map(|socket| socket.traffic.resent).sum();
    all.retain(|socket| socket.unread > 0);
    let Some(etcd) = etcd.filter(|_| !all.is_empty()) else {
        return PeerSockets { resent, unread: Vec::new() };
    };
    let of = async |member: &Member| (member.id, addresses(&member.peer_urls, timeout).await);
    let peers: BTreeMap<_, _> = join_all(members.iter().map(of)).await.into_iter().collect();
    let held = spawn_blocking(move || process::held_by(etcd.pid)).await.ok().flatten();
    // With another member in this network, only the descriptors tell whose it is.
    let is_here = |member: &&Member| peers[&member.id].iter().any(|it| process::is_ours(it.ip()));
    let is_alone = members.iter().filter(is_here).count() == 1;
    let is_etcds = |socket: &&Socket| {
        peers.values().flatten().any(|peer| *peer == socket.remote)
            && held.as_ref().map_or(is_alone, |held| held.contains(&socket.inode.into()))
    };
    let unread = all.iter().filter(is_etcds).map(|it| (it.inode, it.received.saturating_sub(it.unread)));
    PeerSockets { resent, unread: unread.take(MAX_UNREAD).collect() }
}

/// Counts what goes from our network to each member.
pub struct Meter {
    addresses: BTreeMap<u64, Vec<SocketAddr>>,
    before: Vec<Socket>,
}

impl Meter {
    pub async fn start(members: &[Member], timeout: Duration) -> Self {
        let of =
            async |it: &Member| (it.id, addresses(it.peer_urls.iter().chain(&it.client_urls), timeout).await);
        let mut meter = Self {
            addresses: join_all(members.iter().map(of)).await.into_iter().collect(),
            before: Vec::new(),
        };
        meter.before = meter.sockets().await;
        meter
    }

    async fn sockets(&self) -> Vec<Socket> {
        sockets(self.addresses.values().flatten().map(SocketAddr::port).collect()).await
    }

    /// By the remote host alone, since a member writes to its peers on the connections that they opened.
    pub async fn read(self) -> BTreeMap<u64, Traffic> {
        let before: BTreeMap<_, _> =
            self.before.iter().map(|it| ((it.local, it.remote), it.traffic)).collect();
        let mut traffic = BTreeMap::<u64, Traffic>::new();
        for socket in self.sockets().await {
            let mut there =
                self.addresses.iter().filter(|(_, all)| all.iter().any(|it| it.ip() == socket.remote.ip()));
            let (Some((id, _)), None) = (there.next(), there.next()) else { continue };
            let (sum, before) = (traffic.entry(*id).or_default(), before.get(&(socket.local, socket.remote)));
            sum.sent += socket.traffic.sent.saturating_sub(before.map_or(0, |it| it.sent));
            sum.resent += socket.traffic.resent.saturating_sub(before.map_or(0, |it| it.resent));
        }
        traffic
    }
}
