//! A network namespace for each member, joined by links that can be slow and lose packets.
//!
//! The test itself routes between TUN devices, since not every kernel has netem.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sched::{CloneFlags, setns};

use super::cluster::Cluster;
use super::member::Member;
use super::network::Network;
use super::process::run;

/// Of one member's link, in each direction.
#[derive(Clone, Copy, Default)]
pub struct Fault {
    pub delay: Duration,
    pub loss: f64,
}

pub struct Links {
    namespaces: Vec<File>,
    faults: Arc<Mutex<Vec<Fault>>>,
}

impl Links {
    /// With a cluster led by member 0. The thread is left in the last member's namespace.
    pub fn cluster(size: usize, prepare: impl Fn(&mut Member)) -> Option<(Self, Cluster)> {
        let (mut namespaces, mut devices) = (Vec::new(), Vec::new());
        for index in 0..size {
            Network::private()?;
            devices.push(Arc::new(tun()));
            run(Command::new("ip").args(["address", "add", &format!("{}/24", address(index)), "dev", "lab"]));
            run(Command::new("ip").args(["link", "set", "lab", "up"]));
            namespaces.push(File::open("/proc/thread-self/ns/net").unwrap());
        }
        let links = Self { namespaces, faults: Arc::new(vec![Fault::default(); size].into()) };
        for (from, device) in devices.iter().cloned().enumerate() {
            let (queues, faults) =
                (devices.iter().cloned().map(queue).collect(), Arc::downgrade(&links.faults));
            std::thread::spawn(move || route(from, &device, queues, faults));
        }
        let mut cluster = Cluster::plan(size, |member| {
            let host = address(member.name[1..].parse().unwrap());
            [member.client_url, member.peer_url, member.metrics_url] =
                [2379, 2380, 2381].map(|port| format!("http://{host}:{port}"));
            member.admin_url = member.client_url.clone();
            prepare(member.flag("--pre-vote=true"));
        });
        for (index, member) in cluster.iter_mut().enumerate() {
            links.enter(index);
            member.start();
        }
        cluster.iter().for_each(Member::until_serving);
        Some((links, cluster.led_by_first()))
    }

    /// Moves this thread, and what it starts from now on, beside that member.
    pub fn enter(&self, index: usize) {
        setns(&self.namespaces[index], CloneFlags::CLONE_NEWNET).unwrap();
    }

    pub fn set(&self, index: usize, fault: Fault) {
        self.faults.lock().unwrap()[index] = fault;
    }
}

fn address(index: usize) -> String {
    format!("10.78.0.{}", index + 1)
}

#[allow(unsafe_code)]
fn tun() -> File {
    let device =
        File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun").unwrap();
    // An `ifreq`: the name, and then the flags.
    let mut request = [0_u8; 40];
    request[..3].copy_from_slice(b"lab");
    request[16..18].copy_from_slice(&((libc::IFF_TUN | libc::IFF_NO_PI) as u16).to_ne_bytes());
    // SAFETY: the kernel reads and writes one `ifreq`, which is 40 bytes.
    assert_eq!(unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) }, 0);
    device
}

type Queue = (Arc<File>, Sender<(Instant, Vec<u8>)>);

/// Delivers each packet at its time.
fn queue(device: Arc<File>) -> Queue {
    let ((sender, packets), later) = (channel::<(Instant, Vec<u8>)>(), device.clone());
    std::thread::spawn(move || {
        for (due, packet) in packets {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = (&*later).write(&packet);
        }
    });
    (device, sender)
}

fn route(from: usize, mut device: &File, queues: Vec<Queue>, faults: Weak<Mutex<Vec<Fault>>>) {
    let (mut buffer, mut random) = ([0; 2000], fastrand::Rng::with_seed(from as u64));
    while let Some(faults) = faults.upgrade() {
        let packet = match device.read(&mut buffer) {
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let mut wanted =
                    [nix::poll::PollFd::new(std::os::fd::AsFd::as_fd(device), nix::poll::PollFlags::POLLIN)];
                let _ = nix::poll::poll(&mut wanted, 200_u8);
                continue;
            }
            Err(_) => return,
        };
        // The last byte of an IPv4 destination.
        let to = usize::from(packet[19]).wrapping_sub(1);
        let Some((target, later)) = queues.get(to).filter(|_| packet[0] >> 4 == 4) else { continue };
        let [near, far] = [from, to].map(|index| faults.lock().unwrap()[index]);
        match near.delay + far.delay {
            _ if random.f64() < near.loss + far.loss => {}
            Duration::ZERO => drop((&**target).write(packet)),
            delay => drop(later.send((Instant::now() + delay, packet.into()))),
        }
    }
}
