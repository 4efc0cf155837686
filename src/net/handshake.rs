//! The HTTP/2 handshake, finished only when the server has spoken.
//!
//! hyper's own is done once it has written. But a silent port is evidence, and under TLS 1.3 a
//! rejection of our certificate also comes only with the first read.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::dial::Stream;
use super::dialer::Dialer;
use super::tls::{self, Purpose};
use crate::config::Url;

pub type Sender = http2::SendRequest<tonic::body::Body>;

pub struct Open {
    pub sender: Sender,
    /// Ends with the connection. Left to run when we move on, so that calls under way can finish.
    pub driver: JoinHandle<()>,
}

pub enum Refusal {
    /// Closed without a word: a process that died, or one that wants another protocol.
    HungUp,
    Said(String),
}

impl From<&io::Error> for Refusal {
    fn from(error: &io::Error) -> Self {
        tls::explain(error).map_or(Self::HungUp, Self::Said)
    }
}

pub async fn handshake(dialer: &Dialer, stream: Stream, url: &Url) -> Result<Open, Refusal> {
    let stream = dialer.secure(stream, url, Purpose::Grpc).await.map_err(|error| Refusal::from(&error))?;
    let (reader, writer) = tokio::io::split(stream);
    let (tell, first_words) = oneshot::channel();
    let stream = tokio::io::join(FirstBytes { reader, heard: Vec::new(), tell: Some(tell) }, writer);
    let (sender, connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.map_err(|_| Refusal::HungUp)?;
    let driver = tokio::spawn(async { drop(connection.await) });
    first_words.await.unwrap_or(Err(Refusal::HungUp))?;
    Ok(Open { sender, driver })
}

/// Passes reads through, and tells whether the first bytes begin a SETTINGS frame.
struct FirstBytes<R> {
    reader: R,
    heard: Vec<u8>,
    tell: Option<oneshot::Sender<Result<(), Refusal>>>,
}

impl<R: AsyncRead + Unpin> AsyncRead for FirstBytes<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        let result = ready!(Pin::new(&mut self.reader).poll_read(cx, buf));
        if self.tell.is_some() {
            self.heard.extend(buf.filled()[start..].iter().take(4));
            let news = match (&result, self.heard.as_slice()) {
                (Err(error), _) => Some(Err(error.into())),
                (_, [0, _, _, 4, ..]) => Some(Ok(())),
                (_, [_, _, _, _, ..]) => Some(Err(Refusal::Said(
                    "the reply is not gRPC; check that this is etcd's client port, and its scheme".into(),
                ))),
                _ => None,
            };
            if let Some(news) = news
                && let Some(tell) = self.tell.take()
            {
                let _ = tell.send(news);
            }
        }
        Poll::Ready(result)
    }
}
