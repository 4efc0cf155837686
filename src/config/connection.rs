//! Where the member listens, and the credentials for it.

use std::path::Path;
use std::time::Duration;

use super::etcd::EtcdSettings;
use super::flags::ConnectionFlags;
use super::resolver::{Given, Resolver, variable_name};
use super::{Env, File, FileError, Mistakes, Url};
use crate::model::{Identity, Policy, Port};

#[derive(Clone, Debug)]
pub struct Connection {
    pub endpoint: Url,
    /// No setting names it.
    pub endpoint_is_default: bool,
    metrics: Url,
    metrics_is_separate: bool,
    pub peer: Option<Url>,
    pub tls: TlsSettings,
    pub login: Option<Login>,
    pub identity: Identity,
    /// A warning for each of etcd's listeners that could not be read, and that we can do without.
    pub unread: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct TlsSettings {
    pub cacert: Option<File>,
    /// The certificate and the key.
    pub identity: Option<(File, File)>,
    pub server_name: Option<String>,
    pub advertised_names: Vec<String>,
    pub skip_verify: bool,
}

#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub password_file: File,
}

impl Login {
    /// Read anew for each login, so that it can be rotated.
    pub fn password(&self) -> Result<String, FileError> {
        let text = self.password_file.read()?;
        match text.trim_end_matches('\n') {
            "" => Err(self.password_file.error("it is empty; write the password into it")),
            password => Ok(password.into()),
        }
    }
}

impl Connection {
    pub fn metrics_or_endpoint(&self) -> &Url {
        &self.metrics
    }

    /// The metrics listener, if it is one of its own and so answers before first quorum.
    pub fn separate_metrics(&self) -> Option<&Url> {
        self.metrics_is_separate.then_some(&self.metrics)
    }

    pub fn listeners(&self) -> impl Iterator<Item = (Port, &Url)> {
        let known = [
            (Port::Client, Some(&self.endpoint)),
            (Port::Metrics, self.separate_metrics()),
            (Port::Peer, self.peer.as_ref()),
        ];
        known.into_iter().filter_map(|(port, url)| Some((port, url?)))
    }

    pub fn policy(
        &self,
        interval: Duration,
        timeout: Duration,
        stall_timeout: Duration,
        busy_timeout: Duration,
    ) -> Policy {
        Policy {
            interval,
            timeout,
            stall_timeout,
            busy_timeout,
            client_address: Some(self.endpoint.to_string()),
            metrics_address: self.separate_metrics().map(Url::to_string),
            peer_address: self.peer.as_ref().map(Url::to_string),
            has_canary: false,
        }
    }

    pub fn resolve_alone(flags: &ConnectionFlags, env: &Env) -> Result<Self, Mistakes> {
        let mut resolver = Resolver::new(env);
        let connection = Self::resolve(flags, &mut resolver);
        resolver.finish(|_| connection)
    }

    /// The credentials, as etcdctl's flags.
    pub fn etcdctl_flags(&self) -> Vec<String> {
        let identity = self.tls.identity.iter().flat_map(|(cert, key)| [("cert", cert), ("key", key)]);
        let files = self.tls.cacert.iter().map(|file| ("cacert", file)).chain(identity);
        let skip = ["--insecure-skip-tls-verify", "--insecure-transport=false"];
        let skip = skip.into_iter().filter(|_| self.tls.skip_verify && self.endpoint.tls).map(Into::into);
        // etcdctl asks for the password itself.
        let user = self.login.iter().map(|login| format!("--user={}", login.user));
        files.map(|(flag, file)| format!("--{flag}={}", file.shown())).chain(skip).chain(user).collect()
    }

    pub fn uses_tls(&self) -> bool {
        let has_files = self.tls.cacert.is_some() || self.tls.identity.is_some() || self.tls.skip_verify;
        let has_tls_peers = self.identity.initial_cluster.iter().any(|(_, url)| url.starts_with("https"));
        has_files || has_tls_peers || self.metrics.tls || self.listeners().any(|(_, url)| url.tls)
    }

    pub(super) fn resolve(flags: &ConnectionFlags, resolver: &mut Resolver) -> Option<Self> {
        let config = resolver
            .given("etcd-config", &flags.etcd_config)
            .map(|given| file(resolver, "etcd-config", given));
        let etcd = EtcdSettings::load(config, resolver.env)
            .map_err(|error| resolver.mistake(error.to_string()))
            .unwrap_or_default();
        let mut tls = tls_settings(flags, resolver);
        let login = login(flags, resolver);

        // As in etcdctl, TLS flags make a URL without a scheme https.
        let wants_tls = tls.cacert.is_some() || tls.identity.is_some() || tls.skip_verify;
        let own_endpoint = resolver.given("endpoint", &flags.endpoint);
        if let Some(given) = own_endpoint.as_ref().filter(|given| names_several_members(&given.text)) {
            resolver
                .parse::<()>(given, |_| Err("this names several hosts; give the one local member".into()));
        }
        let endpoint = own_endpoint
            .or_else(|| etcd.get("listen-client-urls"))
            .unwrap_or(Given::default("127.0.0.1:2379"));
        let endpoint_is_default = endpoint.origin == "default";
        if let Some(doubt) = etcd.doubt.as_ref().filter(|_| endpoint_is_default) {
            resolver.mistake(format!(
                "etcd's settings do not tell where it listens, since {doubt}, and no single running etcd shows it; give --endpoint, or in a pod set shareProcessNamespace"
            ));
        }
        let endpoint = url(resolver, "endpoint", &endpoint, wants_tls);
        let mut unread = Vec::new();
        let mut optional = |name, flag, key, bare_is_tls| {
            if let Some(given) = resolver.given(name, flag) {
                return Some(url(resolver, name, &given, bare_is_tls));
            }
            let (given, mut aside) = (etcd.get(key)?, Resolver::new(resolver.env));
            if aside.parse(&given, |list| Url::pick(list, bare_is_tls)).is_some() {
                return Some(url(resolver, name, &given, bare_is_tls));
            }
            unread.extend(aside.finish(|_| Some(())).err().map(|why| format!("no --{name} is used: {why}")));
            Some(None)
        };
        let metrics = optional("metrics-url", &flags.metrics_url, "listen-metrics-urls", false).flatten();
        let has_tls = endpoint.as_ref().is_some_and(|url| url.tls);
        let peer = optional("peer-url", &flags.peer_url, "listen-peer-urls", has_tls);
        let endpoint = endpoint?;

        let client_http = etcd.get("listen-client-http-urls");
        let client_urls = [etcd.get("listen-client-urls"), client_http.clone()].into_iter().flat_map(urls);
        let client_urls: Vec<_> = client_urls.chain([endpoint.clone()]).collect();
        let same_listener =
            |a: &Url, b: &Url| a.address == b.address || a.port().is_some() && a.port() == b.port();
        let metrics_is_separate =
            metrics.as_ref().is_some_and(|url| !client_urls.iter().any(|client| same_listener(url, client)));
        let metrics = metrics.or_else(|| {
            let given = client_http.unwrap_or_else(|| Given::default(endpoint.to_string()));
            url(resolver, "metrics-url", &given, endpoint.tls)
        })?;
        let peer = peer.unwrap_or_else(|| {
            let peer = (endpoint.port() == Some(2379)).then(|| endpoint.clone().with_port(2380));
            resolver.note("peer-url", &peer.as_ref().map_or("none".into(), Url::to_string), "default");
            peer
        });
        if endpoint.tls || urls(etcd.get("advertise-client-urls")).iter().any(|url| url.tls) {
            borrow_tls_settings(&mut tls, &etcd, !endpoint.tls, resolver);
        }
        let identity = super::cluster::identity(&etcd);
        Some(Self {
            endpoint,
            endpoint_is_default,
            metrics,
            metrics_is_separate,
            peer,
            tls,
            login,
            identity,
            unread,
        })
    }
}

fn url(resolver: &mut Resolver, name: &'static str, given: &Given, bare_is_tls: bool) -> Option<Url> {
    let url = resolver.parse(given, |list| Url::pick(list, bare_is_tls))?;
    resolver.note(name, &url.to_string(), &given.origin);
    Some(url)
}

fn urls(list: Option<Given>) -> Vec<Url> {
    list.iter()
        .flat_map(|list| list.text.split(','))
        .filter_map(|url| Url::parse(url.trim(), false).ok())
        .collect()
}

/// A member's own listen list is fine, as it holds loopback. A cluster's endpoint list is not.
fn names_several_members(list: &str) -> bool {
    let urls = urls(Given::new(list, ""));
    !urls.iter().any(Url::is_local) && urls.iter().any(|url| url.host() != urls[0].host())
}

fn file(resolver: &mut Resolver, name: &'static str, given: Given) -> File {
    resolver.note(name, &given.text, &given.origin);
    given.into()
}

fn tls_settings(flags: &ConnectionFlags, resolver: &mut Resolver) -> TlsSettings {
    let etcdctls = |resolver: &Resolver, name| resolver.variable(&variable_name("ETCDCTL_", name));
    let cacert = resolver.given("cacert", &flags.cacert).or_else(|| etcdctls(resolver, "cacert"));
    // etcdctl's key does not belong to a certificate of our own.
    let (cert, key) = match (resolver.given("cert", &flags.cert), resolver.given("key", &flags.key)) {
        (Some(cert), key) => (Some(cert), key),
        (None, key) => (etcdctls(resolver, "cert"), key.or_else(|| etcdctls(resolver, "key"))),
    };
    let identity = match (cert, key) {
        (Some(cert), key) => {
            Some((file(resolver, "cert", cert.clone()), file(resolver, "key", key.unwrap_or(cert))))
        }
        (None, Some(key)) => {
            resolver.mistake(format!("{} has no certificate to go with it; add --cert", key.origin));
            None
        }
        (None, None) => None,
    };
    let cacert = cacert.map(|given| file(resolver, "cacert", given));
    for file in identity.iter().flat_map(|(cert, key)| [cert, key]).chain(&cacert) {
        if let Err(error) = file.read() {
            resolver.mistake(error.to_string());
        }
    }
    let server_name = resolver.optional("tls-server-name", &flags.tls_server_name, |name| {
        match rustls::pki_types::ServerName::try_from(name) {
            Ok(_) => Ok(name.to_owned()),
            Err(_) => Err("not a DNS name or an IP address; give it without scheme and port".into()),
        }
    });
    let skip_verify =
        resolver.or_default("insecure-skip-tls-verify", &flags.insecure_skip_tls_verify, "false", boolean);
    TlsSettings {
        cacert,
        identity,
        server_name,
        advertised_names: Vec::new(),
        skip_verify: skip_verify == Some(true),
    }
}

/// Fills what was not given from etcd's own settings, where those files are there for us to read.
fn borrow_tls_settings(tls: &mut TlsSettings, etcd: &EtcdSettings, for_peers: bool, resolver: &mut Resolver) {
    if tls.server_name.is_none() {
        tls.advertised_names =
            urls(etcd.get("advertise-client-urls")).iter().map(|url| url.host().to_owned()).collect();
    }
    let Some(ca) = etcd.get("trusted-ca-file") else { return };
    let beside_ca = |name| {
        let path = Path::new(&ca.text).with_file_name(name);
        let is_usable = path.is_file() && (!for_peers || std::fs::File::open(&path).is_ok());
        Given::new(path.to_str().filter(|_| is_usable)?, format!("kubeadm's, beside {}", ca.origin))
    };
    // Beside a plain loopback listener nobody has issued a client's certificate, and the peers want one.
    let etcds = |key| etcd.get(key).filter(|given| for_peers && File::from(given.clone()).read().is_ok());
    if tls.identity.is_none()
        && let Some((cert, key)) = beside_ca("healthcheck-client.crt")
            .zip(beside_ca("healthcheck-client.key"))
            .or_else(|| etcds("cert-file").zip(etcds("key-file")))
    {
        tls.identity = Some((file(resolver, "cert", cert), file(resolver, "key", key)));
    }
    if tls.cacert.is_none()
        && Path::new(&ca.text).is_file()
        && (!for_peers || etcds("trusted-ca-file").is_some())
    {
        tls.cacert = Some(file(resolver, "cacert", ca));
    }
}

fn login(flags: &ConnectionFlags, resolver: &mut Resolver) -> Option<Login> {
    let mistake =
        match (resolver.given("user", &flags.user), resolver.given("password-file", &flags.password_file)) {
            (None, None) => return None,
            (Some(user), _) if user.text.contains(':') => {
                format!(
                    "{} takes only a name, since arguments are public; put the password in --password-file",
                    user.origin
                )
            }
            (Some(user), None) => {
                format!("{} has no password to go with it; add --password-file", user.origin)
            }
            (None, Some(file)) => format!("{} has no user to go with it; add --user", file.origin),
            (Some(_), Some(file)) if !file.text.contains('/') && !Path::new(&file.text).exists() => {
                format!(
                    "{} names no file, and is not shown in case it is the password; give the file's path",
                    file.origin
                )
            }
            (Some(user), Some(password_file)) => {
                resolver.note("user", &user.text, &user.origin);
                let login =
                    Login { user: user.text, password_file: file(resolver, "password-file", password_file) };
                match login.password() {
                    Ok(_) => return Some(login),
                    Err(error) => error.to_string(),
                }
            }
        };
    resolver.mistake(mistake);
    None
}

fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" => Ok(true),
        "false" | "0" | "no" => Ok(false),
        _ => Err("not a boolean; use true or false".into()),
    }
}
