//! Rude clients, and servers that are not etcd. Real etcd cannot be made to play the latter.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::lab::member::Member;
use crate::lab::process::run;
use crate::lab::sidecar::{Sidecar, WEDGE_DEADLINE, serve};
use crate::lab::{alone, endure, listener, until_true};

const MEMORY_LIMIT_KIB: u64 = 32 * 1024;

/// Every other one is in the middle of a head as large as is allowed.
fn hold(sidecar: &Sidecar, count: usize) -> Vec<TcpStream> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard.min(8192), hard).unwrap();
    let connect = |index: usize| {
        let mut stream = TcpStream::connect(&sidecar.address).unwrap();
        if index.is_multiple_of(2) {
            let _ = write!(stream, "GET /livez HTTP/1.1\r\nX: {}", "x".repeat(7000));
        }
        stream
    };
    (0..count).map(connect).collect()
}

#[test]
fn a_thousand_idle_and_trickling_connections_do_not_hold_up_a_probe() {
    alone();
    let member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    let mut held = hold(&sidecar, 1000);
    let mut times = [(); 21].map(|()| {
        held.iter_mut().step_by(2).for_each(|stream| drop(stream.write(b"x")));
        let began = Instant::now();
        assert_eq!(sidecar.code("/readyz"), 200);
        began.elapsed()
    });
    // The median, so that a hiccup of the machine is not held against the sidecar.
    times.sort();
    assert!(times[10] < Duration::from_millis(100), "{times:?}");
    assert!(sidecar.process.memory("VmHWM") < MEMORY_LIMIT_KIB);
}

#[test]
fn running_out_of_descriptors_ends_nothing_and_blames_nobody() {
    let mut member = Member::single(|_| ());
    let sidecar = Sidecar::serving(&member);
    // Lowered behind its back, so that it really runs out.
    run(Command::new("prlimit").args(["--nofile=24:24", "--pid", &sidecar.process.pid().to_string()]));
    let held = hold(&sidecar, 200);
    assert_eq!(sidecar.code("/livez"), 200);
    member.kill();
    member.start();
    member.until_serving();
    let livez = sidecar.watch("/livez");
    endure(WEDGE_DEADLINE);
    livez.assert_never_failed();
    drop(held);
    sidecar.expect_serving();
}

#[test]
fn oversized_and_malformed_requests_get_a_4xx() {
    let sidecar = Sidecar::beside(&Member::new("absent"));
    let long = |count| "x".repeat(count);
    for (request, code) in [
        (format!("GET /livez?{} HTTP/1.1\r\n\r\n", long(3000)), "414"),
        (format!("GET /livez?{}", long(9000)), "431"),
        (format!("GET /livez HTTP/1.1\r\nX: {}", long(9000)), "431"),
        (format!("GET /livez HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(200)), "431"),
        ("GET /readyz/%ff HTTP/1.1\r\n\r\n".into(), "400"),
        ("\x16\x03\x01 not HTTP\r\n\r\n".into(), "400"),
    ] {
        let mut stream = TcpStream::connect(&sidecar.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = [0; 12];
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(&reply[9..], code.as_bytes());
    }
}

/// Sends `head` on each connection, and then `body` until the client has had enough.
fn impostor(head: &'static [u8], body: &'static [u8]) -> String {
    let (listener, address) = listener();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(2000) {
            std::thread::spawn(move || {
                let _ = stream.read(&mut [0; 1024]);
                let chunk = body.repeat(4096);
                let _ = stream
                    .write_all(head)
                    .and_then(|()| (0..50_000).try_for_each(|_| stream.write_all(&chunk)));
                let _ = std::io::copy(&mut stream, &mut std::io::sink());
            });
        }
    });
    address
}

#[test]
fn a_port_that_is_not_etcd_gives_a_reason_in_bounded_memory() {
    alone();
    let impostors: [(&[u8], &[u8]); 4] = [
        (b"SSH-2.0-other\r\n", b""),
        (b"HTTP/1.1 200 OK\r\n\r\n", b"endless"),
        (b"HTTP/1.1 200 OK\r\nX: ", b"endless"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", b""),
    ];
    for (head, body) in impostors {
        let address = impostor(head, body);
        let sidecar =
            Sidecar::start(serve().args([format!("--endpoint={address}"), format!("--peer-url={address}")]));
        sidecar.expect("unknown", "the reply is not gRPC");
        until_true("no scrape has ended", || {
            sidecar.metric(r#"sample_duration_seconds_count{source="metrics"}"#) > 0.0
        });
        assert!(sidecar.process.memory("VmHWM") < MEMORY_LIMIT_KIB);
    }
}

#[test]
fn text_from_a_metrics_page_stays_text() {
    let page = b"HTTP/1.1 200 OK\r\nContent-Length: 74\r\n\r\n\
                 etcd_server_has_leader 0\netcd_server_version{server_version=\"\x1b[2J\r<b>\"} 1\n";
    let (_silent, endpoint) = listener();
    let sidecar = Sidecar::start(
        serve().args([format!("--endpoint={endpoint}"), format!("--metrics-url={}", impostor(page, b""))]),
    );
    sidecar.expect("no_quorum", "waiting for quorum");
    until_true("no version", || sidecar.status()["member"]["version"] == r"\u{1b}[2J\r<b>");
    assert!(!(sidecar.get("/metrics").1 + &sidecar.log()).contains("<b>"));
}
