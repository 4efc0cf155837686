//! Finds etcd's flags in a pod manifest.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::launch::{Launch, MAX_ITEMS, expand, is_etcd};
use super::yaml::as_text;
use crate::config::Env;
use crate::process::is_in_etcds_pod;

/// From the container's `ETCD_*` variables and its command line.
pub fn launch(documents: &[Value], own_env: &Env) -> Result<Launch, String> {
    let (pod, container) = etcd_container(documents)?;
    let mut env = Env::new();
    if list(&container["envFrom"]).next().is_some() {
        // Those are not in the file, so we need the same. The default port would make a sound etcd look down.
        env.insert("ETCD_LISTEN_CLIENT_URLS".into(), "$(ETCD_LISTEN_CLIENT_URLS)".into());
        env.extend(own_env.clone().into_iter().filter(|(_, value)| !value.is_empty()));
    }
    for entry in list(&container["env"]) {
        let name = as_text(&entry["name"]);
        // Only the kubelet knows a `valueFrom`, so we need to be given the same variable.
        let value =
            if entry["valueFrom"].is_null() { as_text(&entry["value"]) } else { format!("$({name})") };
        env.insert(name, expand(&value, &env, own_env)?);
    }
    let words = |key: &str| -> Result<Vec<_>, _> {
        list(&container[key]).map(|word| expand(&as_text(word), &env, own_env)).collect()
    };
    let mut launch = Launch::of_command(&env, &words("command")?, &words("args")?);
    for (flag, path) in launch.flags.iter_mut().filter(|_| !is_in_etcds_pod()) {
        // A sidecar may mount a file where etcd does. A folder of that name may hold old data.
        let applies = |moved: &PathBuf| flag.ends_with("-dir") || flag.ends_with("-file") && moved.exists();
        if let Some(moved) = on_the_host(path.as_ref(), pod, container).filter(applies) {
            *path = moved.to_string_lossy().into();
        }
    }
    Ok(launch)
}

fn on_the_host(path: &Path, pod: &Value, container: &Value) -> Option<PathBuf> {
    let mounts = list(&container["volumeMounts"])
        .filter_map(|mount| Some((mount, path.strip_prefix(mount["mountPath"].as_str()?).ok()?)));
    let (mount, rest) = mounts.min_by_key(|(_, rest)| rest.as_os_str().len())?;
    let volume = list(&pod["volumes"]).find(|volume| volume["name"] == mount["name"])?;
    let base = Path::new(volume["hostPath"]["path"].as_str()?).join(as_text(&mount["subPath"]));
    Some(base.components().chain(rest.components()).collect())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().take(MAX_ITEMS)
}

fn command_line(container: &Value) -> impl Iterator<Item = String> {
    list(&container["command"]).chain(list(&container["args"])).map(as_text)
}

/// With the spec of its pod.
fn etcd_container(documents: &[Value]) -> Result<(&Value, &Value), String> {
    let pods = documents.iter().flat_map(|it| [&it["spec"], &it["spec"]["template"]["spec"]]);
    let containers: Vec<_> =
        pods.flat_map(|pod| list(&pod["containers"]).map(move |container| (pod, container))).collect();
    let is_named_etcd = |container: &Value| container["name"] == "etcd";
    let runs_etcd = |container: &Value| {
        command_line(container).next().is_some_and(|program| is_etcd(&program))
            || command_line(container).any(|word| word.contains("-listen-client-urls"))
            || list(&container["env"]).any(|entry| entry["name"] == "ETCD_LISTEN_CLIENT_URLS")
    };
    for test in [is_named_etcd, runs_etcd] {
        match containers.iter().filter(|(_, container)| test(container)).collect::<Vec<_>>().as_slice() {
            [] => {}
            [found] => return Ok(**found),
            _ => return Err("several containers run etcd; name the URLs by flag instead".into()),
        }
    }
    Err("no container in it runs etcd; name etcd's own manifest".into())
}
