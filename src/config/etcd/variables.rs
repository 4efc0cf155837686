//! Reads a file of variables, as systemd's `EnvironmentFile=` or a shell's `.` would.
//!
//! Not by a dotenv crate: those refuse unquoted spaces, and blank a `$NAME` that they do not know.

use super::launch::{MAX_ITEMS, expand};
use crate::config::Env;

/// A value in quotes can go on for this many lines.
const MAX_LINES: usize = 200;

pub fn is_one(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';', '['])).and_then(assignment).is_some()
}

/// Adds them to `env`. As systemd does, it skips a line that assigns nothing.
pub fn read(text: &str, env: &mut Env, own_env: &Env) -> Result<(), String> {
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let Some((name, value)) = assignment(line) else { continue };
        let (mut value, mut more) = (value.to_owned(), lines.by_ref().take(MAX_LINES));
        let words = loop {
            match shlex::split(&value) {
                Some(words) => break words,
                None => value.extend([
                    "\n",
                    more.next().ok_or(format!("a quote in the value of {name} is not closed; close it"))?,
                ]),
            }
        };
        env.insert(name.into(), expand(&words.join(" "), env, own_env)?);
        if env.len() > MAX_ITEMS {
            return Err(format!("it sets over {MAX_ITEMS} variables; check that it is the right file"));
        }
    }
    Ok(())
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = name.trim().trim_start_matches("export ").trim();
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_name && (1..=200).contains(&name.len())).then_some((name, value))
}
