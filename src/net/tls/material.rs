//! Reads certificates and keys from PEM files.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::x509::X509Version;

use crate::config::{File, FileError, TlsSettings};
use crate::model::Shown;
use crate::text::one_line;

/// The files' text. It has no `Debug`, since it holds the key.
#[derive(Clone, PartialEq)]
pub struct Files {
    ca: Option<String>,
    identity: Option<(String, String)>,
}

impl Files {
    pub fn read(settings: &TlsSettings) -> Result<Self, FileError> {
        // Indentation and trailing blanks come from pasting PEM through YAML.
        let read =
            |file: &File| Ok(file.read()?.lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>());
        Ok(Self {
            ca: settings.cacert.as_ref().map(read).transpose()?,
            identity: settings
                .identity
                .as_ref()
                .map(|(cert, key)| Ok((read(cert)?, read(key)?)))
                .transpose()?,
        })
    }
}

pub struct Material {
    pub files: Files,
    pub authorities: Vec<CertificateDer<'static>>,
    pub roots: RootCertStore,
    pub identity: Option<Arc<CertifiedKey>>,
    /// The first to expire of the client's chain.
    pub client_expiry: Option<SystemTime>,
    /// The first to expire of the bundle.
    pub ca_expiry: Option<SystemTime>,
}

impl Material {
    pub fn parse(files: Files, settings: &TlsSettings, provider: &CryptoProvider) -> Result<Self, FileError> {
        let mut roots = RootCertStore::empty();
        let authorities = match settings.cacert.as_ref().zip(files.ca.as_ref()) {
            Some((file, text)) => certificates(file, text)?,
            None => Vec::new(),
        };
        roots.add_parsable_certificates(
            authorities.iter().filter(|der| parse(der).is_some_and(|it| can_be_root(&it))).cloned(),
        );
        if settings.cacert.is_none() && !settings.skip_verify {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let identity = match settings.identity.as_ref().zip(files.identity.as_ref()) {
            Some(((cert_file, key_file), (cert, key))) => {
                Some(identity((cert_file, cert), (key_file, key), provider)?)
            }
            None => None,
        };
        Ok(Self {
            client_expiry: identity.as_ref().and_then(|identity| first_expiry(&identity.cert)),
            ca_expiry: first_expiry(&authorities),
            identity: identity.map(Arc::new),
            files,
            authorities,
            roots,
        })
    }
}

pub fn parse<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    x509_parser::parse_x509_certificate(der).ok().map(|(_, certificate)| certificate)
}

/// A server's own certificate in the bundle vouches only for itself. Version 1 has no way to say CA:TRUE.
pub fn can_be_root(certificate: &X509Certificate) -> bool {
    certificate.is_ca() || certificate.version() == X509Version::V1
}

pub type Dates = std::ops::RangeInclusive<SystemTime>;

pub fn dates(der: &CertificateDer) -> Option<Dates> {
    let validity = parse(der)?.validity().clone();
    let [from, to] = [validity.not_before, validity.not_after]
        .map(|time| SystemTime::UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0)));
    Some(from..=to)
}

pub fn shown(der: &CertificateDer) -> Option<Shown> {
    const MAX_NAMES: usize = 64;
    let (certificate, dates) = (parse(der)?, dates(der)?);
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(one_line(name)),
        GeneralName::IPAddress(bytes) => {
            let (v4, v6) =
                (<[u8; 4]>::try_from(bytes).map(IpAddr::from), <[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(v4.or(v6).ok()?.to_canonical().to_string())
        }
        _ => None,
    };
    let names: Vec<_> = alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(name).collect();
    Some(Shown {
        from: *dates.start(),
        to: *dates.end(),
        // Go before 1.15 took the common name where there was no other.
        names: (1..=MAX_NAMES).contains(&names.len()).then_some(names),
        is_automatic: certificate.issuer() == certificate.subject()
            && certificate.subject().to_string() == "O=etcd",
    })
}

fn first_expiry(chain: &[CertificateDer]) -> Option<SystemTime> {
    chain.iter().filter_map(dates).map(|dates| *dates.end()).min()
}

fn certificates(file: &File, text: &str) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    match chain {
        Ok(chain) if chain.is_empty() => {
            Err(file.error("it holds no certificate; give a PEM file with a BEGIN CERTIFICATE block"))
        }
        Ok(chain) if chain.iter().all(|der| parse(der).is_some()) => Ok(chain),
        _ => Err(file.error("a PEM block in it is cut short or damaged; copy the file again")),
    }
}

/// Pairs the two by hand, since rustls's own check refuses X.509 v1 certificates.
fn identity(
    cert: (&File, &str),
    key: (&File, &str),
    provider: &CryptoProvider,
) -> Result<CertifiedKey, FileError> {
    let chain = certificates(cert.0, cert.1)?;
    let (file, text) = key;
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(file.error("the key is encrypted; decrypt it with `openssl pkey`"));
    }
    // The parser's own errors may quote the key.
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| {
        file.error("it holds no whole private key; give a PEM file in PKCS#1, PKCS#8 or SEC1 form")
    })?;
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        file.error("the key is damaged or of another kind; use RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")
    })?;
    let leaf = chain.first().and_then(parse);
    if key.public_key().zip(leaf).is_some_and(|(public, leaf)| public.as_ref() != leaf.public_key().raw) {
        return Err(file.error(format!(
            "the key does not belong to the first certificate in {}; give a matching pair",
            cert.0.shown()
        )));
    }
    Ok(CertifiedKey::new(chain, key))
}
