//! Turns flags, variables and etcd's own configuration into checked settings.

mod cluster;
mod connection;
mod etcd;
mod file;
mod flags;
mod ignored;
mod probe;
mod resolver;
#[cfg(test)]
mod tests;
mod url;

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use humantime::format_duration;
use tracing::level_filters::LevelFilter;

use crate::model::Policy;
pub use cluster::ClusterSettings;
pub use connection::{Connection, Login, TlsSettings};
pub use file::{File, FileError};
pub use flags::{ClusterFlags, DoctorFlags, ProbeFlags, ServeFlags};
pub use probe::{ProbeSettings, names_another_member, probe_output, sidecar_url};
use resolver::Resolver;
pub use resolver::Setting;
pub use url::{Address, Url};

pub type Env = BTreeMap<String, String>;

/// Every mistake found, each with its cure.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Mistakes(pub Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Text,
    Json,
}

#[derive(Debug)]
pub struct Serve {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub connection: Connection,
    pub policy: Policy,
    pub canary: Option<String>,
    pub log_format: LogFormat,
    pub log_level: LevelFilter,
    /// What is in effect and where it came from, for the log.
    pub settings: Vec<Setting>,
    /// Warnings about what was given and is not in effect.
    pub ignored: Vec<String>,
}

impl Serve {
    pub fn resolve(flags: &ServeFlags, env: &Env) -> Result<Self, Mistakes> {
        let mut resolver = Resolver::new(env);
        let listen = resolver.or_default("listen", &flags.listen, "127.0.0.1:2385", listen_address);
        let metrics_listen = resolver.optional("metrics-listen", &flags.metrics_listen, listen_address);
        let connection = Connection::resolve(&flags.connection, &mut resolver);
        let interval = resolver.or_default("interval", &flags.interval, "1s", duration);
        let timeout = resolver.or_default("timeout", &flags.timeout, "3s", duration);
        let stall_timeout = resolver.or_default("stall-timeout", &flags.stall_timeout, "60s", duration);
        let busy_timeout = resolver.or_default("busy-timeout", &flags.busy_timeout, "30m", duration);
        for (long, short) in [
            (("stall-timeout", stall_timeout), ("timeout", timeout)),
            (("busy-timeout", busy_timeout), ("stall-timeout", stall_timeout)),
        ] {
            if let ((name, Some(value)), (other, Some(least))) = (long, short)
                && value < least
            {
                let (value, least) = (format_duration(value), format_duration(least));
                resolver.mistake(format!("--{name} ({value}) is shorter than --{other} ({least}); raise the first or lower the second"));
            }
        }
        let canary = resolver.optional("canary", &flags.canary, canary_key);
        let log_format = resolver.or_default("log-format", &flags.log_format, "text", log_format);
        let log_level = resolver.or_default("log-level", &flags.log_level, "info", log_level);

        resolver.finish(|settings| {
            let connection = connection?;
            let policy = connection.policy(interval?, timeout?, stall_timeout?, busy_timeout?);
            let policy = Policy { has_canary: canary.is_some(), ..policy };
            Some(Self {
                listen: listen?,
                metrics_listen,
                ignored: [ignored::settings(flags, &connection.endpoint, env), connection.unread.clone()]
                    .concat(),
                connection,
                policy,
                canary,
                log_format: log_format?,
                log_level: log_level?,
                settings,
            })
        })
    }
}

/// Known before the rest is checked, so that a sidecar that cannot start still installs the probe.
pub fn install_folder(flags: &ServeFlags, env: &Env) -> Option<PathBuf> {
    Resolver::new(env).given("install", &flags.install).map(|given| given.text.into())
}

/// `:2385` is every address, of both families where the machine has both.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let address = match text.strip_prefix(':') {
        Some(port) if UdpSocket::bind("[::]:0").is_ok() => format!("[::]:{port}"),
        Some(port) => format!("0.0.0.0:{port}"),
        None => text.to_owned(),
    };
    let found = address.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "not an address to listen on; write it like 127.0.0.1:2385 or [::]:2385".into())
}

/// The canary overwrites its key, and lets it expire.
fn canary_key(key: &str) -> Result<String, String> {
    if key.starts_with("/registry/") || key == "compact_rev_key" {
        return Err(
            "that key is Kubernetes' own; give one that nothing else uses, like /etcd-vitals/canary".into()
        );
    }
    Ok(key.into())
}

fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if Policy::DURATIONS.contains(&duration) => Ok(duration),
        Ok(_) => Err("out of range; give from 10ms to 365d".into()),
        Err(_) => Err("not a duration; write it with a unit, like 500ms, 3s or 30m".into()),
    }
}

fn output(text: &str) -> Result<Output, String> {
    match text.to_ascii_lowercase().as_str() {
        "text" => Ok(Output::Text),
        "json" => Ok(Output::Json),
        _ => Err("not an output format; use text or json".into()),
    }
}

fn log_format(text: &str) -> Result<LogFormat, String> {
    match text.to_ascii_lowercase().as_str() {
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err("not a log format; use text or json".into()),
    }
}

fn log_level(text: &str) -> Result<LevelFilter, String> {
    text.parse().map_err(|_| "not a log level; use off, error, warn or info".into())
}
