//! What one look from outside shows of a member.

use crate::health::{Alarm, AlarmKind, Contact, Read, Scrape, State, Status, TIMED_OUT};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    /// 0 for an address from the configuration that no member list explains.
    pub id: u64,
    /// Empty until a member that was added first starts.
    pub name: String,
    pub peer_urls: Vec<String>,
    /// Empty until it first has quorum.
    pub client_urls: Vec<String>,
    pub is_learner: bool,
}

impl Member {
    pub fn has_any(&self, peer_urls: &[String]) -> bool {
        self.peer_urls.iter().any(|url| peer_urls.contains(url))
    }

    pub fn label(&self) -> String {
        if self.name.is_empty() { format!("{:x}", self.id) } else { self.name.clone() }
    }
}

/// A member list, as one member has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub cluster_id: u64,
    /// In the order of their IDs.
    pub members: Vec<Member>,
}

impl Roster {
    pub fn ids(&self) -> Vec<u64> {
        self.members.iter().map(|member| member.id).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Look {
    /// The client URL that was tried.
    pub client_url: Option<String>,
    pub client: Option<Contact>,
    pub peer: Option<Contact>,
    pub status: Option<Status>,
    pub status_hung: bool,
    /// From Status, or else from `/health`.
    pub alarms: Option<Vec<Alarm>>,
    pub linearizable: Option<Read>,
    pub scrape: Option<Scrape>,
    pub roster: Option<Roster>,
}

impl Look {
    pub fn id(&self) -> Option<u64> {
        self.status
            .as_ref()
            .map(|status| status.member_id)
            .or(self.scrape.as_ref().and_then(|scrape| scrape.member_id))
    }

    pub fn cluster_id(&self) -> Option<u64> {
        self.status
            .as_ref()
            .map(|status| status.cluster_id)
            .or(self.roster.as_ref().map(|roster| roster.cluster_id))
    }

    /// From Status, or else from the scrape.
    fn fact<T>(
        &self,
        first: impl FnOnce(&Status) -> T,
        second: impl FnOnce(&Scrape) -> Option<T>,
    ) -> Option<T> {
        self.status.as_ref().map(first).or_else(|| second(self.scrape.as_ref()?))
    }

    pub fn applied(&self) -> Option<u64> {
        self.fact(|status| status.applied, |scrape| Some(scrape.applied))
    }

    pub fn db_size(&self) -> Option<u64> {
        self.fact(|status| status.db_size, |scrape| scrape.db_size)
    }

    pub fn version(&self) -> Option<String> {
        self.fact(|status| status.version.clone(), |scrape| scrape.version.clone())
    }

    pub fn is_leader(&self) -> bool {
        self.fact(|status| status.leader_id == status.member_id, |scrape| Some(scrape.is_leader))
            == Some(true)
    }

    pub fn alarms(&self) -> &[Alarm] {
        self.alarms.as_deref().unwrap_or_default()
    }

    /// Of whichever cluster answers there, even if it is not ours.
    pub fn has_quorum(&self) -> bool {
        self.linearizable == Some(Read::Ok)
    }

    pub fn reads_work(&self) -> bool {
        self.has_quorum() && self.client == Some(Contact::Answered) && !self.status_hung
    }

    /// The nearest state that one look can give. With no history, it is coarser than a sidecar's.
    pub fn standing(&self, is_learner: bool) -> (State, String) {
        let (state, reason) = match (self.client.as_ref(), self.peer.as_ref()) {
            (Some(Contact::Answered), _) => self.standing_once_serving(is_learner),
            (Some(Contact::Silent) | None, Some(Contact::Answered)) => {
                (State::NoQuorum, "started, and waiting for quorum")
            }
            (Some(Contact::Silent), Some(Contact::Greeted)) => (State::Loading, "loading its data"),
            (Some(Contact::Silent | Contact::TimedOut), Some(Contact::Silent)) => {
                (State::Stalled, "silent: frozen, or loading its data")
            }
            (Some(Contact::Refused), Some(Contact::Refused) | None) | (None, Some(Contact::Refused)) => {
                (State::Down, "connection refused")
            }
            (Some(Contact::Unreachable(why) | Contact::Rejected(why)), _)
            | (None, Some(Contact::Unreachable(why))) => (State::Unknown, why.as_str()),
            (Some(Contact::TimedOut), _) | (None, Some(Contact::TimedOut)) => (State::Unknown, TIMED_OUT),
            (Some(Contact::Refused), _) => (State::Unknown, "its client URL refuses connections"),
            _ => (State::Unknown, "no answer"),
        };
        (state, reason.into())
    }

    fn standing_once_serving(&self, is_learner: bool) -> (State, &str) {
        let has_leader = self.fact(|status| status.leader_id != 0, |scrape| Some(scrape.has_leader));
        if let Some(work) = self.scrape.as_ref().and_then(Scrape::work) {
            (State::Busy, work)
        } else if self.status_hung {
            (State::Stalled, "its backend does not answer")
        } else if self.alarms().iter().any(|alarm| alarm.kind == AlarmKind::Corrupt) {
            (State::Corrupt, "a CORRUPT alarm is active")
        } else if is_learner {
            (State::Learner, "not a voter yet")
        } else if has_leader == Some(false) {
            (State::NoQuorum, "no leader")
        } else if has_leader.is_none() {
            (State::Unknown, "it gives neither its status nor its metrics")
        } else if self.reads_work() && self.alarms.is_none() {
            (State::Unknown, "it gives neither its status nor its alarms")
        } else if self.reads_work() {
            (State::Serving, "reads work")
        } else if self.linearizable == Some(Read::Hang) {
            (State::Stalled, "it claims a leader, and linearizable reads hang")
        } else {
            (State::Unknown, "its linearizable read failed")
        }
    }
}
