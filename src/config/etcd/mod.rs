//! etcd's own settings, by their flag names: from its variables, a file of any usual kind, or its process.

mod launch;
mod manifest;
mod unit;
mod variables;
mod yaml;

use std::collections::BTreeMap;

use serde_json::Value;

use super::resolver::{Given, variable_name};
use super::{Env, File, FileError};
use crate::model::WrittenAs;
use crate::process::{Running, is_in_etcds_pod};
use launch::Launch;

/// Only these are read, so the `ETCD_PORT` and the like that Kubernetes injects do no harm.
const KEYS: [&str; 16] = [
    "name",
    "data-dir",
    "wal-dir",
    "initial-cluster",
    "initial-cluster-state",
    "initial-advertise-peer-urls",
    "discovery-srv",
    "config-file",
    "listen-client-urls",
    "listen-client-http-urls",
    "listen-metrics-urls",
    "listen-peer-urls",
    "advertise-client-urls",
    "trusted-ca-file",
    "cert-file",
    "key-file",
];

#[derive(Default)]
pub struct EtcdSettings {
    values: BTreeMap<&'static str, Given>,
    pub written_as: WrittenAs,
    /// Why a setting that is missing here may be set all the same.
    pub doubt: Option<String>,
}

impl EtcdSettings {
    pub fn get(&self, key: &str) -> Option<Given> {
        self.values.get(key).cloned()
    }

    /// As for etcd itself, a file replaces the variables and is not merged with them.
    pub fn load(file: Option<File>, env: &Env) -> Result<Self, FileError> {
        let mut settings = match &file {
            Some(file) => Self::from_file(file, env)?,
            None => Self::from_launch(Launch::of_variables(env), None, |key| {
                let name = variable_name("ETCD_", key);
                if env.contains_key(&name) { name } else { format!("--{key} in a variable") }
            }),
        };
        let is_unread = settings.doubt.is_some() || settings.values.values().any(|it| it.text.contains('$'));
        let is_silent = settings.get("listen-client-urls").or(settings.get("config-file")).is_none();
        if is_unread || is_silent && !matches!(settings.written_as, WrittenAs::Yaml(_)) && is_in_etcds_pod() {
            settings.complete_from(&Running::all());
        }
        match settings.get("config-file") {
            Some(given) => Self::from_file(&given.into(), env),
            None => Ok(settings),
        }
    }

    fn collect(find: impl Fn(&str) -> Option<Given>) -> Self {
        let values = KEYS.into_iter().filter_map(|key| Some((key, find(key)?))).collect();
        Self { values, ..Self::default() }
    }

    fn from_launch(
        Launch { flags, joins_by_flag, doubt }: Launch,
        file: Option<&File>,
        origin: impl Fn(&str) -> String,
    ) -> Self {
        let written_as = match (joins_by_flag, file.map(File::shown)) {
            (true, file) => WrittenAs::Flags(file.unwrap_or("the variable that holds its flags".into())),
            (false, file) => WrittenAs::Variables(file),
        };
        Self { doubt, written_as, ..Self::collect(|key| Given::new(flags.get(key)?, origin(key))) }
    }

    /// What a script computes is in the command line of the one etcd that fits all else that is known.
    fn complete_from(&mut self, running: &[Running]) {
        let known = || self.values.iter().filter(|(_, given)| !given.text.contains('$'));
        let fits = |etcd: &&Running| {
            let agrees = |(key, given): (&&str, &Given)| match etcd.flags.get(*key) {
                Some(value) => *value == given.text || key.ends_with("-dir") || key.ends_with("-file"),
                None => !etcd.knows_variables,
            };
            etcd.shares_our_network() && known().all(agrees)
        };
        let [etcd] = running.iter().filter(fits).collect::<Vec<_>>()[..] else { return };
        let origin = |key: &str| format!("--{key} of process {}", etcd.id.pid);
        let mut values = Self::collect(|key| Given::new(etcd.flags.get(key)?, origin(key))).values;
        values.extend(known().map(|(key, given)| (*key, given.clone())));
        if values.get("initial-cluster").is_some_and(|it| it.origin == origin("initial-cluster")) {
            self.written_as = WrittenAs::Flags("the script that starts it".into());
        }
        self.values.extend(values);
        self.doubt.take_if(|_| etcd.knows_variables);
    }

    fn from_file(file: &File, env: &Env) -> Result<Self, FileError> {
        let (text, origin) = (file.read()?, |key: &str| format!("{key} in {}", file.shown()));
        let settings = if variables::is_one(&text) && !unit::is_one(&text) {
            let mut variables = Env::new();
            variables::read(&text, &mut variables, env).map_err(|why| file.error(why))?;
            Self::from_launch(Launch::of_variables(&variables), Some(file), origin)
        } else if unit::is_one(&text) {
            return Ok(Self::from_launch(unit::launch(file, text, env)?, Some(file), origin));
        } else {
            let documents = yaml::parse(&text).map_err(|why| file.error(why))?;
            if documents.iter().any(|document| document.get("kind").is_some()) {
                let launch = manifest::launch(&documents, env).map_err(|why| file.error(why))?;
                return Ok(Self::from_launch(launch, Some(file), origin));
            }
            let [config @ Value::Object(entries)] = documents.as_slice() else {
                return Err(file.error(
                    "it is not etcd's YAML configuration, pod manifest, variables file or unit; name one of those",
                ));
            };
            let settings = Self::collect(|key| {
                let is_tls = ["trusted-ca-file", "cert-file", "key-file"].contains(&key);
                let section = if is_tls { &config["client-transport-security"] } else { config };
                Given::new(&yaml::as_text(&section[key]), origin(key))
            });
            if entries.keys().any(|key| KEYS.contains(&key.as_str())) {
                return Ok(Self { written_as: WrittenAs::Yaml(file.shown()), ..settings });
            }
            Self::default()
        };
        // Or a wrong file would give the default ports, and a healthy etcd would look down.
        if settings.values.is_empty() {
            return Err(
                file.error("it has none of etcd's keys, such as listen-client-urls; name etcd's own file")
            );
        }
        Ok(settings)
    }
}
