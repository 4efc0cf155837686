//! Copies the running program into a folder that another container executes it from.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::text::one_line;

/// A probe that starts meanwhile runs the old file or the new one, never half of either.
pub fn into(folder: &Path) -> Result<(), String> {
    let partial = folder.join(format!(".etcd-vitals.{}", std::process::id()));
    copy(folder, &partial).map_err(|error| {
        let _ = fs::remove_file(&partial);
        format!(
            "cannot install into {}: {error}; give a folder that this user can write",
            one_line(&folder.to_string_lossy())
        )
    })
}

fn copy(folder: &Path, partial: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // In a container the process ID repeats, so a crash may have left this name behind.
    let _ = fs::remove_file(partial);
    let mut file = File::create_new(partial)?;
    io::copy(&mut File::open(std::env::current_exe()?)?, &mut file)?;
    file.set_permissions(Permissions::from_mode(0o755))?;
    // It has to be whole after a power cut, and closed before it can be executed.
    file.sync_all()?;
    drop(file);
    fs::rename(partial, folder.join("etcd-vitals"))
}
