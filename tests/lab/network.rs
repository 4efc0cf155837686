//! A private network namespace, and a firewall between the members in it.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};

use super::member::Member;
use super::process::run;

/// Proof that the thread is in a namespace of its own, which goes when the thread does.
pub struct Network(());

impl Network {
    /// Moves this thread, and all that it starts from now on, to a namespace with only a loopback.
    pub fn private() -> Option<Self> {
        if unshare(CloneFlags::CLONE_NEWNET).is_err() {
            super::lacking("root, to make a network namespace");
            return None;
        }
        run(Command::new("ip").args(["link", "set", "lo", "up"]));
        let network = Self(());
        network.nft("add table inet lab; add chain inet lab out { type filter hook output priority 0; }");
        Some(network)
    }

    /// Must be done before the member starts.
    pub fn enrol(&self, member: &mut Member) {
        static GROUP: AtomicU32 = AtomicU32::new(61_000);
        member.group = Some(GROUP.fetch_add(1, Ordering::Relaxed));
    }

    fn nft(&self, script: &str) {
        run(Command::new("nft").arg(script));
    }

    /// Drops the peer traffic of `members[index]` that matches, both ways.
    fn cut(&self, members: &[Member], index: usize, matching: &str) {
        let port = |member: &Member| port_of(&member.peer_url).to_owned();
        let (target, group) = (&members[index], members[index].group.expect("an enrolled member"));
        let others: Vec<_> = members.iter().filter(|member| member.name != target.name).map(port).collect();
        let (own, others) = (port(target), others.join(", "));
        // Replies on the connections that it dialled carry the peer's group, so go by connection.
        self.nft(&format!(
            "add rule inet lab out meta skgid {group} tcp dport {{ {others} }} ct mark set 1; \
             add rule inet lab out meta skgid >= 61000 tcp dport {own} ct mark set 1; \
             add rule inet lab out ct mark 1 {matching} drop"
        ));
    }

    pub fn isolate(&self, members: &[Member], index: usize) {
        self.cut(members, index, "");
    }

    pub fn drop_large_packets(&self, members: &[Member], index: usize) {
        self.cut(members, index, "meta length > 1200");
    }

    /// Drops the packets of the connections to `url` that are open now, and lets new ones through.
    pub fn lose_connections(&self, url: &str) {
        let port = port_of(url);
        self.nft(&format!(
            "add rule inet lab out tcp dport {port} tcp flags syn ct mark set 2; \
             add rule inet lab out tcp dport {port} ct mark != 2 drop"
        ));
    }

    /// For listeners bound from now on.
    pub fn shorten_listen_queues(&self) {
        std::fs::write("/proc/sys/net/core/somaxconn", "64").unwrap();
    }

    /// Fills the listen queue at `url`, as clients that keep redialling a frozen etcd do.
    pub fn fill_listen_queue(&self, url: &str) {
        let address = url.trim_start_matches("http://").parse().unwrap();
        let is_full = || {
            TcpStream::connect_timeout(&address, Duration::from_millis(500))
                .is_err_and(|error| error.kind() == ErrorKind::TimedOut)
        };
        assert!((0..200).any(|_| is_full()), "{url} still takes connections");
    }

    /// Drops every packet to `url`.
    pub fn block(&self, url: &str) {
        self.nft(&format!("add rule inet lab out tcp dport {} drop", port_of(url)));
    }

    pub fn heal(&self) {
        self.nft("flush chain inet lab out");
    }
}

fn port_of(url: &str) -> &str {
    url.rsplit(':').next().unwrap()
}
