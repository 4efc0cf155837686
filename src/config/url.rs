//! Listener URLs, read the way that people and charts write them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use crate::text::one_line;

#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub tls: bool,
    pub address: Address,
    /// One of the host's addresses, to dial in place of all.
    pub via: Option<SocketAddr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp {
        host: String,
        port: u16,
        /// Written as `0.0.0.0` or `[::]`, so etcd listens on both loopbacks if the machine has them.
        wildcard: bool,
    },
    Unix(PathBuf),
}

impl Url {
    /// `bare_is_tls` is the scheme of a bare `host:port`.
    pub fn parse(text: &str, bare_is_tls: bool) -> Result<Self, String> {
        if let Some(start) = text.find('$') {
            let name = text[start..].trim_start_matches(['$', '(', '{']);
            let name: String = name.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
            return Err(format!(
                "the variable {name} is not set; give it to etcd-vitals too, or name the URL by flag"
            ));
        }
        let lower = text.to_ascii_lowercase();
        for (scheme, tls) in [("unix:", false), ("unixs:", true)] {
            if lower.starts_with(scheme) {
                let path = &text[scheme.len()..];
                let path = path.strip_prefix("//").unwrap_or(path).trim_end_matches('/');
                if path.is_empty() {
                    return Err("the socket's path is missing; write it like unix:///run/etcd.sock".into());
                }
                return Ok(Self { tls, via: None, address: Address::Unix(path.into()) });
            }
        }
        let (tls, rest) = match lower.split_once("://") {
            None => (bare_is_tls, lower.as_str()),
            Some(("http", rest)) => (false, rest),
            Some(("https", rest)) => (true, rest),
            Some(_) => return Err("unknown scheme; use http, https, unix or unixs".into()),
        };
        Ok(Self { tls, via: None, address: tcp_address(rest.trim_end_matches('/'))? })
    }

    /// The nearest of a comma-separated list.
    pub fn pick(list: &str, bare_is_tls: bool) -> Result<Self, String> {
        let urls = list
            .split(',')
            .map(str::trim)
            .filter(|url| !url.is_empty())
            .map(|url| Self::parse(url, bare_is_tls));
        let (good, bad): (Vec<_>, Vec<_>) = urls.partition(Result::is_ok);
        let best = good.into_iter().flatten().min_by_key(|url| match url.address {
            Address::Tcp { .. } if url.is_local() => 0,
            Address::Tcp { .. } => 1,
            // Our container may not have the socket's folder.
            Address::Unix(_) => 2,
        });
        // An unreadable entry cannot have been a better choice than loopback.
        match (best, bad.into_iter().next()) {
            (Some(url), None) => Ok(url),
            (Some(url), _) if url.is_local() => Ok(url),
            (_, Some(mistake)) => mistake,
            (None, None) => Err("the list is empty; write it like http://127.0.0.1:2379".into()),
        }
    }

    pub fn is_local(&self) -> bool {
        self.port().is_some()
            && (self.host() == "localhost" || self.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }

    /// Loopback has many spellings.
    pub fn is_same_listener(&self, other: &Self) -> bool {
        self.address == other.address || self.is_local() && other.is_local() && self.port() == other.port()
    }

    pub fn host(&self) -> &str {
        match &self.address {
            Address::Tcp { host, .. } => host,
            Address::Unix(_) => "localhost",
        }
    }

    pub fn port(&self) -> Option<u16> {
        match self.address {
            Address::Tcp { port, .. } => Some(port),
            Address::Unix(_) => None,
        }
    }

    pub fn with_port(mut self, new: u16) -> Self {
        if let Address::Tcp { port, .. } = &mut self.address {
            *port = new;
        }
        self
    }

    pub fn authority(&self) -> String {
        match (self.host(), self.port()) {
            (host, Some(port)) if host.contains(':') => format!("[{host}]:{port}"),
            (host, Some(port)) => format!("{host}:{port}"),
            (host, None) => host.into(),
        }
    }
}

fn tcp_address(text: &str) -> Result<Address, String> {
    if text.contains('@') {
        return Err("a URL cannot hold credentials; use --user and --password-file".into());
    }
    if text.contains(['/', '?', '#']) {
        return Err("a URL cannot have a path here; end it after the port".into());
    }
    let example = "write it like http://127.0.0.1:2379 or http://[::1]:2379";
    let (host, port) = text.rsplit_once(':').ok_or(format!("the port is missing; {example}"))?;
    let port = port
        .parse()
        .ok()
        .filter(|port| *port != 0)
        .ok_or(format!("the port is not from 1 to 65535; {example}"))?;
    let is_name = |host: &str| host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let (host, wildcard) = match bracketed.map(str::parse::<Ipv6Addr>) {
        Some(Ok(Ipv6Addr::UNSPECIFIED)) => ("::1".into(), true),
        Some(Ok(ip)) => (ip.to_string(), false),
        None if matches!(host, "" | "0.0.0.0") => ("127.0.0.1".into(), true),
        None if is_name(host) => (host.into(), false),
        _ => return Err(format!("not a host name or address; {example}")),
    };
    Ok(Address::Tcp { host, port, wildcard })
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let s = if self.tls { "s" } else { "" };
        match &self.address {
            Address::Tcp { .. } => write!(f, "http{s}://{}", self.authority()),
            Address::Unix(path) => write!(f, "unix{s}://{}", one_line(&path.to_string_lossy())),
        }
    }
}
