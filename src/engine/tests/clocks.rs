//! The timeouts at their real lengths.

use super::simulation::Situation::*;
use super::simulation::{Model, policy, seconds};
use crate::health::*;
use crate::model::*;

#[test]
fn a_stall_becomes_a_wedge_within_its_window() {
    for situation in [Frozen, StuckDb, HiddenStuckDb, StuckOnLock, StuckWal, StuckOnVote] {
        let second = Model::healthy().live(situation, 100).unwrap();
        assert!((60..67).contains(&second), "{situation:?} at {second}");
    }
}

#[test]
fn work_with_a_standing_index_gets_the_busy_timeout() {
    for situation in [Loading, Defrag, HiddenDefrag, Snapshot, ExpensiveTxn, SlowDisk, LargeSync] {
        let second = Model::healthy().live(situation, 1900).unwrap();
        assert!((1799..1807).contains(&second), "{situation:?} at {second}");
    }
}

#[test]
fn waiting_and_catching_up_have_no_time_limit() {
    for situation in [ColdStart, Leaderless, NoEntries, Learner, CatchingUp] {
        assert_eq!(Model::healthy().live(situation, 4000), None, "{situation:?}");
    }
}

#[test]
fn the_wait_for_first_quorum_does_not_end_in_a_stall() {
    let mut model = Model::healthy();
    model.live(ColdStart, 20);
    model.tell(Observation::Port(Port::Client, Contact::Answered));
    assert_eq!(model.verdict.state(), State::NoQuorum);
}

#[test]
fn a_cold_start_is_not_frozen_when_we_lose_our_way_to_the_other_ports() {
    let mut model = Model::new(policy(true, true));
    model.live(ColdStart, 10);
    for _ in 0..400 {
        model.tell(Observation::Port(Port::Client, Contact::Silent));
        for port in [Port::Metrics, Port::Peer] {
            model.tell(Observation::Port(port, Contact::Unreachable("no such name".into())));
        }
        model.skip(seconds(1) / 4);
    }
    assert_eq!(model.verdict.state(), State::Unknown);
}

#[test]
fn a_slow_heartbeat_is_not_a_stopped_raft_loop() {
    let mut model = Model::healthy();
    model.raft_bytes = 10;
    assert_eq!(model.live(NoEntries, 4000), None);
}

#[test]
fn turning_clients_away_is_not_work() {
    for (situation, client_load) in [(StuckOnLock, 0.7), (StuckDb, 1.0), (StuckWal, 1.0)] {
        let mut model = Model::healthy();
        model.client_load = client_load;
        assert!(model.live(situation, 67).is_some(), "{situation:?}");
    }
}

#[test]
fn a_garbage_collection_neither_delays_nor_ends_a_wedge() {
    let mut model = Model::healthy();
    model.live(StuckOnLock, 30);
    model.computes_until = model.now + seconds(4);
    assert!(model.live(StuckOnLock, 37).is_some());
    for _ in 0..5 {
        model.live(StuckOnLock, 110);
        model.computes_until = model.now + seconds(5);
        model.live(StuckOnLock, 4);
        assert_eq!(model.verdict.state(), State::Busy);
        model.live(StuckOnLock, 4);
        assert_eq!(model.verdict.state(), State::Wedged);
    }
}

#[test]
fn work_that_comes_in_long_bursts_is_not_a_stall() {
    for work in [ExpensiveTxn, SlowDisk] {
        let mut model = Model::healthy();
        for _ in 0..20 {
            assert_eq!(model.live(StuckOnLock, 20).or(model.live(work, 25)), None, "{work:?}");
        }
    }
}

#[test]
fn without_the_process_only_what_the_peers_got_past_is_a_stall() {
    for (situation, seconds) in [(StuckDb, 60), (StuckWal, 60), (ExpensiveTxn, 1799), (HiddenStuckDb, 1799)] {
        let mut model = Model::new(policy(true, true));
        model.sees_process = false;
        model.live(Healthy, 10);
        let second = model.live(situation, 1900).unwrap();
        assert!((seconds..seconds + 8).contains(&second), "{situation:?} at {second}");
    }
}

#[test]
fn a_process_met_after_a_time_without_a_connection_inherits_nothing() {
    for gap in [Contact::TimedOut, Contact::Unreachable("no such name".into())] {
        for next in [Contact::Refused, Contact::Bound] {
            let mut model = Model::new(policy(false, true));
            model.live(Healthy, 10);
            for contact in [gap.clone(), next, Contact::Silent] {
                model.tell(Observation::Port(Port::Client, contact));
            }
            model.tell(Observation::Port(Port::Peer, Contact::Silent));
            assert_eq!(model.verdict.state(), State::Loading, "{gap:?}");
        }
    }
}

#[test]
fn a_defrag_is_remembered_when_the_scrapes_hang() {
    let mut model = Model::healthy();
    model.live(Defrag, 5);
    assert_eq!(model.live(HiddenDefrag, 600), None);
    assert_eq!(model.verdict.state(), State::Busy);
}

#[test]
fn a_freeze_between_the_end_of_a_defrag_and_the_next_scrape_is_a_stall() {
    let mut model = Model::healthy();
    model.live(Defrag, 5);
    model.tell(Observation::Status(Ok(Status { leader_id: 1, ..Status::default() })));
    assert!(model.live(Frozen, 70).is_some());
}

#[test]
fn progress_and_elections_zero_the_stall_clock() {
    for (stall, relief) in [(StuckDb, CatchingUp), (StuckWal, Leaderless)] {
        let mut model = Model::healthy();
        for _ in 0..5 {
            assert_eq!(model.live(stall, 55).or(model.live(relief, 1)), None);
        }
    }
}

#[test]
fn short_pauses_of_the_sidecar_do_not_count() {
    let mut model = Model::healthy();
    model.live(StuckWal, 10);
    for _ in 0..40 {
        model.skip(seconds(1) * 6 / 10);
        assert_eq!(model.live(StuckWal, 1), None);
    }
    assert!(model.live(StuckWal, 30).is_some());
}

#[test]
fn each_sign_of_a_restart_clears_a_wedge() {
    let new_start = Scrape { start_time: Some(99), has_leader: true, ..Scrape::default() };
    for sign in [
        Observation::Disconnected,
        Observation::Port(Port::Metrics, Contact::Refused),
        Observation::Scrape(Ok(new_start)),
    ] {
        let mut model = Model::healthy();
        assert!(model.live(StuckDb, 70).is_some());
        let earlier = Time(model.now.0 - 1000);
        model.tell(sign.clone());
        assert!(model.verdict.passes(Probe::Livez), "{sign:?}");
        model.tell_since(earlier, Observation::Port(Port::Client, Contact::Answered));
        assert!(
            model.verdict.health.reason.to_string().contains("no fresh evidence"),
            "the old process was heard after {sign:?}"
        );
    }
}

#[test]
fn setting_the_clock_is_no_restart() {
    let mut model = Model::healthy();
    model.tell(Observation::Scrape(Ok(Scrape {
        start_time: Some(7000),
        has_leader: true,
        ..Scrape::default()
    })));
    assert_eq!((model.verdict.state(), model.verdict.restarts), (State::Serving, 0));
}

#[test]
fn a_restart_is_counted_once_however_it_shows() {
    let mut model = Model::healthy();
    for (situation, restarts) in [(Stopped, 0), (Loading, 1), (Healthy, 1), (Loading, 1), (Healthy, 2)] {
        model.live(situation, 5);
        assert_eq!(model.verdict.restarts, restarts, "{situation:?}");
    }
}

#[test]
fn a_port_that_we_cannot_try_fails_only_readiness() {
    let mut model = Model::new(policy(false, true));
    model.tell(Observation::Port(Port::Peer, Contact::Refused));
    model.tell(Observation::Port(Port::Client, Contact::Unreachable("too many open files".into())));
    assert_eq!(Probe::ALL.map(|probe| model.verdict.passes(probe)), [true, false, true]);
}
