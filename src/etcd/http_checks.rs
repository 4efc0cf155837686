//! etcd's own HTTP checks, which need no login.

use hyper::StatusCode;

use super::alarms::{self, is_healthy};
use crate::config::Url;
use crate::model::{Alarm, Contact, HttpCheck, HttpError, Port};
use crate::net::Dialer;
use crate::net::http::Request;

/// One listener that serves the checks.
pub struct Checks<'a> {
    pub dialer: &'a Dialer,
    pub url: &'a Url,
    /// For each request.
    pub timeout: std::time::Duration,
}

impl Checks<'_> {
    pub async fn serializable(&self) -> Result<HttpCheck, HttpError> {
        // Any other failure says too little to count toward a restart.
        let is_timeout = |body: &str| body.contains("timed out") || body.contains("deadline exceeded");
        self.check("/readyz/serializable_read", is_timeout).await
    }

    pub async fn linearizable(&self) -> Result<HttpCheck, HttpError> {
        let read = match self.check("/readyz/linearizable_read", |_| true).await? {
            HttpCheck::NoSuchRoute => self.check("/health?exclude=NOSPACE&exclude=CORRUPT", |_| true).await?,
            read => read,
        };
        // etcd's own read works on a learner, and its gauge can be wrong after a restart.
        let is_learner = read == HttpCheck::Passed
            && matches!(self.get("/readyz/non_learner").await, Ok((StatusCode::SERVICE_UNAVAILABLE, _)));
        Ok(if is_learner { HttpCheck::Learner } else { read })
    }

    pub async fn alarms(&self) -> Result<Vec<Alarm>, HttpError> {
        alarms::ask_health(|path| async move { Ok(self.get(&path).await?.1) }).await
    }

    /// Finds out how far a request to this port gets, whatever the reply says.
    pub async fn port(&self, port: Port) -> Contact {
        // Neither path touches the backend, as `/metrics` and `/version` can.
        let path = if port == Port::Peer { "/members" } else { "/" };
        Request::new(self.dialer, self.url, path).check_port(self.timeout).await.0
    }

    async fn check(&self, path: &str, is_timeout: fn(&str) -> bool) -> Result<HttpCheck, HttpError> {
        let mut reply = self.get(path).await?;
        if reply.1.contains("leader changed") {
            reply = self.get(path).await?;
        }
        Ok(match reply {
            // The body must be etcd's too: many servers answer 200 to anything.
            (StatusCode::OK, body) if body.trim() == "ok" || is_healthy(&body) => HttpCheck::Passed,
            (StatusCode::SERVICE_UNAVAILABLE, body) if is_timeout(&body) => HttpCheck::TimedOut,
            (StatusCode::NOT_FOUND, _) => HttpCheck::NoSuchRoute,
            _ => HttpCheck::Unclear,
        })
    }

    async fn get(&self, path: &str) -> Result<(StatusCode, String), HttpError> {
        Request::new(self.dialer, self.url, path).text(self.timeout).await
    }
}
