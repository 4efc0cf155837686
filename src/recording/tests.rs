//! Recordings of simulated runs, and files that are none. The suite replays those of real faults.

use std::time::{Duration, SystemTime};

use super::recorder::KEPT;
use super::{Recorder, replay};
use crate::engine::tests::simulation::Situation::{self, *};
use crate::engine::tests::simulation::{Model, policy};
use crate::health::State;

fn record(history: &[(Situation, u64)]) -> String {
    let mut model = Model::new(policy(true, true));
    model.recorder = Some(Recorder::default());
    for (situation, seconds) in history {
        model.live(*situation, *seconds);
    }
    String::from_utf8(model.recorder.unwrap().chunks(SystemTime::UNIX_EPOCH).flatten().collect()).unwrap()
}

fn states(recording: &str) -> Vec<(State, Duration)> {
    let changes = replay(recording).unwrap();
    assert!(changes.iter().all(|change| change.reason.state() == change.live), "{changes:#?}");
    changes
        .iter()
        .map(|change| (change.live, change.at.duration_since(SystemTime::UNIX_EPOCH).unwrap()))
        .collect()
}

#[test]
fn a_replay_reaches_the_live_states() {
    let history = [(Loading, 9), (ColdStart, 9), (Healthy, 99), (StuckWal, 70), (Stopped, 3), (Loading, 5)];
    let mut states: Vec<_> = states(&record(&history)).into_iter().map(|(state, _)| state).collect();
    states.retain(|state| *state != State::Unknown);
    states.dedup();
    use State as S;
    assert_eq!(states, [S::Loading, S::NoQuorum, S::Serving, S::Stalled, S::Wedged, S::Down, S::Loading]);
}

#[test]
fn a_timeout_that_began_before_the_oldest_step_ends_in_the_replay_too() {
    let states = states(&record(&[(Healthy, 10), (Defrag, 1850)]));
    let [(State::Busy, first), (State::Wedged, _)] = states[..] else { panic!("{states:?}") };
    let kept = Duration::from_secs(1860) - first;
    assert!(KEPT <= kept && kept <= KEPT + Duration::from_secs(60), "{kept:?}");
}

#[test]
fn a_file_that_cannot_be_replayed_gets_its_cause_and_its_cure() {
    let good = record(&[(Healthy, 3)]);
    let no_recording = "it is not a recording; save one with `curl -o FILE http://127.0.0.1:2385/recording`";
    for (text, message) in [
        ("".into(), no_recording),
        ("404 page not found".into(), no_recording),
        (r#"{"state":"serving"}"#.into(), no_recording),
        (good[..good.len() / 2].into(), "it is cut short; download it again"),
        (
            r#"{"format":2,"steps":"of another shape"}"#.into(),
            "it has format 2, and this release reads up to 1; replay it with a newer etcd-vitals",
        ),
        (
            good.replacen(r#""secs":1,"#, r#""secs":0,"#, 1),
            "it is damaged (a timeout is out of range); download it again",
        ),
        (
            good.replacen(r#"{"at":0"#, r#"{"at":9999"#, 1),
            "it is damaged (its times are out of order); download it again",
        ),
        (good.replacen("1970", "once", 1), "it is damaged (`started` is no time); download it again"),
    ] {
        assert_eq!(replay(&text).unwrap_err().to_string(), message);
    }
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_number_in_a_recording_makes_a_replay_panic(
        edits in proptest::collection::vec((0..100_000usize, proptest::sample::select(vec![0, 1 << 63, u64::MAX])), 1..9),
    ) {
        static GOOD: std::sync::LazyLock<String> =
            std::sync::LazyLock::new(|| record(&[(Healthy, 700), (StuckWal, 9)]));
        // The head, with the engine's state, and the last steps.
        let lines: Vec<_> = GOOD.lines().collect();
        let mut text = [&lines[..20], &lines[lines.len() - 150..]].concat().join("\n");
        for (place, number) in edits {
            let starts: Vec<_> = text.match_indices(':').map(|(at, _)| at + 1).filter(|at| text.as_bytes()[*at].is_ascii_digit()).collect();
            let start = starts[place % starts.len()];
            let length = text[start..].find(|c: char| !c.is_ascii_digit()).unwrap();
            text.replace_range(start..start + length, &number.to_string());
        }
        if let Ok(changes) = replay(&text) {
            proptest::prop_assert!(!changes.is_empty());
        }
    }
}
