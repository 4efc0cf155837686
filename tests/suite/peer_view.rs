//! What `/statusz` and `status` say of the peers is true, and says how old it is.

use serde_json::Value;

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::process::output;
use crate::lab::sidecar::{Sidecar, command, timed};
use crate::lab::{faults, until, until_true};

fn row<'a>(table: &'a Value, name: &str) -> &'a Value {
    table["members"].as_array().into_iter().flatten().find(|row| row["name"] == name).unwrap_or(&Value::Null)
}

fn status_of(member: &Member) -> Value {
    let status = output(command("status").args(["--output=json", "--endpoint", &member.client_url]));
    serde_json::from_slice(&status.stdout).unwrap()
}

#[test]
fn an_election_refreshes_the_view_and_the_local_row_is_the_live_verdict() {
    let cluster = Cluster::three().led_by_first();
    // The next sample of the peers is then two minutes away, which is longer than any test waits.
    let sidecar = Sidecar::with(&cluster[1], &["--interval=2s", "--timeout=4s"]);
    until_true("m0 is not serving", || row(&sidecar.status()["cluster"], "m0")["state"] == "serving");
    until_true("the view does not age", || sidecar.status()["cluster"]["age_seconds"].as_f64() > Some(3.0));
    cluster[0].freeze();
    until(|| {
        let status = sidecar.status();
        let (own, frozen) = (row(&status["cluster"], "m1"), row(&status["cluster"], "m0"));
        assert_eq!(own["reason_code"], status["reason_code"]);
        (frozen["state"] == "stalled" && own["state"] == "serving").then_some(()).ok_or(status.to_string())
    });
}

#[test]
fn a_leader_under_writes_has_no_lag_however_long_another_member_takes() {
    let cluster = Cluster::three().led_by_first();
    cluster[2].freeze();
    cluster[0].admin().in_background(async |client| while client.put("key", "", None).await.is_ok() {});
    let status = status_of(&cluster[0]);
    let (leader, follower) = (row(&status, "m0"), row(&status, "m1"));
    // A follower may apply an entry a moment before its leader does, and the one writer waits for that.
    assert!(leader["lag_entries"].as_u64().unwrap() <= 1, "{status:#}");
    assert_eq!((&leader["state"], &follower["state"]), (&"serving".into(), &"serving".into()));
}

#[test]
fn a_follower_that_gets_no_entries_is_not_stalled_to_its_peers_and_holds_no_restart_back() {
    let Some(network) = Network::private() else { return };
    let cluster = faults::cluster_for_network_faults(&network);
    let [starved, frozen] = if cluster[1].admin().id() < cluster[2].admin().id() { [1, 2] } else { [2, 1] };
    let sidecars = [starved, frozen].map(|index| Sidecar::serving(&cluster[index]));
    faults::starve_of_large_packets(&network, &cluster, starved);
    sidecars[0].expect("no_quorum", "receives no entries");
    let status = status_of(&cluster[0]);
    assert_eq!(row(&status, &cluster[starved].name)["reason_code"], sidecars[0].status()["reason_code"]);
    sidecars[1].expect_wedged_in_time(timed(|| cluster[frozen].freeze()), "frozen");
}

#[test]
fn the_sidecar_the_metric_and_the_doctor_have_the_same_findings() {
    let member = Member::single(|member| _ = member.flag("--quota-backend-bytes=1048576"));
    let sidecar = Sidecar::start(crate::lab::sidecar::serve().envs(member.settings()));
    sidecar.expect_serving();
    assert_eq!((sidecar.status()["findings"].to_string(), sidecar.metric("finding{")), ("[]".into(), 0.0));
    member.exhaust_quota();
    sidecar.expect_metric(r#"finding{problem="nospace"}"#, 1.0);
    let doctor = output(command("doctor").arg("-ojson").envs(member.settings()));
    let doctor: Value = serde_json::from_slice(&doctor.stdout).unwrap();
    let status = sidecar.status();
    let (finding, doctors) = (&status["findings"][0], &doctor["findings"][0]);
    assert_eq!((&finding["problem"], &status["reason_code"]), (&"nospace".into(), &"reads_work".into()));
    assert_eq!((&finding["problem"], &finding["cause"]), (&doctors["problem"], &doctors["cause"]));
    assert!(finding["since"].is_string() && finding["steps"][0]["text"].is_string(), "{finding}");
}
