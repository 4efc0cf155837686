//! The flags that etcd gets from a command line and variables, wherever those were written.

use std::collections::BTreeMap;

use crate::config::Env;
use crate::text::{etcd_flags, one_line};

/// Variables can refer to each other, and so double in length at every step.
const MAX_EXPANDED_BYTES: usize = 16 * 1024;
/// Of variables, and of words. With the above, this bounds the memory that a file can take.
pub const MAX_ITEMS: usize = 1024;

#[derive(Default)]
pub struct Launch {
    /// By flag name.
    pub flags: BTreeMap<String, String>,
    /// The initial cluster or its state is on the command line, where a variable cannot override it.
    pub joins_by_flag: bool,
    /// Why etcd may get more flags than these.
    pub doubt: Option<String>,
}

impl Launch {
    /// For variables alone. An init script or a unit passes those named like `DAEMON_ARGS` as flags.
    pub fn of_variables(env: &Env) -> Self {
        let holds_flags = |name: &str| {
            (name.starts_with("DAEMON_") || name.starts_with("ETCD_") && !name.starts_with("ETCD_VITALS_"))
                && ["_ARGS", "_OPTS", "_OPTIONS", "_FLAGS"].iter().any(|end| name.ends_with(end))
        };
        let lists = env.iter().filter(|(name, _)| holds_flags(name));
        Self::of_words(env, lists.flat_map(|(_, list)| split(list)).collect())
    }

    /// `command` is empty where the image says what runs.
    pub fn of_command(env: &Env, command: &[String], args: &[String]) -> Self {
        // The script of a `sh -c`, or a flag and its value in one item.
        let is_several = |item: &str| !item.starts_with('-') || !item.contains('=');
        let words_of = |item: &String| match item.contains(char::is_whitespace) && is_several(item) {
            true => split(item),
            false => vec![item.clone()],
        };
        let words: Vec<_> = command.iter().chain(args).flat_map(words_of).collect();
        let runs_etcd = words.iter().any(|word| is_etcd(word));
        let program = command.first().filter(|_| !runs_etcd).map(|it| format!("it runs {}", one_line(it)));
        let launch = Self::of_words(env, words);
        Self { doubt: program.or(launch.doubt), ..launch }
    }

    fn of_words(env: &Env, words: Vec<String>) -> Self {
        let assigned = words.iter().filter_map(|word| word.trim_end_matches(';').split_once('='));
        let variables = env.clone().into_iter().chain(assigned.map(|(name, it)| (name.into(), it.into())));
        let doubt = words.windows(2).find_map(|pair| match (&*pair[0], one_line(&pair[1])) {
            ("." | "source", file) => Some(format!("its script reads {file}")),
            (before, word) if word.starts_with('$') && (!before.starts_with('-') || before.contains('=')) => {
                Some(format!("{word} may hold flags, and is not set here"))
            }
            _ => None,
        });
        let joins_by_flag = etcd_flags([], &words)
            .keys()
            .any(|flag| ["initial-cluster", "initial-cluster-state"].contains(&&**flag));
        Self { flags: etcd_flags(variables, &words), joins_by_flag, doubt }
    }
}

pub fn is_etcd(program: &str) -> bool {
    program.rsplit('/').next() == Some("etcd")
}

/// A quote that is left open, as by an apostrophe in a here-document, must not hide the flags.
fn split(text: &str) -> Vec<String> {
    let words = shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(Into::into).collect());
    words.into_iter().filter(|word| !word.is_empty()).collect()
}

/// Replaces `$(NAME)`, and a shell's `${NAME}` and `$NAME`. An unknown one stays as it is, and is an
/// error only if it is in a setting that we use.
pub fn expand(text: &str, etcds_env: &Env, own_env: &Env) -> Result<String, String> {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let reference = match piece.chars().next() {
            Some('(') => piece[1..].split_once(')'),
            Some('{') => piece[1..].split_once('}'),
            _ => Some(piece.split_at(
                piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()),
            )),
        };
        let value = |name| etcds_env.get(name).or(own_env.get(name).filter(|value| !value.is_empty()));
        match reference.and_then(|(name, rest)| Some((value(name)?, rest))) {
            Some((value, rest)) => expanded.extend([value, rest]),
            None => expanded.extend(["$", piece]),
        }
        if expanded.len() > MAX_EXPANDED_BYTES.max(2 * text.len()) {
            return Err("its variables expand without bound; correct the file".into());
        }
    }
    Ok(expanded)
}
