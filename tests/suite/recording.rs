//! `/recording` and `etcd-vitals replay`.

use std::path::Path;

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::process::said;
use crate::lab::sidecar::{Sidecar, command};
use crate::lab::{faults, until};

fn replay(path: impl AsRef<Path>) -> (i32, String) {
    said(command("replay").arg(path.as_ref()))
}

fn states(output: &str) -> Vec<&str> {
    let mut states: Vec<_> = output.lines().map(|line| line.split([' ', ':']).nth(3).unwrap()).collect();
    states.dedup();
    states
}

#[test]
fn a_replay_gives_the_transitions_of_the_live_run_and_a_wedge_logs_its_evidence() {
    let mut cluster = Cluster::three().led_by_first();
    let sidecar = Sidecar::with(&cluster[1], &["--log-format=json"]);
    sidecar.expect_serving();
    faults::stick_file(&mut cluster, 1, Member::db);
    sidecar.expect("wedged", "");
    let evidence: serde_json::Value = until(|| {
        let log = sidecar.log();
        let line = log.lines().find(|line| line.contains("evidence for the wedge")).ok_or("no evidence")?;
        Ok(serde_json::from_str(line).unwrap())
    });
    let evidence = evidence.get("fields").unwrap_or(&evidence);
    assert_eq!(evidence["serializable_read"], "hang", "{evidence}");
    assert!(evidence["applied_index"].is_u64() && evidence["wal_sync_seconds"].is_f64(), "{evidence}");
    assert!(evidence["peers"].as_str().unwrap().contains("m0 (serving: reads work) at index "), "{evidence}");
    cluster[1].kill();
    sidecar.expect("down", "");

    let (code, output) = replay(sidecar.save_recording());
    let status = sidecar.status();
    let live: Vec<_> = status["transitions"].as_array().unwrap().iter().map(|it| &it["state"]).collect();
    assert!(code == 0 && live == Vec::from_iter(&states(&output)), "{live:?}\n{output}");
}

#[test]
fn a_recording_holds_no_key_value_or_password() {
    let mut member = Member::single(|_| ());
    let put = async |client: &mut etcd_client::Client| client.put("secret key", "secret value", None).await;
    member.admin().call(put).unwrap();
    member.admin().enable_auth("secret password");
    member.auth = true;
    std::fs::write(member.path("password"), "secret password").unwrap();
    let sidecar = Sidecar::with(&member, &["--user=vitals", "--password-file", &member.path("password")]);
    sidecar.expect_serving();
    sidecar.take_samples("status", 2);
    let recording = sidecar.get("/recording").1;
    assert!(recording.contains("linearizable") && !recording.contains("secret"), "{recording}");
}

#[test]
fn an_edited_or_huge_file_is_not_taken_at_its_word() {
    let member = Member::single(|_| ());
    let recording = Sidecar::serving(&member).get("/recording").1;
    let path = member.path("recording");
    std::fs::write(&path, recording.replace(r#""state":"serving""#, r#""state":"wedged""#)).unwrap();
    let (code, output) = replay(&path);
    assert!(code == 1 && output.contains("[the live run was wedged]"), "{output}");

    std::fs::File::create(&path).unwrap().set_len(65 << 20).unwrap();
    let (code, output) = replay(&path);
    assert!(code == 2 && output.contains("it is larger than 64 MiB"), "{output}");
}

/// They are the samples of each format too, so none is ever replaced. The name ends in the last state.
#[test]
fn stored_recordings_of_real_faults_reach_the_states_of_their_live_runs() {
    let mut replayed = 0;
    for format in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").read_dir().unwrap() {
        for file in format.unwrap().path().read_dir().unwrap() {
            let path = file.unwrap().path();
            let last_state = path.file_stem().unwrap().to_str().unwrap().rsplit('.').next();
            let (code, output) = replay(&path);
            assert!(code == 0 && states(&output).last().copied() == last_state, "{path:?}\n{output}");
            replayed += 1;
        }
    }
    assert!(replayed >= 4);
}
