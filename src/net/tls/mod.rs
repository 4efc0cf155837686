//! TLS that accepts what etcdctl accepts, and follows its files as they are rotated.

mod material;
#[cfg(test)]
mod tests;
mod verify;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, Error};
use tokio::sync::watch;
use tokio_rustls::TlsConnector;

use super::dial::Stream;
use crate::config::{FileError, TlsSettings, Url};
use crate::model::{Certificate, Shown};
use crate::text::one_line;
pub use material::Files;
use material::{Dates, Material};
use verify::Verifier;

/// Members come and go.
const MAX_SHOWN: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Grpc,
    Http,
    /// Only asks whether the port is alive. The peer port often has a CA of its own, and nothing
    /// secret is sent, so the server is not verified. Its reply can never cause a restart.
    CheckPort,
}

pub struct Tls {
    pub settings: TlsSettings,
    /// The local member's client port.
    endpoint: Url,
    provider: Arc<CryptoProvider>,
    material: watch::Sender<Arc<Material>>,
    /// By authority, what each port last showed.
    shown: watch::Sender<BTreeMap<String, Shown>>,
}

impl Tls {
    pub fn load(settings: TlsSettings, endpoint: Url) -> Result<Self, FileError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let material = Material::parse(Files::read(&settings)?, &settings, &provider)?;
        Ok(Self {
            settings,
            endpoint,
            provider,
            material: watch::Sender::new(Arc::new(material)),
            shown: watch::Sender::default(),
        })
    }

    /// Puts these files to use, and says whether they are new.
    pub fn adopt(&self, files: Files) -> Result<bool, FileError> {
        let is_new = files != self.material.borrow().files;
        if is_new {
            self.material.send_replace(Arc::new(Material::parse(files, &self.settings, &self.provider)?));
        }
        Ok(is_new)
    }

    pub async fn changed(&self) {
        let _ = self.material.subscribe().changed().await;
    }

    /// Of the certificate that the client port last showed, trusted or not.
    pub fn server_dates(&self) -> Option<Dates> {
        self.shown(&self.endpoint).map(|shown| shown.from..=shown.to)
    }

    pub fn shown(&self, url: &Url) -> Option<Shown> {
        self.shown.borrow().get(&url.authority()).filter(|_| url.tls).cloned()
    }

    pub fn expiries(&self) -> Vec<(Certificate, SystemTime)> {
        let material = self.material.borrow();
        let all = [
            (Certificate::Client, material.client_expiry),
            (Certificate::Ca, material.ca_expiry),
            (Certificate::Server, self.server_dates().map(|dates| *dates.end())),
        ];
        all.into_iter().filter_map(|(certificate, expiry)| Some((certificate, expiry?))).collect()
    }

    pub async fn handshake(&self, stream: Stream, url: &Url, purpose: Purpose) -> io::Result<Stream> {
        let material = self.material.borrow().clone();
        let name =
            ServerName::try_from(self.settings.server_name.as_deref().unwrap_or(url.host()).to_owned())
                .map_err(|error| io::Error::other(Error::General(error.to_string())))?;
        let verifier = Arc::new(Verifier {
            trust: (purpose != Purpose::CheckPort && !self.settings.skip_verify).then(|| material.clone()),
            other_names: if url.host() == self.endpoint.host() {
                self.settings.advertised_names.clone()
            } else {
                Vec::new()
            },
            algorithms: self.provider.signature_verification_algorithms,
            shown: OnceLock::new(),
        });
        let builder = ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone());
        let mut config = match &material.identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())))
            }
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        if purpose == Purpose::Grpc {
            config.alpn_protocols = vec![b"h2".to_vec()];
        }
        let result = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
        if let Some(shown) = verifier.shown.get() {
            self.shown.send_modify(|all| {
                if all.len() >= MAX_SHOWN {
                    all.retain(|authority, _| *authority == self.endpoint.authority());
                }
                all.insert(url.authority(), shown.clone());
            });
        }
        Ok(Box::new(result?))
    }
}

/// If TLS is at the bottom of this error: what went wrong, and the cure.
pub fn explain(mut error: &(dyn std::error::Error + 'static)) -> Option<String> {
    let error = loop {
        let inner = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        match inner.and_then(|inner| inner.downcast_ref::<Error>()) {
            Some(error) => break error,
            None => error = error.source()?,
        }
    };
    use CertificateError::*;
    const CHECK_CA: &str = "check --cacert; for etcd's --auto-tls, use --insecure-skip-tls-verify";
    let cure = match error {
        Error::AlertReceived(_) => "etcd rejects our certificate, or wants one: check --cert and --key",
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => "set --tls-server-name",
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => "renew etcd's certificate",
        // For these, rustls gives only the name of a variant.
        Error::InvalidCertificate(UnknownIssuer | BadSignature | Other(_)) => {
            return Some(format!(
                "TLS: no authority that we trust vouches for etcd's certificate; {CHECK_CA}"
            ));
        }
        Error::InvalidMessage(_) => {
            return Some("TLS: the reply is not TLS; if this port is plain, use http://".into());
        }
        Error::InvalidCertificate(_) => CHECK_CA,
        Error::General(why) => return Some(format!("TLS: {}; check the TLS flags", one_line(why))),
        _ => "check the TLS flags",
    };
    Some(format!("TLS: {}; {cure}", one_line(&error.to_string())))
}
