//! Stuck members and slow ones, on real disks under real limits, with clients at work.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use etcd_client::{CompactionOptions, DeleteOptions};

use super::cgroup::Cgroup;
use super::cluster::Cluster;
use super::disk::Disk;
use super::load::Load;
use super::member::{Member, version};
use super::pki::{P256, Pki};
use super::process::said;
use super::sidecar::{
    STALL_TIMEOUT, Sidecar, TIMEOUT, blind, command, serve, timed, unprivileged, url_flags,
};
use super::{endure, faults, until, until_true, until_within};

/// Requests a second to the member in question, and whether with mutual TLS and auth.
#[derive(Clone, Copy)]
pub struct Clients(pub u32, pub bool);

/// Three members. Member 0 leads, and member 1 is in question unless it is said otherwise.
struct Scene {
    loads: Vec<Load>,
    /// One that sees the process and has no capability, and one that does not see it.
    sidecars: [Sidecar; 2],
    cluster: Cluster,
    subject: usize,
    stall_timeout: Duration,
    pki: Option<Pki>,
}

/// What lies on the member's own disk.
#[derive(Clone, Copy, PartialEq)]
enum OnDisk {
    Db,
    Wal,
    Both,
}

fn sidecars(member: &Member, pki: Option<&Pki>, stall_timeout: Duration) -> [Sidecar; 2] {
    let mut command = serve();
    command.args(url_flags(member)).args(pki.iter().flat_map(|pki| pki.flags("vitals")));
    command.arg(format!("--stall-timeout={}s", stall_timeout.as_secs()));
    [unprivileged, blind].map(|wrap| Sidecar::start(&mut wrap(&command)))
}

impl Scene {
    fn new(
        clients: Clients,
        subject: usize,
        on_disk: OnDisk,
        fill: impl FnOnce(&mut Cluster),
    ) -> Option<Self> {
        let Clients(rate, is_secure) = clients;
        if !(Disk::is_possible() && Cgroup::is_possible()) {
            super::lacking("root, loop devices and cgroup v1");
            return None;
        }
        if rate >= 1000 {
            super::alone();
        }
        let pki = is_secure.then(|| Pki::new(P256));
        let mut cluster = Cluster::plan(3, |member| {
            member.flag("--pre-vote=true").flag("--max-txn-ops=20000").flag("--bcrypt-cost=4");
            pki.iter().for_each(|pki| pki.secure(member));
        });
        let member = &mut cluster[subject];
        member.cgroup = Some(Cgroup::create());
        member.disk = Some(Disk::mount(member.path(if on_disk == OnDisk::Wal { "wal" } else { "data" })));
        member.flag(format!("--data-dir={}", member.path("data")));
        if on_disk != OnDisk::Both {
            member.flag(format!("--wal-dir={}", member.path("wal/wal")));
        }
        let mut cluster = cluster.started();
        fill(&mut cluster);
        let mut cluster = cluster.led_by_first();
        if is_secure {
            cluster[0].admin().enable_auth("unused");
            cluster.iter_mut().for_each(|member| member.auth = true);
        }
        let sidecars = sidecars(&cluster[subject], pki.as_ref(), STALL_TIMEOUT);
        // The other API servers keep the log growing.
        let rates = [(subject, rate), (2, rate / 10)].into_iter().filter(|(_, rate)| *rate > 0);
        let loads = rates.map(|(index, rate)| Load::start(&cluster[index], rate, pki.as_ref())).collect();
        sidecars.iter().for_each(Sidecar::expect_serving);
        sidecars[0].expect_metric("process_visible", 1.0);
        assert_eq!(sidecars[1].metric("process_visible"), 0.0);
        Some(Self { loads, sidecars, cluster, subject, stall_timeout: STALL_TIMEOUT, pki })
    }

    fn with_stall_timeout(mut self, stall_timeout: Duration) -> Self {
        self.sidecars = sidecars(self.member(), self.pki.as_ref(), stall_timeout);
        self.sidecars.iter().for_each(Sidecar::expect_serving);
        Self { stall_timeout, ..self }
    }

    fn member(&self) -> &Member {
        &self.cluster[self.subject]
    }

    fn disk(&self) -> &Disk {
        self.member().disk.as_ref().unwrap()
    }

    fn limits(&self) -> &Cgroup {
        self.member().cgroup.as_ref().unwrap()
    }

    fn until_reads_hang(&self) {
        let read = async |client: &mut etcd_client::Client| client.get("key", None).await;
        until_true("reads still work", || self.member().admin().call_within(TIMEOUT / 3, read).is_err());
    }

    /// Both the sidecar that sees the process and the exec probe beside the other ask for a restart, which cures it.
    #[track_caller]
    fn expect_restart(mut self, fault: impl FnOnce(&Self)) {
        let (began, _) = timed(|| fault(&self));
        self.until_reads_hang();
        self.sidecars[0].expect_wedged_in_time((began, Instant::now()), "");
        until(|| match self.exec_probe() {
            (1, _) => Ok(()),
            (_, text) => Err(text),
        });
        let member = &mut self.cluster[self.subject];
        member.kill();
        member.undrained_log = false;
        member.start();
        self.sidecars.iter().for_each(Sidecar::expect_serving);
    }

    fn exec_probe(&self) -> (i32, String) {
        said(command("probe").args(["livez", "--deadline=3s", "--url", &self.sidecars[1].url("")]))
    }

    /// The member cannot serve for longer than a stall takes to become a wedge, and recovers once `relief` comes.
    #[track_caller]
    fn expect_patience(mut self, trouble: impl FnOnce(&mut Self), relief: impl FnOnce(&mut Self)) {
        let livez = self.sidecars[0].watch("/livez");
        trouble(&mut self);
        let [mut served_at, mut passed_at] = [Instant::now(); 2];
        until_within(Duration::from_secs(90), || {
            let (code, text) = self.exec_probe();
            passed_at = if code == 0 { Instant::now() } else { passed_at };
            // The manifests' six failures in a row take one stall timeout too.
            assert!(passed_at.elapsed() < self.stall_timeout, "{text}");
            if self.sidecars[0].code("/readyz") == 200 {
                served_at = Instant::now();
            }
            endure(TIMEOUT / 4);
            (served_at.elapsed() > (self.stall_timeout + TIMEOUT * 2) * 2)
                .then_some(())
                .ok_or("the trouble does not last".into())
        });
        self.limits().lift_limits();
        relief(&mut self);
        livez.assert_never_failed();
    }

    fn recovers(&mut self) {
        self.loads.clear();
        until_within(Duration::from_secs(120), || self.member().admin().read());
        self.sidecars.iter().for_each(Sidecar::expect_serving);
    }

    fn compact(&self) {
        let admin = self.cluster[0].admin();
        let put = until(|| admin.call(async |client| client.put("key", "", None).await));
        let revision = put.header().unwrap().revision();
        let options = Some(CompactionOptions::new());
        until(|| admin.call(async |client| client.compact(revision, options.clone()).await));
        // Only a write waits for the compaction, and then reads wait for the write.
        admin.in_background(async |client| {
            while client.put("key", "", None).await.is_ok() {
                tokio::time::sleep(TIMEOUT / 10).await;
            }
        });
    }
}

/// Writes `count` values of `bytes` to `keys` keys, through the leader.
fn write(cluster: &Cluster, count: usize, bytes: usize, keys: usize) {
    let write = async |client: &mut etcd_client::Client| {
        for batch in (0..count).collect::<Vec<_>>().chunks((500_000 / bytes).max(1)) {
            let put =
                |it: &usize| etcd_client::TxnOp::put(format!("big/{}", it % keys), vec![7; bytes], None);
            let txn = etcd_client::Txn::new().and_then(batch.iter().map(put).collect::<Vec<_>>());
            while client.txn(txn.clone()).await.is_err() {}
        }
        Ok(())
    };
    cluster[0].admin().call_within(Duration::from_secs(120), write).unwrap();
}

fn frozen_disk(clients: Clients, subject: usize, on_disk: OnDisk) {
    let Some(scene) = Scene::new(clients, subject, on_disk, |_| ()) else { return };
    scene.expect_restart(|scene| {
        scene.disk().freeze();
        scene.cluster[2].admin().put_in_background();
    });
}

pub fn stuck_db(clients: Clients) {
    frozen_disk(clients, 1, OnDisk::Db);
}

pub fn stuck_wal(clients: Clients) {
    frozen_disk(clients, 1, OnDisk::Wal);
}

pub fn stuck_leader(clients: Clients) {
    frozen_disk(clients, 0, OnDisk::Both);
}

pub fn stuck_in_a_compaction(clients: Clients) {
    let Some(scene) = Scene::new(clients, 1, OnDisk::Db, |_| ()) else { return };
    let revision = scene.cluster[0].admin().call(async |client| client.put("key", "", None).await).unwrap();
    let revision = revision.header().unwrap().revision();
    // Or the put's own commit would be the first to stick.
    endure(TIMEOUT / 3);
    scene.expect_restart(|scene| {
        scene.disk().freeze();
        scene.cluster[0]
            .admin()
            .in_background(async move |client| drop(client.compact(revision, None).await));
    });
}

pub fn stuck_on_a_vote(clients: Clients) {
    let Some(scene) = Scene::new(clients, 1, OnDisk::Wal, |_| ()) else { return };
    let next = scene.cluster[2].admin().id();
    scene.expect_restart(|scene| {
        scene.disk().freeze();
        until(|| scene.cluster[0].admin().call(async |client| client.move_leader(next).await));
    });
}

pub fn stopped_process(clients: Clients) {
    let Some(scene) = Scene::new(clients, 1, OnDisk::Both, |_| ()) else { return };
    scene.expect_restart(|scene| scene.member().freeze());
}

fn with_undrained_log(clients: Clients, prepare: fn(&mut Member)) -> Option<Scene> {
    Scene::new(clients, 1, OnDisk::Both, |cluster| {
        cluster[1].kill();
        prepare(&mut cluster[1]);
        cluster[1].start();
        // Room for what it logs before the fault.
        nix::fcntl::fcntl(log_pipe(&cluster[1]), nix::fcntl::F_SETPIPE_SZ(1 << 20)).unwrap();
        cluster[1].until_serving();
    })
}

fn log_pipe(member: &Member) -> std::fs::File {
    let path = format!("/proc/{}/fd/2", member.process().pid());
    std::fs::File::options().write(true).custom_flags(nix::libc::O_NONBLOCK).open(path).unwrap()
}

fn fill_log_pipe(member: &Member) {
    let mut pipe = log_pipe(member);
    while pipe.write(&[b'\n'; 4096]).or_else(|_| pipe.write(b"\n")).is_ok() {}
}

pub fn blocked_log(clients: Clients) {
    let Some(scene) = with_undrained_log(clients, |member| member.undrained_log = true) else { return };
    scene.expect_restart(|scene| {
        fill_log_pipe(scene.member());
        // Its raft loop logs the election.
        let next = scene.cluster[2].admin().id();
        until(|| scene.cluster[0].admin().call(async |client| client.move_leader(next).await));
    });
}

/// From 3.5, the loop that answers linearizable reads logs a warning when the leader is late by 500 ms.
pub fn blocked_read_loop(clients: Clients) {
    if version() < (5, 0) {
        return;
    }
    let prepare = |member: &mut Member| member.flag("--election-timeout=5000").undrained_log = true;
    let Some(scene) = with_undrained_log(clients, prepare) else { return };
    scene.expect_restart(|scene| {
        fill_log_pipe(scene.member());
        scene.cluster[0].freeze();
        scene.until_reads_hang();
        endure(Duration::from_millis(200));
        scene.cluster[0].thaw();
    });
}

pub fn cold_compaction(clients: Clients) {
    let fill = |cluster: &mut Cluster| write(cluster, 30_000, 3000, 1000);
    let Some(scene) = Scene::new(clients, 1, OnDisk::Both, fill) else { return };
    let trouble = |scene: &mut Scene| {
        scene.limits().limit_page_cache(400 << 20);
        scene.limits().limit_iops(scene.disk(), 20);
        scene.compact();
    };
    scene.expect_patience(trouble, Scene::recovers);
}

pub fn writes_to_a_slow_disk(clients: Clients) {
    let Some(scene) = Scene::new(clients, 1, OnDisk::Both, |_| ()) else { return };
    let trouble = |scene: &mut Scene| {
        scene.limits().limit_writes(scene.disk(), 1 << 20);
        write(&scene.cluster, 200, 500_000, 200);
    };
    // The kernel lets the writes through in pieces of up to 4 MiB.
    scene.with_stall_timeout(Duration::from_secs(8)).expect_patience(trouble, Scene::recovers);
}

pub fn defrag_on_a_slow_disk(clients: Clients) {
    let fill = |cluster: &mut Cluster| write(cluster, 80, 500_000, 80);
    let Some(scene) = Scene::new(clients, 1, OnDisk::Both, fill) else { return };
    let trouble = |scene: &mut Scene| {
        scene.limits().limit_writes(scene.disk(), 1 << 20);
        scene.member().admin().in_background(async |client| drop(client.defragment().await));
    };
    scene.expect_patience(trouble, Scene::recovers);
}

pub fn large_delete_with_little_cpu(clients: Clients) {
    let fill = |cluster: &mut Cluster| cluster[0].admin().fill(200, 1000);
    let Some(scene) = Scene::new(clients, 1, OnDisk::Both, fill) else { return };
    let trouble = |scene: &mut Scene| {
        scene.limits().limit_cpu(0.02);
        let all = Some(DeleteOptions::new().with_prefix());
        scene.cluster[0].admin().in_background(async |client| drop(client.delete("fill/", all).await));
    };
    scene.expect_patience(trouble, Scene::recovers);
}

/// It takes minutes on every member, so this one is not seen to recover.
pub fn expensive_txn_with_little_cpu(clients: Clients) {
    super::alone();
    let fill = |cluster: &mut Cluster| cluster[0].admin().fill(50, 1000);
    let Some(scene) = Scene::new(clients, 1, OnDisk::Both, fill) else { return };
    let trouble = |scene: &mut Scene| {
        scene.limits().limit_cpu(0.1);
        faults::expensive_txn(&scene.cluster);
    };
    scene.expect_patience(trouble, |_| ());
}

pub fn lost_quorum(clients: Clients) {
    let Some(scene) = Scene::new(clients, 1, OnDisk::Both, |_| ()) else { return };
    let trouble = |scene: &mut Scene| {
        scene.limits().limit_cpu(0.1);
        [0, 2].into_iter().for_each(|index| scene.cluster[index].kill());
    };
    scene.expect_patience(trouble, |scene| {
        scene.cluster[0].start();
        scene.recovers();
    });
}

pub fn frozen_peers(clients: Clients) {
    let Some(scene) = Scene::new(clients, 0, OnDisk::Both, |_| ()) else { return };
    let trouble = |scene: &mut Scene| scene.cluster[1..].iter().for_each(Member::freeze);
    scene.expect_patience(trouble, |scene| {
        scene.cluster[1..].iter().for_each(Member::thaw);
        scene.recovers();
    });
}
