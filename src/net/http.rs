//! One bounded HTTP/1.1 GET on a connection of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::{HeaderMap, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio_util::io::InspectReader;

use super::deadline::within;
use super::dial;
use super::dialer::Dialer;
use super::tls::{self, Purpose};
use crate::config::Url;
use crate::model::{Contact, HttpError};
use crate::text::{one_line, root_cause};

/// Holds etcd's heads many times over, and is all that a reply of any length occupies.
const READ_BUFFER: usize = 16 * 1024;
/// The replies read whole are a few lines long.
const MAX_TEXT: usize = 64 * 1024;

pub struct Request<'a> {
    dialer: &'a Dialer,
    url: &'a Url,
    path: &'a str,
    pub body: String,
    purpose: Purpose,
    reached: Contact,
    /// Any byte at all has come back.
    heard: Arc<AtomicBool>,
    /// The reply's, once it has come.
    headers: HeaderMap,
}

impl<'a> Request<'a> {
    pub fn new(dialer: &'a Dialer, url: &'a Url, path: &'a str) -> Self {
        Self {
            dialer,
            url,
            path,
            body: String::new(),
            purpose: Purpose::Http,
            reached: Contact::TimedOut,
            heard: Arc::default(),
            headers: HeaderMap::new(),
        }
    }

    /// A header of the reply.
    pub fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name).map(|value| one_line(&String::from_utf8_lossy(value.as_bytes())))
    }

    /// How far the request gets, whatever the reply says, and the body if it came whole.
    pub async fn check_port(&mut self, timeout: Duration) -> (Contact, String) {
        self.purpose = Purpose::CheckPort;
        match self.text(timeout).await {
            Ok((_, body)) => (Contact::Answered, body),
            Err(error) => {
                let contact = match error {
                    _ if self.reached == Contact::Answered => Contact::Answered,
                    HttpError::NoConnection(contact) => contact,
                    HttpError::Failed(why) => Contact::Rejected(why),
                    HttpError::Silent if self.heard.load(Ordering::Relaxed) => Contact::HandshakeOnly,
                    HttpError::Silent => Contact::Silent,
                };
                (contact, String::new())
            }
        }
    }

    pub async fn text(&mut self, timeout: Duration) -> Result<(StatusCode, String), HttpError> {
        let mut body = Vec::new();
        let status = self.stream(timeout, MAX_TEXT, |chunk| body.extend_from_slice(chunk)).await?;
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }

    /// Hands the body to `sink` as it comes, up to `limit` bytes.
    pub async fn stream(
        &mut self,
        timeout: Duration,
        limit: usize,
        sink: impl FnMut(&[u8]),
    ) -> Result<StatusCode, HttpError> {
        within(timeout, self.exchange(limit, sink)).await.unwrap_or_else(|| {
            Err(if self.reached.is_bound() {
                HttpError::Silent
            } else {
                HttpError::NoConnection(self.reached.clone())
            })
        })
    }

    async fn exchange(&mut self, limit: usize, mut sink: impl FnMut(&[u8])) -> Result<StatusCode, HttpError> {
        fn failed(error: impl std::error::Error + 'static) -> HttpError {
            HttpError::Failed(tls::explain(&error).unwrap_or_else(|| root_cause(&error)))
        }
        let stream = dial::connect(self.url).await.map_err(HttpError::NoConnection)?;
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
            .body(Full::new(Bytes::from(self.body.clone())))
            .map_err(failed)?;
        let exchange = async {
            let mut response = sender.send_request(request).await.map_err(failed)?;
            self.reached = Contact::Answered;
            self.headers = std::mem::take(response.headers_mut());
            let mut left = limit;
            while let Some(frame) = response.frame().await {
                if let Some(chunk) = frame.map_err(failed)?.data_ref() {
                    let too_long =
                        || HttpError::Failed(format!("the reply is longer than {} KiB", limit / 1024));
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
