//! Whose data differs from that of a majority that agrees.
//!
//! After a linearizable read no member has a lower revision than any had before that read began. So
//! two members differ if one's revision in a round is above the other's in a later one, however busy they are.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::view::ClusterView;
use crate::model::{Comparison, Difference};

/// Under writes a small difference can hide in one comparison, and not in this many.
const CLEAN_COMPARISONS: u8 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Differs(Difference),
    /// Nothing tells them apart.
    Alike,
    NotCompared,
}

fn by_revision(comparison: &Comparison, one: u64, other: u64) -> Outcome {
    let (mut outcome, rounds) = (Outcome::NotCompared, &comparison.rounds);
    for (earlier, later) in rounds.iter().zip(rounds.iter().skip(1)) {
        let [Some(own_before), Some(own), Some(theirs_before), Some(theirs)] =
            [earlier.get(&one), later.get(&one), earlier.get(&other), later.get(&other)]
                .map(|it| it.copied())
        else {
            continue;
        };
        if own < theirs_before {
            return Outcome::Differs(Difference::Revision { own, theirs: theirs_before });
        } else if theirs < own_before {
            return Outcome::Differs(Difference::Revision { own: own_before, theirs });
        }
        outcome = Outcome::Alike;
    }
    outcome
}

fn by_hash(comparison: &Comparison, one: u64, other: u64) -> Outcome {
    let (Some(own), Some(theirs)) = (comparison.hashes.get(&one), comparison.hashes.get(&other)) else {
        return Outcome::NotCompared;
    };
    if (own.revision, own.compact_revision, &own.version)
        != (theirs.revision, theirs.compact_revision, &theirs.version)
    {
        Outcome::NotCompared
    } else if own.value == theirs.value {
        Outcome::Alike
    } else {
        Outcome::Differs(Difference::Hash { revision: own.revision })
    }
}

type Test = fn(&Comparison, u64, u64) -> Outcome;

/// The voters whose word counts.
fn jury(cluster: &ClusterView, is_out: impl Fn(u64) -> bool) -> Vec<u64> {
    cluster
        .voters()
        .filter(|view| !cluster.is_foreign(view))
        .map(|view| view.member.id)
        .filter(|id| !is_out(*id))
        .collect()
}

/// What a quorum of the others says of it, if they agree among themselves.
fn judge(comparison: &Comparison, test: Test, id: u64, jury: &[u64], quorum: usize) -> Outcome {
    let with = |wanted: fn(Outcome) -> bool| -> Vec<u64> {
        jury.iter().copied().filter(|other| *other != id && wanted(test(comparison, id, *other))).collect()
    };
    let against = with(|outcome| matches!(outcome, Outcome::Differs(_)));
    let agreeing =
        |one: u64| against.iter().filter(|other| test(comparison, one, **other) == Outcome::Alike).count();
    match against.iter().find(|one| agreeing(**one) >= quorum) {
        Some(one) => test(comparison, id, *one),
        None if against.is_empty() && with(|outcome| outcome == Outcome::Alike).len() + 1 >= quorum => {
            Outcome::Alike
        }
        None => Outcome::NotCompared,
    }
}

/// What one comparison shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agreement {
    pub diverged: BTreeMap<u64, Difference>,
    /// Two members that differ, where no majority says which is right.
    pub undecided: Option<(u64, u64, Difference)>,
    /// Those whose hash is that of a quorum.
    pub proven: BTreeSet<u64>,
}

impl Agreement {
    pub fn hashes_match(&self, cluster: &ClusterView) -> bool {
        cluster.members.iter().all(|view| self.proven.contains(&view.member.id))
    }

    pub fn new(comparison: &Comparison, cluster: &ClusterView) -> Self {
        let (jury, tests) = (jury(cluster, |_| false), [by_hash as Test, by_revision]);
        let difference = |outcome| if let Outcome::Differs(it) = outcome { Some(it) } else { None };
        let members =
            cluster.members.iter().filter(|view| !cluster.is_foreign(view)).map(|view| view.member.id);
        let verdict = |id| {
            tests.iter().find_map(|test| difference(judge(comparison, *test, id, &jury, cluster.quorum())))
        };
        let diverged: BTreeMap<_, _> = members.filter_map(|id| Some((id, verdict(id)?))).collect();
        let pairs = || jury.iter().flat_map(|one| jury.iter().map(move |other| (*one, *other)));
        let conflict = |(one, other)| {
            tests.iter().find_map(|test| Some((one, other, difference(test(comparison, one, other))?)))
        };
        let is_proven = |id: &u64| {
            jury.iter().filter(|other| by_hash(comparison, *id, **other) == Outcome::Alike).count()
                >= cluster.quorum()
        };
        Self {
            undecided: pairs().filter(|_| diverged.is_empty()).find_map(conflict),
            proven: cluster.members.iter().map(|view| view.member.id).filter(is_proven).collect(),
            diverged,
        }
    }
}

/// Keeps a divergence until it is seen to be gone, also through restarts, which do not cure it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DivergenceWatch {
    suspects: BTreeMap<u64, Suspect>,
}

#[derive(Serialize, Deserialize)]
struct Suspect {
    difference: Difference,
    is_confirmed: bool,
    clean: u8,
}

impl DivergenceWatch {
    pub fn record(&mut self, comparison: &Comparison, cluster: &ClusterView) {
        self.forget_removed(cluster);
        let found = Agreement::new(comparison, cluster).diverged;
        let jury = jury(cluster, |id| self.suspects.contains_key(&id) || found.contains_key(&id));
        self.suspects.retain(|id, suspect| {
            let is_alike = |test| judge(comparison, test, *id, &jury, cluster.quorum()) == Outcome::Alike;
            suspect.clean =
                suspect.clean.saturating_add((is_alike(by_revision) || !suspect.is_confirmed).into());
            let is_by_hash = matches!(suspect.difference, Difference::Hash { .. });
            found.contains_key(id)
                || if is_by_hash { !is_alike(by_hash) } else { suspect.clean < CLEAN_COMPARISONS }
        });
        for (id, difference) in found {
            // Revisions are read at different times, so they must differ twice.
            let is_confirmed =
                self.suspects.contains_key(&id) || matches!(difference, Difference::Hash { .. });
            let by_hash = self
                .suspects
                .get(&id)
                .map(|it| it.difference)
                .filter(|it| matches!(it, Difference::Hash { .. }));
            let difference = by_hash.unwrap_or(difference);
            self.suspects.insert(id, Suspect { difference, is_confirmed, clean: 0 });
        }
    }

    pub fn forget_removed(&mut self, cluster: &ClusterView) {
        let is_listed = |id: &u64| cluster.members.iter().any(|view| view.member.id == *id);
        self.suspects.retain(|id, _| cluster.members.is_empty() || is_listed(id));
    }

    /// In intervals, while revisions are in doubt.
    pub fn pace(&self) -> Option<u32> {
        let by_revision =
            self.suspects.values().filter(|it| matches!(it.difference, Difference::Revision { .. }));
        by_revision.map(|it| if it.is_confirmed { 10 } else { 1 }).min()
    }

    /// Nobody, if those who were found over time leave no quorum.
    pub fn diverged(&self, cluster: &ClusterView) -> BTreeMap<u64, Difference> {
        let confirmed = self.suspects.iter().filter(|(_, it)| it.is_confirmed);
        let all: BTreeMap<_, _> = confirmed.map(|(id, it)| (*id, it.difference)).collect();
        let sound = cluster.voters().filter(|view| !all.contains_key(&view.member.id)).count();
        if sound >= cluster.quorum() { all } else { BTreeMap::new() }
    }
}
