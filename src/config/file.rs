//! Reads the small text files that settings name.

use std::io::Read;
use std::path::PathBuf;

use super::resolver::Given;
use crate::text::one_line;

/// Far above any real config or PEM file.
const MAX_MEBIBYTES: u64 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub path: PathBuf,
    /// The flag or variable that named it.
    pub origin: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{origin} {path}: {problem}")]
pub struct FileError {
    origin: String,
    path: String,
    problem: String,
}

impl From<Given> for File {
    fn from(given: Given) -> Self {
        Self { path: given.text.into(), origin: given.origin }
    }
}

impl File {
    pub fn shown(&self) -> String {
        let path = self.path.to_string_lossy();
        // A Secret's key in a variable is an easy slip. The second is the first in base64.
        if ["-----BEGIN", "LS0tLS1CRUdJT", "\n"].iter().any(|sign| path.contains(sign)) {
            return "(not shown, since it looks like a file's content and must be its path)".into();
        }
        one_line(&path)
    }

    pub fn error(&self, problem: impl Into<String>) -> FileError {
        FileError { origin: self.origin.clone(), path: self.shown(), problem: problem.into() }
    }

    pub fn read(&self) -> Result<String, FileError> {
        self.read_at_most(MAX_MEBIBYTES)
    }

    pub fn read_at_most(&self, mebibytes: u64) -> Result<String, FileError> {
        let unreadable = |error| {
            self.error(format!("cannot read it: {error}; check the path, its mount and its permissions"))
        };
        // Opening a pipe can wait for ever, and it cannot be read twice.
        let metadata = std::fs::metadata(&self.path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(self.error("it is not a regular file; name the file itself"));
        }
        if metadata.len() > mebibytes << 20 {
            return Err(
                self.error(format!("it is larger than {mebibytes} MiB; check that it is the right file"))
            );
        }
        let mut bytes = Vec::new();
        std::fs::File::open(&self.path)
            .and_then(|file| file.take(mebibytes << 20).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        // Stray bytes are let through: they stand in comments, or fail later with a better message.
        Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
    }
}
