//! What must hold for every history, with any of the URLs missing.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;

use super::simulation::Situation::{self, *};
use super::simulation::{Model, policy};
use crate::health::*;
use crate::model::*;

const WAITING: &[Situation] = &[Healthy, ColdStart, Leaderless, NoEntries, Learner];
const HARMLESS: &[Situation] = &[
    Healthy,
    Loading,
    ColdStart,
    Leaderless,
    NoEntries,
    Learner,
    Defrag,
    HiddenDefrag,
    Snapshot,
    ExpensiveTxn,
    CatchingUp,
    SlowDisk,
    LargeSync,
];
const STUCK: &[Situation] = &[Frozen, StuckDb, HiddenStuckDb, StuckOnLock, StuckWal, StuckOnVote];

fn history(situations: &[Situation], longest: u64) -> impl Strategy<Value = Vec<(Situation, u64)>> + use<> {
    prop::collection::vec((select(situations.to_vec()), prop_oneof![1..6u64, 1..longest]), 0..8)
}

fn any_history() -> impl Strategy<Value = Vec<(Situation, u64)>> {
    history(&[HARMLESS, STUCK, &[Stopped]].concat(), 100)
}

fn model_after(urls: (bool, bool), history: &[(Situation, u64)]) -> Model {
    let mut model = Model::new(policy(urls.0, urls.1));
    for (situation, seconds) in history {
        model.live(*situation, *seconds);
    }
    model
}

fn observation() -> impl Strategy<Value = Observation> {
    use Contact::*;
    let contact = select(vec![
        Refused,
        TimedOut,
        Bound,
        Silent,
        HandshakeOnly,
        Answered,
        Rejected("no".into()),
        Unreachable("no".into()),
    ]);
    let read = || select(vec![Ok(()), Err(GrpcError::Hang), Err(GrpcError::Learner)]);
    prop_oneof![
        4 => (select(vec![Port::Client, Port::Metrics, Port::Peer]), contact).prop_map(|(port, contact)| Observation::Port(port, contact)),
        1 => Just(Observation::Disconnected),
        4 => read().prop_map(Observation::Serializable),
        4 => read().prop_map(Observation::Linearizable),
        4 => any::<(bool, bool, bool, u64, u64)>().prop_map(|(led, is_learner, corrupt, committed, applied)| {
            let alarms = corrupt.then_some(Alarm { kind: AlarmKind::Corrupt, member_id: None }).into_iter().collect();
            Observation::Status(Ok(Status { leader_id: led.into(), is_learner, committed, applied, alarms, ..Status::default() }))
        }),
        2 => any::<(bool, Option<bool>, u64, u64)>().prop_map(|(has_leader, defragmenting, sent, received_bytes)| {
            Observation::Scrape(Ok(Scrape { has_leader, defragmenting, sent_bytes: [(1, sent)].into(), received_bytes, ..Scrape::default() }))
        }),
        1 => select(vec![Process::NotVisible, Process::Found(ProcessId { pid: 1, start_ticks: 1 })]).prop_map(Observation::Process),
        4 => any::<bool>().prop_map(|runnable| Observation::Threads(Some(Threads { runnable, ..Threads::default() }))),
        1 => select(vec![Ok(()), Err(OutOfDates::Expired)]).prop_map(Observation::ServerCertificate),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_history_that_only_lacks_a_leader_fails_livez(urls: (bool, bool), sees_process: bool, history in history(WAITING, 2500)) {
        let mut model = model_after(urls, &[]);
        model.sees_process = sees_process;
        for (situation, seconds) in history {
            prop_assert_eq!(model.live(situation, seconds), None, "{}", model.verdict.health.reason);
        }
    }

    #[test]
    fn no_work_shorter_than_the_busy_timeout_fails_livez(urls: (bool, bool), history in history(HARMLESS, 250)) {
        let mut model = model_after(urls, &[]);
        for (situation, seconds) in history {
            prop_assert_eq!(model.live(situation, seconds), None, "{}", model.verdict.health.reason);
        }
    }

    #[test]
    fn stale_evidence_is_never_ready_and_never_restarts(urls: (bool, bool), history in any_history(), pause in 6..5000u64) {
        let mut model = model_after(urls, &history);
        model.skip(Duration::from_secs(pause));
        prop_assert_eq!(model.verdict.state(), State::Unknown);
        prop_assert!(!model.verdict.passes(Probe::Readyz) && model.verdict.passes(Probe::Livez));
    }

    #[test]
    fn a_new_process_inherits_nothing(urls: (bool, bool), history in any_history(), next in select([HARMLESS, STUCK].concat())) {
        let mut model = model_after(urls, &history);
        model.restart();
        prop_assert_eq!(model.live(next, 59), None);
    }

    #[test]
    fn a_stuck_member_is_wedged_whatever_came_before(urls: (bool, bool), history in any_history(), stuck in select(STUCK)) {
        let mut model = model_after(urls, &history);
        model.live(Healthy, 1);
        prop_assert!(model.live(stuck, 70).is_some_and(|second| second >= 60));
    }

    #[test]
    fn the_state_is_the_same_for_a_sidecar_that_started_in_the_middle(
        has_peer: bool, situation in select([HARMLESS, STUCK, &[Stopped]].concat()),
    ) {
        let watched = model_after((true, has_peer), &[(Healthy, 10), (situation, 80)]);
        let late = model_after((true, has_peer), &[(situation, 80)]);
        prop_assert_eq!(watched.verdict.state(), late.verdict.state());
    }

    #[test]
    fn the_probes_follow_the_state_table_on_any_input(
        urls: (bool, bool), steps in prop::collection::vec((observation(), 0..700u64), 0..200),
    ) {
        let mut model = Model::new(Policy { stall_timeout: Duration::from_secs(3), busy_timeout: Duration::from_secs(4), ..policy(urls.0, urls.1) });
        for (observation, millis) in steps {
            model.skip(Duration::from_millis(millis));
            model.tell(observation);
            let (verdict, state) = (&model.verdict, model.verdict.state());
            let dead = matches!(state, State::Down | State::Wedged);
            prop_assert_eq!(verdict.passes(Probe::Livez), !dead);
            prop_assert_eq!(verdict.passes(Probe::Readyz), state == State::Serving);
            if state != State::Unknown {
                prop_assert_eq!(verdict.passes(Probe::Startupz), !dead && state != State::Loading, "{:?}", verdict);
            }
        }
    }
}
