//! One bounded HTTP/1.1 GET on a connection of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::{HeaderMap, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio_util::io::InspectReader;

use super::ErrorKind;
use super::deadline::within;
use super::dial::{self, Dialer};
use super::tls::{self, Purpose};
use crate::config::Url;
use crate::health::Contact;
use crate::text::root_cause;

/// Holds etcd's heads many times over, and is all that a reply of any length occupies.
const READ_BUFFER: usize = 16 * 1024;
/// The replies read whole are a few lines long.
const MAX_TEXT: usize = 64 * 1024;

pub enum Miss {
    /// With a contact that is not bound.
    NoConnection(Contact),
    Silent,
    Failed(String),
}

impl Miss {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NoConnection(_) => ErrorKind::Connect,
            Self::Silent => ErrorKind::Timeout,
            Self::Failed(_) => ErrorKind::Protocol,
        }
    }

    pub fn describe(&self) -> &str {
        match self {
            Self::Failed(why) => why,
            Self::NoConnection(contact) => contact.obstacle().unwrap_or("connection refused"),
            Self::Silent => "no reply in time",
        }
    }
}

pub struct Request<'a> {
    dialer: &'a Dialer,
    url: &'a Url,
    path: &'a str,
    pub purpose: Purpose,
    reached: Contact,
    /// Any byte at all has come back.
    heard: Arc<AtomicBool>,
    /// The reply's, once it has come.
    pub headers: HeaderMap,
}

impl<'a> Request<'a> {
    pub fn new(dialer: &'a Dialer, url: &'a Url, path: &'a str) -> Self {
        Self {
            dialer,
            url,
            path,
            purpose: Purpose::Http,
            reached: Contact::TimedOut,
            heard: Arc::default(),
            headers: HeaderMap::new(),
        }
    }

    /// What it means that the request was given up.
    pub fn timed_out(&self) -> Miss {
        if self.reached.is_bound() { Miss::Silent } else { Miss::NoConnection(self.reached.clone()) }
    }

    /// Finds out how far a request gets, whatever the reply says.
    pub async fn knock(mut self, timeout: Duration) -> Contact {
        self.purpose = Purpose::Knock;
        let reply = within(timeout, self.stream(MAX_TEXT, |_| ())).await;
        self.contact(reply)
    }

    /// How far the request got, given its result or `None` for a timeout.
    pub fn contact<T>(self, reply: Option<Result<T, Miss>>) -> Contact {
        match reply {
            Some(Err(Miss::NoConnection(contact))) => contact,
            Some(Err(Miss::Failed(why))) if self.reached != Contact::Answered => Contact::Rejected(why),
            None if self.reached == Contact::Silent && self.heard.load(Ordering::Relaxed) => Contact::Greeted,
            _ => self.reached,
        }
    }

    pub async fn text(&mut self) -> Result<(StatusCode, String), Miss> {
        let mut body = Vec::new();
        let status = self.stream(MAX_TEXT, |chunk| body.extend_from_slice(chunk)).await?;
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }

    /// Hands the body to `sink` as it comes, up to `limit` bytes.
    pub async fn stream(&mut self, limit: usize, mut sink: impl FnMut(&[u8])) -> Result<StatusCode, Miss> {
        fn failed(error: impl std::error::Error + 'static) -> Miss {
            Miss::Failed(tls::explain(&error).unwrap_or_else(|| root_cause(&error)))
        }
        let stream = dial::connect(self.url).await.map_err(Miss::NoConnection)?;
        self.reached = Contact::Silent;
        let heard = self.heard.clone();
        let stream =
            InspectReader::new(stream, move |bytes| _ = heard.fetch_or(!bytes.is_empty(), Ordering::Relaxed));
        let stream = self.dialer.secure(Box::new(stream), self.url, self.purpose).await.map_err(failed)?;
        let (mut sender, connection) = http1::Builder::new()
            .max_buf_size(READ_BUFFER)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(failed)?;
        let request = hyper::Request::get(self.path)
            .header(header::HOST, self.url.authority())
            .header(header::CONNECTION, "close")
            .body(Empty::<Bytes>::new())
            .map_err(failed)?;
        let exchange = async {
            let mut response = sender.send_request(request).await.map_err(failed)?;
            self.reached = Contact::Answered;
            self.headers = std::mem::take(response.headers_mut());
            let mut left = limit;
            while let Some(frame) = response.frame().await {
                if let Some(chunk) = frame.map_err(failed)?.data_ref() {
                    let too_long = || Miss::Failed(format!("the reply is longer than {} KiB", limit / 1024));
                    left = left.checked_sub(chunk.len()).ok_or_else(too_long)?;
                    sink(chunk);
                }
            }
            Ok(response.status())
        };
        // The connection's errors reach the exchange, which alone decides when we are done.
        let drive = async {
            let _ = connection.await;
            std::future::pending().await
        };
        tokio::select! {
            result = exchange => result,
            never = drive => never,
        }
    }
}
