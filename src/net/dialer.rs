//! Adds TLS to a connection whose URL asks for it.

use std::io;
use std::sync::Arc;

use super::dial::Stream;
use super::tls::{Purpose, Tls};
use crate::config::{Connection, FileError, Url};

#[derive(Clone)]
pub struct Dialer {
    pub tls: Option<Arc<Tls>>,
}

impl Dialer {
    pub fn new(connection: &Connection) -> Result<Self, FileError> {
        let tls = connection
            .uses_tls()
            .then(|| Tls::load(connection.tls.clone(), connection.endpoint.clone()))
            .transpose()?;
        Ok(Self { tls: tls.map(Arc::new) })
    }

    pub async fn secure(&self, stream: Stream, url: &Url, purpose: Purpose) -> io::Result<Stream> {
        match (url.tls, &self.tls) {
            (false, _) => Ok(stream),
            (true, Some(tls)) => tls.handshake(stream, url, purpose).await,
            (true, None) => Err(io::Error::other(rustls::Error::General("no TLS flag was given".into()))),
        }
    }
}
