//! What deserves an operator's attention without failing a probe.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use crate::cluster::Split;
use crate::model::{Certificate, HttpError};

pub const EXPIRY_NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    /// With the member that the alarm names.
    NoSpace(Option<u64>),
    HttpFallback(String),
    NoMetrics(String, HttpError),
    Split(Split),
    Credentials(String),
    Expiry {
        certificate: Certificate,
        at: SystemTime,
        has_passed: bool,
    },
}

pub fn expiring(
    expiries: &BTreeMap<Certificate, SystemTime>,
    now: SystemTime,
) -> impl Iterator<Item = Warning> {
    let soon = expiries.iter().filter(move |(_, at)| **at <= now + EXPIRY_NOTICE);
    soon.map(move |(&certificate, &at)| Warning::Expiry { certificate, at, has_passed: at < now })
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSpace(id) => write!(
                f,
                "NOSPACE alarm on {}: writes are refused; compact, defragment, then run `etcdctl alarm disarm`",
                id.map_or("a member".into(), |id| format!("member {id:x}"))
            ),
            Self::HttpFallback(why) => {
                write!(f, "running on second-hand evidence, etcd's own checks and metrics: gRPC fails: {why}")
            }
            Self::NoMetrics(url, error) => write!(
                f,
                "a stall cannot be recognised without etcd's metrics ({url}/metrics: {error}); check --metrics-url"
            ),
            Self::Split(split) => split.fmt(f),
            Self::Credentials(notice) => f.write_str(notice),
            Self::Expiry { certificate, at, has_passed } => {
                let verb = if *has_passed { "expired" } else { "expires" };
                let at = humantime::format_rfc3339_seconds(*at);
                write!(f, "the {} certificate {verb} at {at}; renew it", certificate.name())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certificates_are_warned_of_from_30_days_before() {
        let day = Duration::from_secs(86_400);
        let now = SystemTime::UNIX_EPOCH + day;
        let warning = |at| expiring(&[(Certificate::Ca, at)].into(), now).next().map(|it| it.to_string());
        assert_eq!(warning(now + day * 31), None);
        assert_eq!(
            warning(now + day * 30).unwrap(),
            "the ca certificate expires at 1970-02-01T00:00:00Z; renew it"
        );
        assert_eq!(
            warning(now - day).unwrap(),
            "the ca certificate expired at 1970-01-01T00:00:00Z; renew it"
        );
    }
}
