//! Views of the cluster that real members hold for too short a time to catch.

use std::time::Instant;

use super::model::seconds;
use crate::health::cluster::{Census, Look, Member, Roster, SplitWatch, Survey};
use crate::health::doctor::Identity;
use crate::health::{Contact, Read, Status};

fn serving(member_id: u64, leader_id: u64, list: &[u64]) -> Look {
    let member = |id: &u64| Member { id: *id, name: format!("m{id}"), ..Member::default() };
    Look {
        client: Some(Contact::Answered),
        status: Some(Status { member_id, leader_id, cluster_id: 7, ..Status::default() }),
        alarms: Some(Vec::new()),
        linearizable: Some(Read::Ok),
        roster: Some(Roster { cluster_id: 7, members: list.iter().map(member).collect() }),
        ..Look::default()
    }
}

/// By member 1, of what answers for members 1, 2 and 3.
fn survey(looks: [Look; 3], last: &Survey) -> Survey {
    Census::new(&looks.each_ref(), Vec::new(), &Identity::default(), last)
        .into_survey(|member| looks[member.id as usize - 1].clone(), [].into_iter())
}

fn healthy() -> [Look; 3] {
    [1, 2, 3].map(|id| serving(id, 1, &[1, 2, 3]))
}

fn with_third(third: Look) -> Survey {
    let [first, second, _] = healthy();
    survey([first, second, third], &Survey::default())
}

#[test]
fn an_election_a_membership_change_and_a_laggard_are_no_split() {
    let laggard = Look { linearizable: Some(Read::Hang), ..serving(3, 3, &[1, 3]) };
    for third in [serving(3, 3, &[1, 2, 3]), serving(3, 1, &[1, 2, 3, 4]), laggard] {
        assert_eq!(with_third(third).split_brain(), None);
    }
}

#[test]
fn a_split_is_reported_only_once_it_has_lasted() {
    let (split, whole) = (with_third(serving(3, 3, &[3])), survey(healthy(), &Survey::default()));
    let (mut watch, began) = (SplitWatch::default(), Instant::now());
    for (second, survey, reported) in [
        (0, &split, false),
        (30, &whole, false),
        (60, &split, false),
        (119, &split, false),
        (120, &split, true),
        (121, &whole, false),
    ] {
        watch.record(survey, began + seconds(second), seconds(60));
        assert_eq!(watch.lasting.is_some(), reported, "at {second}");
    }
}

#[test]
fn a_member_is_not_counted_twice_for_answering_on_anothers_url() {
    let (safe, reason) = with_third(serving(2, 1, &[1, 2, 3])).safe_to_stop();
    assert!(!safe && reason.contains("m3 (unknown: another member answers"), "{reason}");
}

#[test]
fn it_is_never_safe_to_stop_by_a_remembered_member_list() {
    let last = survey(healthy(), &Survey::default());
    assert!(last.safe_to_stop().0);
    let now = survey(healthy().map(|look| Look { roster: None, ..look }), &last);
    assert_eq!((now.ready().count(), now.safe_to_stop().0), (3, false));
}

#[test]
fn a_peer_whose_alarms_are_not_known_does_not_count() {
    assert!(!with_third(Look { alarms: None, ..serving(3, 1, &[1, 2, 3]) }).safe_to_stop().0);
}
