//! Finds etcd's flags in a pod manifest.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Env;

/// Variables can refer to each other, and so double in length at every step.
const MAX_EXPANDED_BYTES: usize = 16 * 1024;
/// With the above, this bounds the memory that a manifest can take.
const MAX_ITEMS: usize = 1024;

/// By flag name, from the container's `ETCD_*` variables and its command line.
pub fn etcd_flags(documents: &[Value], own_env: &Env) -> Result<BTreeMap<String, String>, String> {
    let container = etcd_container(documents)?;
    let mut env = Env::new();
    let mut flags = BTreeMap::new();
    if list(&container["envFrom"]).next().is_some() {
        // Those are not in the file, so we need the same. The default port would make a sound etcd look down.
        flags.insert("listen-client-urls".into(), "$(ETCD_LISTEN_CLIENT_URLS)".into());
        let own = own_env.iter().filter(|(_, value)| !value.is_empty());
        flags.extend(own.filter_map(|(name, value)| Some((flag_for(name)?, value.clone()))));
    }
    for entry in list(&container["env"]) {
        let name = as_text(&entry["name"]);
        // Only the kubelet knows a `valueFrom`, so we need to be given the same variable.
        let value =
            if entry["valueFrom"].is_null() { as_text(&entry["value"]) } else { format!("$({name})") };
        let value = expand(&value, &env, own_env)?;
        flags.extend(flag_for(&name).map(|flag| (flag, value.clone())));
        env.insert(name, value);
    }

    let mut words = Vec::new();
    for word in command_line(container) {
        let word = expand(&word, &env, own_env)?;
        // The script of a `sh -c`, or a flag and its value in one item.
        match word.contains(char::is_whitespace).then(|| shlex::split(&word)).flatten() {
            Some(parts) if !word.starts_with('-') || !word.contains('=') => words.extend(parts),
            _ => words.push(word),
        }
    }
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        // A variable that the script sets.
        if let Some((name, value)) = word.split_once('=') {
            flags.extend(flag_for(name).map(|flag| (flag, value.trim_end_matches(';').into())));
        }
        let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else { continue };
        let (name, value) = match flag.split_once('=') {
            Some(pair) => pair,
            None => (flag, words.next_if(|next| !next.starts_with('-')).map_or("true", String::as_str)),
        };
        flags.insert(name.into(), value.into());
    }
    Ok(flags)
}

fn flag_for(variable: &str) -> Option<String> {
    Some(variable.strip_prefix("ETCD_")?.to_ascii_lowercase().replace('_', "-"))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().take(MAX_ITEMS)
}

fn command_line(container: &Value) -> impl Iterator<Item = String> {
    list(&container["command"]).chain(list(&container["args"])).map(as_text)
}

fn etcd_container(documents: &[Value]) -> Result<&Value, String> {
    let containers: Vec<_> = documents
        .iter()
        .flat_map(|document| {
            list(&document["spec"]["containers"])
                .chain(list(&document["spec"]["template"]["spec"]["containers"]))
        })
        .collect();
    let is_named_etcd = |container: &Value| container["name"] == "etcd";
    let runs_etcd = |container: &Value| {
        command_line(container).next().is_some_and(|program| program.rsplit('/').next() == Some("etcd"))
            || command_line(container).any(|word| word.contains("-listen-client-urls"))
            || list(&container["env"]).any(|entry| entry["name"] == "ETCD_LISTEN_CLIENT_URLS")
    };
    for test in [is_named_etcd, runs_etcd] {
        match containers.iter().filter(|container| test(container)).collect::<Vec<_>>().as_slice() {
            [] => {}
            [container] => return Ok(container),
            _ => return Err("several containers run etcd; name the URLs by flag instead".into()),
        }
    }
    Err("no container in it runs etcd; name etcd's own manifest".into())
}

/// Replaces `$(NAME)`, and a shell's `${NAME}` and `$NAME`. An unknown one stays as it is, and is an
/// error only if it is in a setting that we use.
fn expand(text: &str, pod_env: &Env, own_env: &Env) -> Result<String, String> {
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
        let value = |name| pod_env.get(name).or(own_env.get(name).filter(|value| !value.is_empty()));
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

pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
