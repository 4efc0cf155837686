//! Verifies servers as Go does, where that is more lenient than the web's rules.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::ParsedExtension;
use x509_parser::time::ASN1Time;

use super::material::{self, Material};
use crate::model::Shown;

/// As many as rustls follows.
const MAX_INTERMEDIATES: u32 = 6;

pub struct Verifier {
    /// `None` skips verification.
    pub trust: Option<Arc<Material>>,
    /// The names that etcd advertises: we dial loopback, which its certificate may not list.
    pub other_names: Vec<String>,
    pub algorithms: WebPkiSupportedAlgorithms,
    pub shown: OnceLock<Shown>,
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
        if let Some(shown) = material::shown(leaf) {
            let _ = self.shown.set(shown);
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
            if go_would_trust(leaf, intermediates, trust, now, &self.algorithms) == Some(true) {
                Ok(())
            } else {
                Err(error)
            }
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
/// is what `openssl req -x509` makes.
fn go_would_trust(
    der: &CertificateDer,
    intermediates: &[CertificateDer],
    trust: &Material,
    now: UnixTime,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Option<bool> {
    let now = ASN1Time::from_timestamp(now.as_secs().try_into().ok()?).ok()?;
    let leaf = material::parse(der).filter(|leaf| is_for_servers(leaf, now))?;
    if trust.authorities.contains(der) {
        return Some(true);
    }
    let mut last = Some(leaf).filter(|leaf| leaf.is_ca())?;
    let roots = trust.authorities.iter().filter_map(material::parse).filter(material::can_be_root);
    let roots: Vec<_> = roots.collect();
    let links = intermediates.iter().take(MAX_INTERMEDIATES as usize).filter_map(material::parse);
    let links: Vec<_> = links.filter(|link| link.is_ca()).collect();
    for below in 0..=MAX_INTERMEDIATES {
        let is_issuer = |issuer: &&X509Certificate| {
            is_for_servers(issuer, now) && may_sign(issuer, below) && signed(issuer, &last, algorithms)
        };
        if roots.iter().any(|root| is_issuer(&root)) {
            return Some(true);
        }
        last = links.iter().find(is_issuer)?.clone();
    }
    None
}

fn is_for_servers(certificate: &X509Certificate, now: ASN1Time) -> bool {
    let usage = certificate.extended_key_usage();
    certificate.validity().is_valid_at(now)
        && usage.is_ok_and(|usage| usage.is_none_or(|usage| usage.value.server_auth || usage.value.any))
}

/// With `below` intermediates between it and the server's certificate. A limit that is not evaluated
/// here, such as a name constraint, counts as broken.
fn may_sign(issuer: &X509Certificate, below: u32) -> bool {
    issuer.extensions().iter().all(|extension| match extension.parsed_extension() {
        ParsedExtension::BasicConstraints(limits) => {
            limits.path_len_constraint.is_none_or(|most| below <= most)
        }
        ParsedExtension::KeyUsage(usage) => usage.key_cert_sign(),
        ParsedExtension::ExtendedKeyUsage(_) | ParsedExtension::SubjectAlternativeName(_) => true,
        ParsedExtension::NameConstraints(_) | ParsedExtension::ParseError { .. } => false,
        _ => !extension.critical,
    })
}

/// By one of the algorithms that rustls allows, so not SHA-1.
fn signed(
    issuer: &X509Certificate,
    certificate: &X509Certificate,
    algorithms: &WebPkiSupportedAlgorithms,
) -> bool {
    let (key, signature) = (&issuer.public_key().subject_public_key.data, &certificate.signature_value.data);
    issuer.subject() == certificate.issuer()
        && algorithms.all.iter().any(|algorithm| {
            algorithm.verify_signature(key, certificate.tbs_certificate.as_ref(), signature).is_ok()
        })
}
