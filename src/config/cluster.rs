//! Settings for the commands that look at the whole cluster, and the member's own place in it.

use std::time::Duration;

use super::etcd::EtcdSettings;
use super::flags::{ClusterFlags, ConnectionFlags};
use super::resolver::Resolver;
use super::{Connection, Env, Mistakes, Output, Url, duration, output};
use crate::model::Identity;
use crate::text::one_line;

pub struct ClusterSettings {
    /// Its endpoint is the first of the seeds.
    pub connection: Connection,
    /// The client URLs that were given. Each may be the name of several members.
    pub seeds: Vec<Url>,
    /// Some setting says where a member is, so that we are not down to the default address.
    pub is_configured: bool,
    /// False if only a list of peers was given: whatever is on the default port may be a stranger.
    pub has_local: bool,
    pub timeout: Duration,
    pub output: Output,
}

impl ClusterSettings {
    pub fn resolve(flags: &ClusterFlags, env: &Env) -> Result<Self, Mistakes> {
        let mut resolver = Resolver::new(env);
        let given = resolver.given("endpoint", &flags.connection.endpoint).or_else(|| {
            // etcd's own listeners come first: the member that they belong to is the one to diagnose.
            let has_own = resolver
                .variable("ETCD_LISTEN_CLIENT_URLS")
                .or(resolver.given("etcd-config", &flags.connection.etcd_config));
            resolver.variable("ETCDCTL_ENDPOINTS").filter(|_| has_own.is_none())
        });
        let list =
            given.iter().flat_map(|given| given.text.split(',')).map(str::trim).filter(|url| !url.is_empty());
        let has_port = |url: &str| {
            url.starts_with("unix")
                || url
                    .trim_end_matches('/')
                    .rsplit_once(':')
                    .is_some_and(|(_, port)| !port.contains(['/', ']']))
        };
        let list: Vec<_> = list
            .map(|url| if has_port(url) { url.into() } else { format!("{}:2379", url.trim_end_matches('/')) })
            .collect();
        let first = ConnectionFlags { endpoint: list.first().cloned(), ..flags.connection.clone() };
        let connection = Connection::resolve(&first, &mut resolver);
        let tls = connection.as_ref().is_some_and(|connection| connection.endpoint.tls);
        let seeds = given.iter().flat_map(|given| {
            list.iter().map(|url| super::resolver::Given { text: url.clone(), ..given.clone() })
        });
        let seeds: Vec<_> =
            seeds.filter_map(|given| resolver.parse(&given, |url| Url::parse(url, tls))).collect();
        let timeout = resolver.or_default("timeout", &flags.timeout, "3s", duration);
        let output = resolver.or_default("output", &flags.output, "text", output);
        resolver.finish(|settings| {
            let connection = connection?;
            let has_endpoint =
                settings.iter().any(|setting| setting.name == "endpoint" && setting.origin != "default");
            let is_configured = has_endpoint || !connection.identity.initial_cluster.is_empty();
            let has_local = has_endpoint || !is_configured || connection.identity.name.is_some();
            Some(Self { connection, seeds, is_configured, has_local, timeout: timeout?, output: output? })
        })
    }
}

/// A value that cannot be read is left out: none of this is needed for the probes.
pub fn identity(etcd: &EtcdSettings) -> Identity {
    let text = |key| etcd.get(key).map(|given| given.text).filter(|text| !text.contains('$'));
    let items = |key| -> Vec<String> {
        let list = etcd.get(key).map(|given| given.text).unwrap_or_default();
        list.split(',')
            .map(|item| one_line(item.trim().trim_end_matches('/')))
            .filter(|item| !item.is_empty() && !item.contains('$'))
            .collect()
    };
    let pairs = items("initial-cluster");
    let initial_cluster: Vec<(String, String)> = pairs
        .iter()
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, url)| (name.into(), url.into()))
        .collect();
    let name = text("name").map(|name| one_line(&name));
    let mut peer_urls = items("initial-advertise-peer-urls");
    if peer_urls.is_empty() {
        peer_urls.extend(
            initial_cluster
                .iter()
                .filter(|(other, _)| Some(other) == name.as_ref())
                .map(|(_, url)| url.clone()),
        );
    }
    Identity {
        joins_existing: text("initial-cluster-state").is_some_and(|state| state == "existing"),
        data_dir: match etcd.get("data-dir") {
            None if etcd.doubt.is_none() => name.as_ref().map(|name| format!("{name}.etcd")),
            _ => text("data-dir"),
        },
        name: name.filter(|_| !peer_urls.is_empty()),
        peer_urls,
        initial_cluster,
        wal_dir: text("wal-dir"),
        uses_discovery: etcd.get("discovery-srv").is_some(),
        written_as: etcd.written_as.clone(),
    }
}
