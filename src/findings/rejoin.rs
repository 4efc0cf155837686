//! The steps by which the local member joins its cluster anew. They move data aside, and delete none.

use super::case::Case;
use super::catalogue::{Step, advice, step};
use crate::cluster::MemberView;
use crate::model::{DataDir, Member, MemberList, WrittenAs};
use crate::text::shell_word;

pub struct Rejoin<'a> {
    case: &'a Case<'a>,
    pub name: &'a str,
    /// The cluster's, not this member's.
    pub list: &'a MemberList,
    /// This member's entry in it.
    pub listed: Option<&'a Member>,
}

impl<'a> Rejoin<'a> {
    /// `witness` is a member of the cluster to join. `None` unless the settings are those of the member that answers.
    pub fn new(case: &'a Case<'a>, witness: &'a MemberView) -> Option<Self> {
        let (name, list) = (case.identity.name.as_deref()?, witness.sample.member_list.as_ref()?);
        let listed = list.members.iter().find(|member| member.has_any(&case.identity.peer_urls));
        let local = &case.cluster.local.sample;
        let mut entries = local.member_list.iter().chain([list]).flat_map(|list| &list.members);
        let answering = entries.find(|member| Some(member.id) == local.id());
        answering.is_none_or(|it| it.name == name || it.has_any(&case.identity.peer_urls)).then_some(())?;
        Some(Self { case, name, list, listed })
    }

    fn others(&self) -> impl Iterator<Item = &'a MemberView> {
        let (cluster, own) = (self.case.cluster, &self.case.identity.peer_urls);
        cluster.peers().filter(move |view| !view.member.has_any(own))
    }

    /// The voters that serve that cluster, with sound data.
    fn serving(&self) -> impl Iterator<Item = &'a MemberView> {
        self.others().filter(|view| {
            let is_theirs =
                |list: &MemberList| (list.cluster_id, list.ids()) == (self.list.cluster_id, self.list.ids());
            view.health.has_quorum
                && !view.member.is_learner
                && !self.case.observed.agreement.diverged.contains_key(&view.member.id)
                && view.sample.member_list.as_ref().is_some_and(is_theirs)
        })
    }

    /// Why it must not give up its data, or join them.
    fn doubt(&self) -> Option<String> {
        let (case, serving) = (self.case, self.serving().count());
        let voters = self.list.members.iter().filter(|member| !member.is_learner).count();
        // A stray is a quorum by its own list, so count the peers that this member was set up with.
        let configured = self.others().filter(|view| case.is_configured(&view.member));
        let (configured, agreeing) =
            (configured.count(), self.serving().filter(|view| case.is_configured(&view.member)).count());
        if serving <= voters / 2 {
            Some("too few of the others are known to serve, so nobody can join them. Mend that".into())
        } else if configured > 0 && agreeing <= configured / 2 {
            Some(format!(
                "only {agreeing} of its {configured} configured peers serve that cluster, which may be a stray. Bring back the others, or correct initial-cluster"
            ))
        } else if case.own_cluster_id().is_some_and(|id| id != self.list.cluster_id) && case.may_hold_keys() {
            Some(format!(
                "it has another history than they, and may be the last good copy. If you are sure that theirs is right, stop etcd on {}, move its data aside",
                self.name
            ))
        } else {
            None
        }
    }

    pub fn join_anew(&self) -> Vec<Step> {
        if let Some(doubt) = self.doubt() {
            return vec![advice(format!("Move no data yet: {doubt}, and run this again."))];
        }
        if self.case.data == DataDir::NotRead {
            return vec![advice(format!(
                "Run `etcd-vitals doctor --deep` on {}, where it can read the data folder, for the steps.",
                self.name
            ))];
        }
        let mut steps = self.preconditions();
        steps.push(advice(format!("Stop etcd on {}.", self.name)));
        steps.extend(self.move_aside());
        if let Some(member) = self.listed {
            steps.push(step(
                "Remove its old entry:",
                self.etcdctl(&["member", "remove", &format!("{:x}", member.id)]),
            ));
        }
        let urls = format!("--peer-urls={}", self.case.identity.peer_urls.join(","));
        let add = self.etcdctl(&["member", "add", self.name, &urls, "--learner"]);
        steps.push(step("Add it as a learner, which costs no quorum while it is away:", add));
        steps.extend(self.configure());
        steps.push(advice("Once it has caught up, run this again for the command that promotes it."));
        steps
    }

    fn preconditions(&self) -> Vec<Step> {
        let others = self.list.members.iter().filter(|member| Some(*member) != self.listed);
        let serves = |member: &Member| self.serving().any(|view| view.member.has_any(&member.peer_urls));
        let away = others.filter(|member| !serves(member)).map(|member| match member.is_learner {
            true => format!("First promote or remove {}: etcd takes one learner at a time.", member.label()),
            false => format!(
                "First bring back or remove {}: etcd adds no member while a voter is away.",
                member.label()
            ),
        });
        away.map(advice).collect()
    }

    fn move_aside(&self) -> Vec<Step> {
        let identity = self.case.identity;
        match (self.case.data, &identity.data_dir) {
            // A folder that is not the running member's is somebody else's, or an old one.
            (DataDir::Present { member_id, .. }, Some(folder))
                if self.case.cluster.local.sample.id().is_none_or(|id| id == member_id) =>
            {
                let aside = |text, old: &str| {
                    let new = format!("{old}.was-{member_id:x}");
                    step(text, format!("mv -T -- {} {}", shell_word(old), shell_word(&new)))
                };
                // While it finds a log, etcd comes back as the old member.
                let wal = identity
                    .wal_dir
                    .iter()
                    .map(|wal| aside("Move its log aside:", wal.trim_end_matches('/')));
                wal.chain([aside("Move its data aside:", &format!("{folder}/member"))]).collect()
            }
            (DataDir::Absent, _) if !self.case.cluster.local.health.has_quorum => Vec::new(),
            _ => vec![advice("Move aside whatever is in its data folder, which could not be read.")],
        }
    }

    pub fn configure(&self) -> Vec<Step> {
        let identity = self.case.identity;
        let others = self.list.members.iter().filter(|member| Some(*member) != self.listed);
        let others =
            others.flat_map(|member| member.peer_urls.iter().map(|url| format!("{}={url}", member.label())));
        let own = identity.peer_urls.iter().map(|url| format!("{}={url}", self.name));
        let initial = ("initial-cluster", others.chain(own).collect::<Vec<_>>().join(","));
        // etcd refuses to start with both an initial cluster and discovery.
        let settings = [initial, ("initial-cluster-state", "existing".into())]
            .into_iter()
            .skip(identity.uses_discovery.into());
        let each = |write: fn(&str, &str) -> String, between| {
            settings.clone().map(|(key, it)| write(key, &it)).collect::<Vec<_>>().join(between)
        };
        let variable = |key: &str, value: &str| {
            format!("ETCD_{}={}", key.to_uppercase().replace('-', "_"), shell_word(value))
        };
        let set = match &identity.written_as {
            WrittenAs::Yaml(file) => {
                advice(format!("In {file}, set {}.", each(|key, it| format!("`{key}: {it:?}`"), " and ")))
            }
            WrittenAs::Flags(place) => advice(format!(
                "In {place}, give etcd {}, in place of any such flag.",
                each(|key, it| format!("`--{key}={it}`"), " and ")
            )),
            WrittenAs::Variables(Some(file)) => {
                advice(format!("In {file}, set `{}`.", each(variable, "` and `")))
            }
            WrittenAs::Variables(None) => step(
                "Give it these settings. Where it has a flag of the same name, change the flag instead:",
                format!("export {}", each(variable, " ")),
            ),
        };
        let records = identity
            .uses_discovery
            .then(|| advice("Make sure that the SRV records list every member, this one too, and no other."));
        records.into_iter().chain([set, advice(format!("Start etcd on {}.", self.name))]).collect()
    }

    /// Aimed at a member of their cluster, and never at this one.
    fn etcdctl(&self, words: &[&str]) -> String {
        let live = self.serving().find_map(|view| view.sample.client_url.as_deref());
        self.case.etcdctl_at(live.unwrap_or("URL-OF-A-LIVE-MEMBER"), words)
    }
}
