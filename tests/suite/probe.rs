//! `etcd-vitals probe` fails safe, and `install` puts it in place.

use std::io::Write;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::network::Network;
use crate::lab::pki::{P256, Pki};
use crate::lab::process::{output, run, said};
use crate::lab::sidecar::{Sidecar, command, serve, url_flags};
use crate::lab::strace::Delay;
use crate::lab::{free_port, listener, until};

/// Asks with no sidecar there, unless `flags` name one.
fn probe(question: &str, flags: &[String]) -> (i32, String) {
    let nobody = format!("--url=127.0.0.1:{}", free_port());
    said(command("probe").args([question, &nobody, "--deadline=3s"]).args(flags))
}

/// The exit codes of `startupz`, `livez` and `readyz`.
fn codes(flags: &[String]) -> [i32; 3] {
    ["startupz", "livez", "readyz"].map(|question| probe(question, flags).0)
}

#[test]
fn it_repeats_the_sidecars_verdict_even_if_its_own_flags_are_wrong() {
    let mut member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    let flags = [format!("--url={}", sidecar.url("")), "--cacert=/no/such.crt".into()];
    assert_eq!(
        probe("readyz", &flags),
        (0, "readyz ok: serving: serializable and linearizable reads work\n".into())
    );
    member.delay(Delay::sync(member.wal()));
    member.admin().put_in_background();
    sidecar.expect("wedged", "");
    assert_eq!(codes(&flags), [1, 1, 1]);
    assert!(probe("livez", &flags).1.starts_with("livez failed: wedged: no progress for 4s"));
}

#[test]
fn with_no_sidecar_only_a_frozen_or_absent_etcd_is_restarted() {
    let mut cluster = Cluster::plan(2, |_| ()).started();
    let flags = url_flags(&cluster[0]);
    assert_eq!(codes(&flags), [0, 0, 0]);
    cluster[0].start_defrag();
    assert_eq!(codes(&flags), [0, 0, 1]);
    cluster[0].end_delay();
    cluster[0].freeze();
    assert_eq!(codes(&flags), [1, 1, 1]);
    cluster.power_cut();
    assert_eq!(codes(&flags), [1, 1, 1]);
    assert!(probe("livez", &flags).1.contains(&format!("{} refuses", cluster[0].peer_url)));

    cluster[0].start();
    until(|| {
        Some(probe("readyz", &flags).1)
            .filter(|reason| reason.contains("waiting for quorum"))
            .ok_or("not started".into())
    });
    let [endpoint, _, peer] = flags.clone();
    let wrong_peer = format!("--peer-url=127.0.0.1:{}", free_port());
    for flags in [&flags[..], &[endpoint.clone(), peer], &[endpoint.clone(), wrong_peer], &[endpoint]] {
        assert_eq!(codes(flags), [0, 0, 1], "{flags:?}");
    }
}

#[test]
fn with_no_sidecar_a_load_fails_startupz_even_if_the_peer_port_shakes_hands() {
    let pki = Pki::new(P256);
    let mut member = Member::single(|member| {
        member.peer_url = member.peer_url.replace("http:", "https:");
        pki.secure_listener(member, "peer-");
    });
    let flags = [&url_flags(&member)[..], &pki.flags("server")].concat();
    crate::lab::faults::restart_into_long_load(&mut member);
    until(|| Some(codes(&flags)).filter(|codes| *codes == [1, 0, 1]).ok_or(probe("startupz", &flags).1));
    let text = probe("startupz", &flags).1;
    assert!(text.starts_with("startupz failed: loading"), "{text}");
    member.end_delay();
    member.until_serving();
    assert_eq!(codes(&flags), [0, 0, 0]);
}

#[test]
fn its_json_says_who_answered() {
    let member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    for (question, flag, source, code) in [
        ("readyz", format!("--url={}", sidecar.url("")), "sidecar", Some("reads_work")),
        ("readyz", "--deadline=5s".into(), "etcd", Some("reads_work")),
        ("livez", "--deadline=soon".into(), "none", None),
    ] {
        let (exit, text) =
            probe(question, &[&url_flags(&member)[..], &[flag, "--output=json".into()]].concat());
        let json: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert!(
            exit == 0 && json["ok"] == true && json["probe"] == question && json["reason"].is_string(),
            "{text}"
        );
        assert_eq!((json["source"].as_str(), json["reason_code"].as_str()), (Some(source), code));
    }
}

#[test]
fn a_hanging_sidecar_or_a_stranger_on_its_port_counts_as_none() {
    let mut cluster = Cluster::plan(2, |_| ()).started();
    let sidecar = Sidecar::serving(&cluster[0]);
    sidecar.process.signal(Signal::SIGSTOP);
    cluster[1].kill();
    for url in [sidecar.url(""), cluster[0].metrics_url.clone()] {
        let flags = [&url_flags(&cluster[0])[..], &[format!("--url={url}")]].concat();
        let (code, reason) = probe("livez", &flags);
        assert!(code == 0 && reason.contains("answers (one sample of etcd"), "{reason}");
    }
}

#[test]
fn the_sidecar_on_the_default_port_does_not_speak_for_another_member() {
    let Some(_network) = Network::private() else { return };
    let (watched, other) = (Member::new("absent"), Member::single(|_| ()));
    let sidecar = Sidecar::start_at(serve().args(url_flags(&watched)), "127.0.0.1:2385");
    sidecar.expect("down", "");
    let livez = |endpoint: &str| said(command("probe").args(["livez", "--endpoint", endpoint]));
    let (code, reason) = livez(&other.client_url);
    assert!(code == 0 && reason.contains(&format!("watches {}", watched.client_url)), "{reason}");
    let by_settings = |member: &Member| said(command("probe").arg("livez").envs(member.settings()));
    assert_eq!(by_settings(&other).0, 0);
    assert!(by_settings(&watched).1.starts_with("livez failed: down"));
    assert!(livez(&watched.client_url.replace("127.0.0.1", "localhost")).1.starts_with("livez failed: down"));
}

#[test]
fn with_wait_it_asks_until_the_answer_is_good() {
    let mut member = Member::new("late");
    let sidecar = Sidecar::beside(&member);
    let wait = |time| [format!("--url={}", sidecar.url("")), format!("--wait={time}")];
    assert_eq!(probe("readyz", &wait("2s")).0, 1);
    let flags = wait("45s");
    let waiting = std::thread::spawn(move || probe("readyz", &flags).0);
    sidecar.take_samples("linearizable_read", 4);
    assert!(!waiting.is_finished());
    member.start();
    assert_eq!(waiting.join().unwrap(), 0);
}

#[test]
fn any_byte_passes() {
    let pki = Pki::new(P256);
    let member = Member::single(|member| pki.secure(member));
    let closed_peer = format!("--peer-url=127.0.0.1:{}", free_port());
    assert_eq!(codes(&[url_flags(&member)[0].clone(), closed_peer.clone()]), [0, 0, 1]);

    let (listener, address) = listener();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let _ = std::io::Read::read(&mut stream, &mut [0; 1024]);
        stream.write_all(b"H").map(|()| stream)
    });
    assert_eq!(probe("livez", &[format!("--endpoint={address}"), closed_peer]).0, 0);
    server.join().unwrap().unwrap();
}

#[test]
fn its_own_errors_never_fail_a_probe_that_restarts() {
    let absent = url_flags(&Member::new("absent"));
    assert_eq!(codes(&absent), [1, 1, 1]);
    for mistake in
        ["--cert=/no/such.crt", "--etcd-config=/no/such.yaml", "--deadline=soon", "--url=?", "--no-such-flag"]
    {
        let flags = [&absent[..], &[mistake.into()]].concat();
        assert_eq!(codes(&flags), [0, 0, 2], "{mistake}");
        assert!(probe("livez", &flags).1.contains(mistake.split('=').next().unwrap()));
    }
    assert_eq!(probe("alive", &absent).0, 2);
}

#[test]
fn it_installs_over_a_running_copy_and_even_when_it_cannot_serve() {
    let member = Member::new("absent");
    let (folder, installed) = (member.path("bin"), member.path("bin/etcd-vitals"));
    assert_eq!(output(serve().args(["--install", &folder, "--interval=never"])).status.code(), Some(2));
    let running = Sidecar::start(Command::new(&installed).arg("serve").args(url_flags(&member)));
    run(command("install").arg(&folder));
    assert!(run(Command::new(&installed).arg("--version")).starts_with("etcd-vitals "));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    running.expect("down", "");

    let refused = output(command("install").arg(&installed));
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8(refused.stderr).unwrap().contains("give a folder that this user can write"));
}
