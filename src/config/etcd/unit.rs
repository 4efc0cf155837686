//! Finds etcd's flags in a systemd unit, with its drop-ins and its `EnvironmentFile=`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::launch::{Launch, MAX_ITEMS, expand};
use super::variables;
use crate::config::{Env, File, FileError};

const MAX_FILES: usize = 32;

pub fn is_one(text: &str) -> bool {
    text.lines().any(|line| line.trim_end() == "[Service]")
}

pub fn launch(unit: &File, text: String, own_env: &Env) -> Result<Launch, FileError> {
    let beside = |path: PathBuf, what| File { path, origin: format!("{what} of {}:", unit.shown()) };
    let mut texts = vec![text];
    for path in drop_ins(&unit.path) {
        texts.push(beside(path, "a drop-in").read()?);
    }
    let entries: Vec<_> = texts.iter().flat_map(|text| entries(text)).collect();
    // An empty value forgets those before it.
    let values = |key: &str| {
        let all = entries.iter().rev().filter(|(name, _)| name == key).map(|(_, value)| value);
        let kept = all.take_while(|value| !value.is_empty()).map(|value| fill_specifiers(value, &unit.path));
        kept.take(MAX_ITEMS).collect::<Vec<_>>().into_iter().rev()
    };
    let split = |line: String| shlex::split(&line).ok_or(unit.error("a quote in it is not closed; close it"));

    let (mut env, mut missing) = (Env::new(), None);
    for line in values("Environment") {
        let pairs = split(line)?;
        env.extend(
            pairs.iter().filter_map(|it| it.split_once('=')).map(|(name, it)| (name.into(), it.into())),
        );
    }
    for path in values("EnvironmentFile").take(MAX_FILES) {
        let file = beside(path.trim_start_matches('-').into(), "the EnvironmentFile");
        if path.starts_with('-') && file.path.try_exists().is_ok_and(|exists| !exists) {
            missing = Some(format!("its EnvironmentFile {} is not here", file.shown()));
        } else {
            variables::read(&file.read()?, &mut env, own_env).map_err(|why| file.error(why))?;
        }
    }
    let mut words = Vec::new();
    let line = values("ExecStart").next_back();
    for word in
        split(line.as_deref().unwrap_or_default().trim_start_matches(['-', '@', ':', '+', '!']).into())?
    {
        let expanded = expand(&word, &env, own_env).map_err(|why| unit.error(why))?;
        // A variable that stands alone is split into words.
        let is_list = word.starts_with('$') && !word.starts_with("${");
        words.extend(if is_list { split(expanded)? } else { vec![expanded] });
        words.truncate(MAX_ITEMS);
    }
    let launch = Launch::of_command(&env, &words, &[]);
    let no_command = line.is_none().then(|| "it has no ExecStart".into());
    Ok(Launch { doubt: missing.or(launch.doubt).or(no_command), ..launch })
}

/// In the order of their names. One under `/etc` replaces its namesake beside a packaged unit.
fn drop_ins(unit: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = unit.file_name().unwrap_or_default().to_string_lossy() + ".d";
    let is_packaged = unit.parent().is_some_and(|parent| parent.ends_with("lib/systemd/system"));
    let local = is_packaged.then(|| Path::new("/etc/systemd/system").join(&*folder));
    let folders = [unit.with_file_name(&*folder)].into_iter().chain(local);
    let files = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let by_name: BTreeMap<_, _> = files.map(|file| (file.file_name(), file.path())).collect();
    let is_conf = |path: &PathBuf| path.extension().is_some_and(|it| it == "conf") && path.is_file();
    by_name.into_values().filter(is_conf).take(MAX_FILES)
}

/// Keys and values. Those that we use stand only in `[Service]`.
fn entries(text: &str) -> Vec<(String, String)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let joined = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let pairs = joined.lines().filter_map(|line| line.trim_end_matches('\\').split_once('='));
    pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect()
}

/// One that we do not know becomes an unset variable, so that a setting which has it counts as unread.
fn fill_specifiers(value: &str, unit: &Path) -> String {
    let name = unit.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.trim_end_matches(".service");
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    let (mut filled, mut rest) = (String::new(), value.chars());
    while let Some(c) = rest.next() {
        match if c == '%' { rest.next() } else { None } {
            None | Some('%') => filled.push(c),
            Some('n') => filled += &name,
            Some('N') => filled += stem,
            Some('p') => filled += prefix,
            Some('i') if !instance.is_empty() => filled += instance,
            Some('H') => filled += &rustix::system::uname().nodename().to_string_lossy(),
            Some(other) => filled += &format!("${{SPECIFIER_{other}}}"),
        }
    }
    filled
}
