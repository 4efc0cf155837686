//! Several members that belong together.

use std::ops::{Deref, DerefMut};

use super::member::Member;
use super::until;

pub struct Cluster(Vec<Member>);

impl Cluster {
    /// Not started yet.
    pub fn plan(size: usize, prepare: impl Fn(&mut Member)) -> Self {
        let mut members: Vec<_> = (0..size).map(|index| Member::new(&format!("m{index}"))).collect();
        members.iter_mut().for_each(prepare);
        let initial = initial_cluster(members.iter());
        for member in &mut members {
            member.flag(&initial);
        }
        Self(members)
    }

    pub fn three() -> Self {
        Self::plan(3, |_| ()).started()
    }

    pub fn started(mut self) -> Self {
        self.iter_mut().for_each(Member::start);
        self.iter().for_each(Member::until_serving);
        self
    }

    pub fn leader(&self) -> usize {
        until(|| self.iter().position(Member::is_leader).ok_or("there is no leader".into()))
    }

    /// Makes member 0 the leader, so that tests can name members by number.
    pub fn led_by_first(self) -> Self {
        let first = self[0].admin().id();
        until(|| match self.leader() {
            0 => Ok(()),
            leader => self[leader]
                .admin()
                .call(async |client| client.move_leader(first).await)
                .and(Err("moving".into())),
        });
        self
    }

    pub fn power_cut(&mut self) {
        self.iter_mut().for_each(Member::kill);
    }

    /// Adds a member to the list, and returns its number. It is not started.
    pub fn add(&mut self, as_learner: bool) -> usize {
        let mut member = Member::new(&format!("m{}", self.len()));
        let options = || as_learner.then(|| etcd_client::MemberAddOptions::new().with_is_learner());
        until(|| {
            self[0].admin().call(async |client| client.member_add([member.peer_url.clone()], options()).await)
        });
        let initial = initial_cluster(self.iter().chain([&member]));
        member.flag(initial).flag("--initial-cluster-state=existing");
        self.0.push(member);
        self.len() - 1
    }
}

fn initial_cluster<'a>(members: impl Iterator<Item = &'a Member>) -> String {
    let peers: Vec<_> = members.map(|member| format!("{}={}", member.name, member.peer_url)).collect();
    format!("--initial-cluster={}", peers.join(","))
}

impl Deref for Cluster {
    type Target = [Member];

    fn deref(&self) -> &[Member] {
        &self.0
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut [Member] {
        &mut self.0
    }
}
