//! Single requests, for commands that do not keep watching.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use tokio::task::JoinSet;

use super::deadline::within;
use super::dial::Dialer;
use super::ports::knock;
use super::web::Request;
use crate::config::{Connection, FileError, Url};
use crate::health::{Contact, Port};
use crate::text::one_line;

/// The status of a plain GET, and some headers of the reply.
pub async fn ask<const N: usize>(
    url: &Url,
    path: &str,
    headers: [&str; N],
    timeout: Duration,
) -> Result<(StatusCode, [Option<String>; N]), String> {
    let dialer = Dialer { tls: None };
    let mut request = Request::new(&dialer, url, path);
    let reply = within(timeout, request.text()).await.unwrap_or_else(|| Err(request.timed_out()));
    let (status, _) = reply.map_err(|miss| miss.describe().to_owned())?;
    Ok((
        status,
        headers.map(|name| {
            request.headers.get(name).map(|value| one_line(&String::from_utf8_lossy(value.as_bytes())))
        }),
    ))
}

/// Knocks on every listener at once, and stops at the first sign of life.
pub async fn knock_all(
    connection: &Connection,
    timeout: Duration,
) -> Result<Vec<(Port, String, Contact)>, FileError> {
    let dialer = Arc::new(Dialer::new(connection)?);
    let mut knocks = JoinSet::new();
    for (port, url) in connection.listeners() {
        let (dialer, url) = (dialer.clone(), url.clone());
        knocks.spawn(async move { (port, url.to_string(), knock(&dialer, port, &url, timeout).await) });
    }
    let mut contacts: Vec<(Port, String, Contact)> = Vec::new();
    while !contacts.iter().any(|(_, _, contact)| contact.shows_life())
        && let Some(knock) = knocks.join_next().await
    {
        contacts.push(knock.unwrap_or_else(|error| {
            (Port::Client, "a port".into(), Contact::Unreachable(error.to_string()))
        }));
    }
    contacts.sort_by_key(|(port, _, _)| *port as usize);
    Ok(contacts)
}
