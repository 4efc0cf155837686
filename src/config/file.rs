//! Reads the small text files that settings name.

use std::io::Read;
use std::path::PathBuf;

use super::resolver::Given;
use crate::text::one_line;

/// Far above any real config or PEM file.
const MAX_BYTES: u64 = 1 << 20;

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
        let unreadable = |error| {
            self.error(format!("cannot read it: {error}; check the path, its mount and its permissions"))
        };
        // Opening a pipe can wait for ever, and it cannot be read twice.
        if !std::fs::metadata(&self.path).map_err(unreadable)?.is_file() {
            return Err(self.error("it is not a regular file; name the file itself"));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(&self.path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(self.error("it is larger than 1 MiB; check that it is the right file"));
        }
        Ok(decode(&bytes))
    }
}

/// Stray bytes are let through: they stand in comments, or fail later with a better message.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect::<Vec<_>>(),
        )
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}
