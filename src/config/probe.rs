//! Settings for `etcd-vitals probe`.

use std::time::Duration;

use super::etcd::EtcdSettings;
use super::resolver::Resolver;
use super::{Env, File, Mistakes, Output, ProbeFlags, Url, duration, output};

#[derive(Clone)]
pub struct ProbeSettings {
    pub url: Url,
    /// The default URL may be that of another member's sidecar.
    pub url_is_given: bool,
    pub deadline: Duration,
    pub wait: Option<Duration>,
}

impl ProbeSettings {
    pub fn resolve(flags: &ProbeFlags, default_deadline: &str, env: &Env) -> Result<Self, Mistakes> {
        let mut resolver = Resolver::new(env);
        let url = url(&flags.url, &mut resolver);
        let deadline = resolver.or_default("deadline", &flags.deadline, default_deadline, duration);
        // By flag only: as variables they would reach the kubelet's probes too.
        let wait = flags.wait.as_ref().and_then(|_| resolver.optional("wait", &flags.wait, duration));
        if flags.output.is_some() {
            resolver.optional("output", &flags.output, output);
        }
        let url_is_given = resolver.given("url", &flags.url).is_some();
        resolver.finish(|_| Some(Self { url: url?, url_is_given, deadline: deadline?, wait }))
    }
}

fn url(flag: &Option<String>, resolver: &mut Resolver) -> Option<Url> {
    resolver.or_default("url", flag, "http://127.0.0.1:2385", |text| match Url::parse(text, false)? {
        url if url.tls => Err("the sidecar does not speak TLS; use http://".into()),
        url => Ok(url),
    })
}

pub fn sidecar_url(flag: &Option<String>, env: &Env) -> Result<Url, Mistakes> {
    let mut resolver = Resolver::new(env);
    let url = url(flag, &mut resolver);
    resolver.finish(|_| url)
}

/// Known whatever else is wrong, since a probe that passes on its own mistake says so in this format too.
pub fn probe_output(flags: &ProbeFlags) -> Output {
    flags.output.as_deref().and_then(|text| output(text.trim()).ok()).unwrap_or(Output::Text)
}

/// Whether the settings name another member than the one at `watched`, if they name any. It may read a file.
pub fn names_another_member(flags: &ProbeFlags, env: &Env, watched: &str) -> Option<bool> {
    let (resolver, watched) = (Resolver::new(env), Url::parse(watched, false).ok()?);

    if let Some(given) = resolver.given("endpoint", &flags.connection.endpoint) {
        return Some(!Url::pick(&given.text, false).ok()?.is_same_listener(&watched));
    }
    let file = resolver.given("etcd-config", &flags.connection.etcd_config).map(File::from);
    let listeners = EtcdSettings::load(file, env).ok()?.get("listen-client-urls")?.text;
    // By port alone, since the sidecar may know this host by any of its names.
    let ports = listeners.split(',').map(|url| Some(Url::parse(url.trim(), false).ok()?.port()));
    Some(!ports.collect::<Option<Vec<_>>>()?.contains(&watched.port()))
}
