//! etcd's own settings, by their flag names, from its variables, its YAML file or its pod manifest.

use std::collections::BTreeMap;

use serde_json::Value;

use super::manifest::as_text;
use super::resolver::{Given, variable_name};
use super::{Env, File, FileError, manifest};
use crate::text::one_line;

/// Only these are read, so the `ETCD_PORT` and the like that Kubernetes injects do no harm.
const KEYS: [&str; 13] = [
    "name",
    "data-dir",
    "wal-dir",
    "initial-cluster",
    "initial-cluster-state",
    "initial-advertise-peer-urls",
    "config-file",
    "listen-client-urls",
    "listen-client-http-urls",
    "listen-metrics-urls",
    "listen-peer-urls",
    "advertise-client-urls",
    "trusted-ca-file",
];

#[derive(Default)]
pub struct EtcdSettings {
    values: BTreeMap<&'static str, Given>,
    /// Set if they are from etcd's own YAML file.
    pub config_file: Option<String>,
}

impl EtcdSettings {
    pub fn get(&self, key: &str) -> Option<Given> {
        self.values.get(key).cloned()
    }

    /// As for etcd itself, a file replaces the variables and is not merged with them.
    pub fn load(file: Option<File>, env: &Env) -> Result<Self, FileError> {
        let settings = match file {
            Some(file) => Self::from_file(&file, env)?,
            None => Self::collect(|key| {
                let name = variable_name("ETCD_", key);
                Given::new(env.get(&name)?, name)
            }),
        };
        match settings.get("config-file") {
            Some(given) => Self::from_file(&given.into(), env),
            None => Ok(settings),
        }
    }

    fn collect(find: impl Fn(&str) -> Option<Given>) -> Self {
        Self {
            values: KEYS.into_iter().filter_map(|key| Some((key, find(key)?))).collect(),
            config_file: None,
        }
    }

    fn from_file(file: &File, env: &Env) -> Result<Self, FileError> {
        let documents = parse_yaml(&file.read()?).map_err(|why| file.error(why))?;
        let given = |key: &str, text: &str| Given::new(text, format!("{key} in {}", file.shown()));
        if documents.iter().any(|document| document.get("kind").is_some()) {
            let flags = manifest::etcd_flags(&documents, env).map_err(|why| file.error(why))?;
            return Ok(Self::collect(|key| given(key, flags.get(key)?)));
        }
        let [config @ Value::Object(entries)] = documents.as_slice() else {
            return Err(
                file.error("it is neither etcd's YAML configuration nor a pod manifest; name one of those")
            );
        };
        // Or a wrong file would give the default ports, and a healthy etcd would look down.
        if !entries.keys().any(|key| KEYS.contains(&key.as_str())) {
            return Err(
                file.error("it has none of etcd's keys, such as listen-client-urls; name etcd's own file")
            );
        }
        let settings = Self::collect(|key| {
            let section =
                if key == "trusted-ca-file" { &config["client-transport-security"] } else { config };
            given(key, &as_text(&section[key]))
        });
        Ok(Self { config_file: Some(file.shown()), ..settings })
    }
}

fn parse_yaml(text: &str) -> Result<Vec<Value>, String> {
    // Room for a thousand real manifests, and none for an alias bomb. A snippet could quote a secret.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: 100_000, max_total_scalar_bytes: 4 << 20 },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        format!("cannot read its YAML: {}; correct the file", one_line(&error.to_string()))
    })?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}
