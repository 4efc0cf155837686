//! What is asked of etcd, and how often.

use super::simulation::Model;
use super::simulation::Situation::{self, *};
use crate::model::*;

/// How many tasks of the kind the engine asks for in two minutes, once it knows the situation.
fn asked(situation: Situation, is_kind: fn(&Task) -> bool) -> usize {
    let mut model = Model::healthy();
    model.live(situation, 10);
    model.asked.clear();
    model.live(situation, 120);
    model.asked.iter().filter(|task| is_kind(task)).count()
}

#[test]
fn a_healthy_member_gets_one_read_and_one_status_an_interval_and_little_else() {
    assert_eq!(asked(Healthy, |task| matches!(task, Task::Grpc { call: Call::Linearizable, .. })), 120);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::Grpc { call: Call::Status, .. })), 120);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::Grpc { call: Call::Serializable, .. })), 0);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::Scrape)), 24);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::Time(_) | Task::Compare(..))), 0);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::CheckPort(_))), 0);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::Cluster { thorough: false, .. })), 2);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::Connect)), 24);
    assert_eq!(asked(Healthy, |task| matches!(task, Task::FindProcess(_) | Task::ReadThreads(_))), 0);
}

#[test]
fn a_member_in_trouble_is_scraped_each_second_and_its_hanging_calls_do_not_pile_up() {
    for situation in [StuckDb, StuckWal, Defrag, Leaderless] {
        assert_eq!(asked(situation, |task| matches!(task, Task::Scrape)), 120, "{situation:?}");
        let reads = asked(situation, |task| matches!(task, Task::Grpc { call: Call::Linearizable, .. }));
        assert!((39..=40).contains(&reads), "{situation:?}: {reads}");
        assert_eq!(asked(situation, |task| matches!(task, Task::Cluster { thorough: true, .. })), 40);
    }
}

#[test]
fn the_other_ports_are_checked_only_while_the_client_port_says_nothing() {
    let ports = |situation| asked(situation, |task| matches!(task, Task::CheckPort(_)));
    assert_eq!((ports(StuckDb), ports(ColdStart)), (0, 240));
}

#[test]
fn an_election_brings_the_next_sample_of_the_peers_forward() {
    let mut model = Model::healthy();
    model.asked.clear();
    model.tell(Observation::Status(Ok(Status { leader_id: 2, term: 9, ..Status::default() })));
    model.live(Healthy, 1);
    assert!(model.asked.iter().any(|task| matches!(task, Task::Cluster { .. })));
}
