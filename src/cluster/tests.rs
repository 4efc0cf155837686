//! Views of the cluster that real members hold for too short a time to catch.

use std::time::Duration;

use super::*;
use crate::model::*;

fn serving(member_id: u64, leader_id: u64, list: &[u64]) -> MemberSample {
    let member = |id: &u64| Member { id: *id, name: format!("m{id}"), ..Member::default() };
    let status = Status { member_id, leader_id, cluster_id: 7, ..Status::default() };
    MemberSample {
        ports: [(Port::Client, Contact::Answered)].into(),
        status: Some(Stamped { at: Time(0), value: Ok(status) }),
        linearizable: Some(Ok(())),
        member_list: Some(MemberList { cluster_id: 7, members: list.iter().map(member).collect() }),
        ..MemberSample::default()
    }
}

/// By member 1, of what answers for members 1, 2 and 3.
fn snapshot(samples: [MemberSample; 3], last: &ClusterSnapshot) -> ClusterSnapshot {
    let sample_of = |member: &Member| samples[member.id as usize - 1].clone();
    Membership::new(&samples.each_ref(), Vec::new(), &Identity::default(), last).into_snapshot(
        samples[0].clone(),
        sample_of,
        [].into_iter(),
    )
}

fn healthy() -> [MemberSample; 3] {
    [1, 2, 3].map(|id| serving(id, 1, &[1, 2, 3]))
}

fn with_third(third: MemberSample) -> ClusterView {
    let [first, second, _] = healthy();
    ClusterView::new(&snapshot([first, second, third], &ClusterSnapshot::default()))
}

#[test]
fn an_election_a_membership_change_and_a_laggard_are_no_split() {
    let laggard = MemberSample { linearizable: Some(Err(GrpcError::Hang)), ..serving(3, 3, &[1, 3]) };
    for third in [serving(3, 3, &[1, 2, 3]), serving(3, 1, &[1, 2, 3, 4]), laggard] {
        assert_eq!(with_third(third).split_brain(), None);
    }
}

#[test]
fn a_split_is_reported_only_once_it_has_lasted() {
    let (split, whole) = (with_third(serving(3, 3, &[3])), with_third(serving(3, 1, &[1, 2, 3])));
    let mut watch = SplitWatch::default();
    for (second, view, reported) in [
        (0, &split, false),
        (30, &whole, false),
        (60, &split, false),
        (119, &split, false),
        (120, &split, true),
        (121, &whole, false),
    ] {
        watch.record(view.split_brain(), Time(second * 1000), Duration::from_secs(60));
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
    let last = snapshot(healthy(), &ClusterSnapshot::default());
    assert!(ClusterView::new(&last).safe_to_stop().0);
    let now = ClusterView::new(&snapshot(
        healthy().map(|sample| MemberSample { member_list: None, ..sample }),
        &last,
    ));
    assert_eq!((now.ready().count(), now.safe_to_stop().0), (3, false));
}

#[test]
fn a_peer_whose_alarms_are_not_known_does_not_count() {
    let scrape = Scrape { has_leader: true, ..Scrape::default() };
    let scrapes = vec![Stamped { at: Time(0), value: scrape }];
    let without_status = MemberSample { status: None, scrapes, ..serving(3, 1, &[1, 2, 3]) };
    assert!(!with_third(without_status.clone()).safe_to_stop().0);
    assert!(with_third(MemberSample { http_alarms: Some(Vec::new()), ..without_status }).safe_to_stop().0);
}

#[test]
fn being_asked_earlier_is_no_lag_and_being_behind_when_asked_later_is() {
    let mut samples = healthy();
    for (sample, (at, applied)) in samples.iter_mut().zip([(0, 100), (3000, 160), (3001, 150)]) {
        let status = Status { applied, ..sample.status().unwrap().clone() };
        sample.status = Some(Stamped { at: Time(at), value: Ok(status) });
    }
    let view = ClusterView::new(&snapshot(samples, &ClusterSnapshot::default()));
    assert_eq!(Vec::from_iter(view.members.iter().map(|row| row.lag)), [Some(0), Some(0), Some(10)]);
}
