//! A real file system on a loop device of its own, which can be frozen and throttled.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::process::run;

pub struct Disk {
    path: String,
    /// Thaws and unmounts when its input ends, so also when the test is killed.
    guard: Child,
}

impl Disk {
    pub fn is_possible() -> bool {
        std::fs::File::options().write(true).open("/dev/loop-control").is_ok()
    }

    pub fn mount(path: String) -> Self {
        let image = format!("{path}.img");
        std::fs::File::create(&image).unwrap().set_len(2 << 30).unwrap();
        std::fs::create_dir(&path).unwrap();
        run(Command::new("mkfs.ext4").args(["-q", "-m0", "-Elazy_itable_init,lazy_journal_init", &image]));
        let mut guard = Command::new("sh");
        guard.args(["-c", r#"read -r _; fsfreeze -u "$0"; umount -l "$0""#, &path]).process_group(0);
        let guard = guard.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        run(Command::new("mount").args(["-o", "loop,noinit_itable", &image, &path]));
        Self { path, guard }
    }

    /// Its major and minor number.
    pub fn device(&self) -> String {
        let device = Path::new(&self.path).metadata().unwrap().dev();
        format!("{}:{}", nix::libc::major(device), nix::libc::minor(device))
    }

    pub fn freeze(&self) {
        run(Command::new("fsfreeze").args(["-f", &self.path]));
    }

    pub fn thaw(&self) {
        let _ = Command::new("fsfreeze").args(["-u", &self.path]).output();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = self.guard.wait();
    }
}
