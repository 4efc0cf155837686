//! Verifies servers as Go does, where that is more lenient than the web's rules.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use x509_parser::time::ASN1Time;

use super::material::{self, Material};

pub struct Verifier {
    /// `None` skips verification.
    pub trust: Option<Arc<Material>>,
    /// The names that etcd advertises: we dial loopback, which its certificate may not list.
    pub other_names: Vec<String>,
    pub algorithms: WebPkiSupportedAlgorithms,
    pub expiry: OnceLock<SystemTime>,
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Verifier")
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(expiry) = material::first_expiry(std::slice::from_ref(leaf)) {
            let _ = self.expiry.set(expiry);
        }
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &trust.roots,
            intermediates,
            now,
            self.algorithms.all,
        )
        .or_else(|error| {
            if is_trusted_directly(leaf, trust, now) == Some(true) { Ok(()) } else { Err(error) }
        })?;
        let is_for = |name: &String| {
            ServerName::try_from(name.as_str()).is_ok_and(|name| verify_server_name(&parsed, &name).is_ok())
        };
        if !self.other_names.iter().any(is_for) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.unless_skipped(|| verify_tls12_signature(message, leaf, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.unless_skipped(|| verify_tls13_signature(message, leaf, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// Owning a certificate that nobody checked proves nothing, and it may be one that rustls cannot parse.
    fn unless_skipped(
        &self,
        verify: impl FnOnce() -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.trust.is_some() { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

/// Go also accepts a server certificate that is itself in the bundle, and one marked CA:TRUE, which
/// is what `openssl req -x509` makes. The latter must come straight from an unconstrained authority.
fn is_trusted_directly(der: &CertificateDer, trust: &Material, now: UnixTime) -> Option<bool> {
    let leaf = material::parse(der)?;
    let now = ASN1Time::from_timestamp(now.as_secs().try_into().ok()?).ok()?;
    let for_servers =
        leaf.extended_key_usage().ok()?.is_none_or(|usage| usage.value.server_auth || usage.value.any);
    let issued = |authority: &CertificateDer| {
        material::parse(authority).is_some_and(|authority| {
            authority.is_ca()
                && authority.subject() == leaf.issuer()
                && authority.validity().is_valid_at(now)
                && matches!(authority.name_constraints(), Ok(None))
                && leaf.verify_signature(Some(authority.public_key())).is_ok()
        })
    };
    let trusted =
        trust.authorities.iter().any(|authority| authority == der || leaf.is_ca() && issued(authority));
    Some(trusted && for_servers && leaf.validity().is_valid_at(now))
}
