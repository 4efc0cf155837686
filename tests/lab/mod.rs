//! Real etcd members, real sidecars and real faults, for the tests and the demo.

pub mod admin;
pub mod cgroup;
pub mod cluster;
pub mod damage;
pub mod disk;
pub mod doctor;
pub mod faults;
#[allow(dead_code)] // Only for the tests of the manifests.
pub mod kubeadm;
pub mod links;
pub mod load;
pub mod member;
pub mod network;
pub mod pki;
pub mod process;
#[allow(dead_code)] // The suite takes only a sample.
pub mod production;
pub mod sidecar;
pub mod strace;
pub mod stuck_sync;
pub mod web;

use std::cell::RefCell;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, Instant};

/// Only reached when a test fails.
const PATIENCE: Duration = Duration::from_secs(45);

/// Set on Ctrl-C, so that a waiting thread unwinds and cleans up.
pub static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Polls until `attempt` succeeds, and panics with its last error if it never does.
#[track_caller]
pub fn until<T>(attempt: impl FnMut() -> Result<T, String>) -> T {
    until_within(PATIENCE, attempt)
}

#[track_caller]
pub fn until_within<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        if INTERRUPTED.load(Ordering::Relaxed) {
            std::panic::resume_unwind(Box::new("interrupted"));
        }
        match attempt() {
            Ok(value) => return value,
            Err(why) => assert!(began.elapsed() < patience, "gave up waiting: {why}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn until_true(what: &str, mut condition: impl FnMut() -> bool) {
    until(|| condition().then_some(()).ok_or_else(|| what.into()));
}

/// Lets a fault last. Only for showing that something does not happen; never for waiting on an event.
pub fn endure(duration: Duration) {
    let began = Instant::now();
    until_within(duration + PATIENCE, || (began.elapsed() >= duration).then_some(()).ok_or_else(String::new));
}

/// From below the ephemeral range, so that no outgoing connection takes it while etcd is down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    (0..20_000)
        .map(|_| {
            10_000
                + ((std::process::id() % 10 * 2000 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16
        })
        // Asked by connecting: a listener of ours could live on in another thread's fork.
        .find(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err())
        .expect("a free port")
}

pub fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

static MACHINE: RwLock<()> = RwLock::new(());
thread_local!(static CLAIM: RefCell<Option<Box<dyn std::any::Any>>> = const { RefCell::new(None) });

/// For a test that needs the CPU: the others wait until its thread ends.
pub fn alone() {
    CLAIM.take();
    CLAIM.set(Some(Box::new(MACHINE.write().unwrap_or_else(PoisonError::into_inner))));
}

/// For heavy cases that bear each other, and that no other test should have to bear.
pub fn alone_together(cases: &[(&str, fn())]) {
    alone();
    std::thread::scope(|scope| {
        for (name, case) in cases {
            let run = move || {
                CLAIM.set(Some(Box::new(())));
                case();
            };
            std::thread::Builder::new().name((*name).into()).spawn_scoped(scope, run).unwrap();
        }
    });
}

fn share_machine() {
    CLAIM.with_borrow_mut(|claim| {
        claim.get_or_insert_with(|| Box::new(MACHINE.read().unwrap_or_else(PoisonError::into_inner)));
    });
}

/// Says past the test runner's capture that a test cannot run, or under CI fails it.
pub fn lacking(privilege: &str) {
    use std::io::Write;
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(std::env::var_os("CI").is_none(), "{test} needs {privilege}");
    let _ = writeln!(std::io::stderr(), "\n*** NOT RUN: {test} needs {privilege} ***");
}
