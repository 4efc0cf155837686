//! Limits on one member's CPU, memory and disk, by cgroup v1.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use super::disk::Disk;

const CONTROLLERS: [&str; 3] = ["cpu", "memory", "blkio"];

pub struct Cgroup {
    name: String,
    /// The files that hold a limit, with the value that lifts it.
    limits: Mutex<Vec<(&'static str, String)>>,
}

impl Cgroup {
    pub fn is_possible() -> bool {
        let is_ours = |it| std::fs::File::options().write(true).open(own(it).join("tasks")).is_ok();
        CONTROLLERS.into_iter().all(is_ours)
    }

    pub fn create() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("etcd-vitals-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        CONTROLLERS.iter().for_each(|it| std::fs::create_dir(own(it).join(&name)).unwrap());
        Self { name, limits: Mutex::default() }
    }

    fn file(&self, name: &str) -> PathBuf {
        own(name.split('.').next().unwrap()).join(&self.name).join(name)
    }

    fn limit(&self, file: &'static str, value: String, lifted: String) {
        self.limits.lock().unwrap().push((file, lifted));
        std::fs::write(self.file(file), value).unwrap();
    }

    pub fn add(&self, pid: u32) {
        for controller in CONTROLLERS {
            std::fs::write(own(controller).join(&self.name).join("cgroup.procs"), pid.to_string()).unwrap();
        }
    }

    pub fn limit_cpu(&self, cores: f64) {
        self.limit("cpu.cfs_quota_us", ((cores * 100_000.0) as u64).to_string(), "-1".into());
    }

    /// A millisecond a second, which is the least that the kernel grants.
    pub fn starve(&self) {
        self.limit("cpu.cfs_period_us", "1000000".into(), "100000".into());
        self.limit("cpu.cfs_quota_us", "1000".into(), "-1".into());
    }

    /// Leaves this much room for the page cache, and empties it.
    pub fn limit_page_cache(&self, bytes: u64) {
        std::fs::write(self.file("memory.force_empty"), "1").unwrap();
        let used = std::fs::read_to_string(self.file("memory.usage_in_bytes")).unwrap();
        let limit = used.trim().parse::<u64>().unwrap() + bytes;
        self.limit("memory.limit_in_bytes", limit.to_string(), "-1".into());
    }

    /// Of reads and of writes, each.
    pub fn limit_iops(&self, disk: &Disk, iops: u32) {
        for file in ["blkio.throttle.read_iops_device", "blkio.throttle.write_iops_device"] {
            self.limit(file, format!("{} {iops}", disk.device()), format!("{} 0", disk.device()));
        }
    }

    pub fn limit_writes(&self, disk: &Disk, bytes_a_second: u64) {
        let (file, device) = ("blkio.throttle.write_bps_device", disk.device());
        self.limit(file, format!("{device} {bytes_a_second}"), format!("{device} 0"));
    }

    pub fn lift_limits(&self) {
        for (file, lifted) in self.limits.lock().unwrap().drain(..) {
            let _ = std::fs::write(self.file(file), lifted);
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        CONTROLLERS.iter().for_each(|it| drop(std::fs::remove_dir(own(it).join(&self.name))));
    }
}

/// The test's own cgroup, below which ours are made.
fn own(controller: &str) -> PathBuf {
    let all = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    let path = all.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|it| it == controller).then_some(path)
    });
    format!("/sys/fs/cgroup/{controller}{}", path.unwrap_or("/")).into()
}
