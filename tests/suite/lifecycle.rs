//! The sidecar as a process: its start, its stop, its pauses, and what it costs etcd.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::process::output;
use crate::lab::sidecar::{STALL_TIMEOUT, Sidecar, TIMEOUT, WEDGE_DEADLINE, serve};
use crate::lab::{endure, listener, until_true};

#[test]
fn it_listens_before_etcd_and_outlives_its_restarts() {
    let mut member = Member::new("single");
    let sidecar = Sidecar::beside(&member);
    for restarts in 0..4 {
        sidecar
            .expect("down", &format!("{}, {}, {}", member.client_url, member.metrics_url, member.peer_url));
        member.start();
        sidecar.expect_serving();
        assert_eq!(sidecar.metric("etcd_restarts_total"), f64::from(restarts));
        member.kill();
    }
}

#[test]
fn the_log_says_why_nothing_is_known_and_what_was_ignored() {
    let (_silent, address) = listener();
    let sidecar =
        Sidecar::start(serve().arg(format!("--endpoint={address}")).env("ETCD_VITALS_BUSY_TIMOUT", "2h"));
    until_true("no reason in the log", || sidecar.log().contains("is bound and silent"));
    sidecar.take_samples("status", 2);
    let log = sidecar.log();
    assert_eq!(log.matches("no verdict since the start").count(), 1, "{log}");
    assert!(log.contains("did you mean ETCD_VITALS_BUSY_TIMEOUT?"), "{log}");
}

#[test]
fn sigterm_finishes_an_open_request_and_exits_0_despite_stuck_clients() {
    let mut sidecar = Sidecar::beside(&Member::new("absent"));
    let [mut open, mut stuck, _idle] = [(); 3].map(|()| TcpStream::connect(&sidecar.address).unwrap());
    open.write_all(b"GET /statusz HTTP/1.1\r\nHost: x\r\n").unwrap();
    stuck.write_all(b"GET /liv").unwrap();
    // Answered after them, so the three are accepted and read.
    sidecar.get("/livez");
    let began = Instant::now();
    sidecar.process.signal(Signal::SIGTERM);
    until_true("it still accepts", || TcpStream::connect(&sidecar.address).is_err());
    open.write_all(b"\r\n").unwrap();
    let mut reply = String::new();
    open.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    assert_eq!(sidecar.process.exit_status().code(), Some(0));
    assert!(began.elapsed() < Duration::from_secs(2));
}

#[test]
fn a_paused_sidecar_wakes_up_unknown_and_does_not_count_the_pause() {
    let member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    let pause = |meanwhile: &dyn Fn()| {
        sidecar.process.signal(Signal::SIGSTOP);
        meanwhile();
        endure(WEDGE_DEADLINE);
        sidecar.process.signal(Signal::SIGCONT);
        Instant::now()
    };
    sidecar.process.signal(Signal::SIGSTOP);
    pause(&|| member.freeze());
    assert_eq!(sidecar.code("/readyz"), 503, "old evidence stayed green");
    assert!(sidecar.status()["transitions"].to_string().contains("paused or starved"));

    sidecar.expect("stalled", "frozen");
    let woke = pause(&|| ());
    sidecar.expect("wedged", "frozen");
    assert!(woke.elapsed() >= STALL_TIMEOUT);
}

#[test]
fn a_starved_sidecar_never_blames_etcd() {
    let member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    for _ in 0..6 {
        sidecar.process.signal(Signal::SIGSTOP);
        endure(TIMEOUT + TIMEOUT / 10);
        sidecar.process.signal(Signal::SIGCONT);
        assert_eq!(sidecar.code("/livez"), 200);
    }
    sidecar.expect_serving();
    assert_eq!(sidecar.metric(r#"transitions_total{state="stalled"}"#), 0.0);
}

#[test]
fn it_adds_no_raft_entry() {
    let member = Member::single(|_| ());
    // etcd's own first entries set the cluster version, and from 3.6 the storage version.
    until_true("no cluster version yet", || member.metric("etcd_cluster_version") > Some(0.0));
    let index = || member.admin().call(async |client| client.status().await).unwrap().raft_index();
    let before = index();
    let sidecar = Sidecar::with(&member, &["--interval=20ms"]);
    sidecar.expect_serving();
    sidecar.take_samples("linearizable_read", 100);
    assert_eq!(index(), before);
}

#[test]
fn a_thousand_probes_cause_no_call_to_etcd() {
    let member = Member::single(|_| ());
    let sidecar = Sidecar::with(&member, &["--interval=1h", "--timeout=1m", "--stall-timeout=1m"]);
    sidecar.expect_serving();
    let calls = || {
        let scrapes = member.metric(r#"promhttp_metric_handler_requests_total{code="200"}"#).unwrap();
        (member.metric("grpc_server_started_total").unwrap(), scrapes)
    };
    // The first samples are over once only this test's own two scrapes are added.
    let mut before = calls();
    until_true("the first samples go on", || {
        endure(Duration::from_millis(250));
        let earlier = std::mem::replace(&mut before, calls());
        before == (earlier.0, earlier.1 + 2.0)
    });
    for path in
        ["/livez", "/readyz", "/startupz", "/health", "/statusz", "/metrics"].iter().cycle().take(1000)
    {
        assert_eq!(sidecar.code(path), 200);
    }
    assert_eq!(calls(), (before.0, before.1 + 2.0));
}

#[test]
fn the_serializable_read_is_made_only_while_the_linearizable_one_fails() {
    let mut cluster = Cluster::plan(2, |_| ()).started();
    // So long a timeout that no hiccup of the machine makes a read late.
    let sidecar = Sidecar::with(&cluster[0], &["--timeout=1m", "--stall-timeout=1m"]);
    sidecar.expect_serving();
    sidecar.take_samples("linearizable_read", 2);
    let before = sidecar.samples("serializable_read");
    sidecar.take_samples("linearizable_read", 12);
    assert_eq!(sidecar.samples("serializable_read"), before);
    cluster[1].kill();
    sidecar.take_samples("serializable_read", 3);
    assert_eq!(sidecar.code("/readyz/serializable_read"), 200);
}

#[test]
fn bad_flags_exit_2_and_name_the_flag_and_the_cure() {
    let (_taken, address) = listener();
    for (flag, expected) in [
        ("--endpoint=ftp://x:1", "--endpoint \"ftp://x:1\": unknown scheme; use http"),
        ("--interval=0s", "--interval \"0s\": out of range; give from 10ms"),
        ("--timeout=soon", "--timeout \"soon\": not a duration; write it"),
        ("--stall-timeout=1s", "--stall-timeout (1s) is shorter than --timeout (1s 500ms); raise"),
        ("--cacert=/no/such.crt", "--cacert /no/such.crt: cannot read it"),
        ("--etcd-config=/no/such.yaml", "--etcd-config /no/such.yaml: cannot read it"),
        ("--intervall=1s", "a similar argument exists: '--interval'"),
        (&format!("--listen={address}"), "; choose a free port"),
    ] {
        let output = output(serve().arg(flag));
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{flag}");
        assert!(message.contains(expected), "{flag}: {message}");
    }
}

#[test]
fn the_json_log_has_the_settings_and_a_line_a_transition_and_none_a_probe() {
    let member = Member::single(|_| ());
    let mut sidecar = Sidecar::start(
        serve().args(crate::lab::sidecar::url_flags(&member)).env("ETCD_VITALS_LOG_FORMAT", "json"),
    );
    sidecar.expect_serving();
    (0..100).for_each(|_| drop(sidecar.get("/readyz")));
    let transitions = sidecar.metric("transitions_total");
    sidecar.process.signal(Signal::SIGINT);
    assert_eq!(sidecar.process.exit_status().code(), Some(0));
    let lines: Vec<serde_json::Value> =
        sidecar.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["name"] == "log-format" && line["from"] == "ETCD_VITALS_LOG_FORMAT")
    );
    assert_eq!(lines.iter().filter(|line| line["message"] == "state changed").count() as f64, transitions);
    assert!(lines.len() < 30);
}
