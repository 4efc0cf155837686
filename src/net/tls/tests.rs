//! The verifier against `openssl verify`, on the chains that only our own walk accepts.

use std::process::Command;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use rcgen::*;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;

use super::material::{Files, Material};
use super::verify::Verifier;
use crate::config::{File, TlsSettings};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trait {
    NoAuthority,
    PathLength(u8),
    SignsCertificates,
    SignsOnlyData,
    ForServers,
    ForClients,
    Expired,
    NotYetValid,
    UnknownExtension { is_critical: bool },
    ExcludesOurName,
    SignedByAStranger,
}
use Trait::*;

/// From the root down. The last is the server's, and is marked CA:TRUE.
fn chains() -> impl Strategy<Value = Vec<Option<Trait>>> {
    let of_any = [ForServers, ForClients, Expired, NotYetValid, UnknownExtension { is_critical: true }];
    let of_any = [&of_any[..], &[UnknownExtension { is_critical: false }]].concat();
    let of_issuers =
        [NoAuthority, PathLength(0), PathLength(1), SignsCertificates, SignsOnlyData, ExcludesOurName];
    let root = [&of_any[..], &of_issuers].concat();
    let sometimes = |traits: &[&[Trait]]| prop::option::weighted(0.4, select(traits.concat()));
    let links = prop::collection::vec(sometimes(&[&root, &[SignedByAStranger]]), 0..4);
    (sometimes(&[&root]), links, sometimes(&[&of_any, &[SignedByAStranger]]))
        .prop_map(|(root, links, server)| [vec![root], links, vec![server]].concat())
}

fn params(depth: usize, with: Option<Trait>) -> CertificateParams {
    let mut params = CertificateParams::new(["etcd.test".into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, format!("depth {depth}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    match with {
        Some(NoAuthority) => params.is_ca = IsCa::ExplicitNoCa,
        Some(PathLength(most)) => params.is_ca = IsCa::Ca(BasicConstraints::Constrained(most)),
        Some(SignsCertificates) => params.key_usages = vec![KeyUsagePurpose::KeyCertSign],
        Some(SignsOnlyData) => params.key_usages = vec![KeyUsagePurpose::DigitalSignature],
        Some(ForServers) => params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth],
        Some(ForClients) => params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
        Some(Expired) => params.not_after = date_time_ymd(2001, 1, 1),
        Some(NotYetValid) => params.not_before = date_time_ymd(4000, 1, 1),
        Some(UnknownExtension { is_critical }) => {
            params.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0])];
            params.custom_extensions[0].set_criticality(is_critical);
        }
        Some(ExcludesOurName) => {
            let excluded_subtrees = vec![GeneralSubtree::DnsName("etcd.test".into())];
            params.name_constraints =
                Some(NameConstraints { permitted_subtrees: Vec::new(), excluded_subtrees });
        }
        Some(SignedByAStranger) | None => {}
    }
    params
}

fn issue(chain: &[Option<Trait>]) -> Vec<Certificate> {
    let keys: Vec<_> = chain.iter().map(|_| KeyPair::generate().unwrap()).collect();
    let stranger = KeyPair::generate().unwrap();
    let issue = |depth: usize| {
        let above = depth.saturating_sub(1);
        let key = if chain[depth] == Some(SignedByAStranger) { &stranger } else { &keys[above] };
        params(depth, chain[depth]).signed_by(&keys[depth], &Issuer::new(params(above, chain[above]), key))
    };
    (0..chain.len()).map(|depth| issue(depth).unwrap()).collect()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_server_certificate_marked_as_an_authority_is_trusted_when_openssl_trusts_it(chain in chains()) {
        let (certificates, folder) = (issue(&chain), tempfile::tempdir().unwrap());
        let [root, links @ .., server] = &certificates[..] else { unreachable!() };
        let served: String = certificates[1..].iter().map(Certificate::pem).collect();
        for (name, pem) in [("root", root.pem()), ("served", served), ("server", server.pem())] {
            std::fs::write(folder.path().join(name), pem).unwrap();
        }
        let verify = "verify -purpose sslserver -verify_hostname etcd.test -CAfile root -untrusted served server";
        let openssl = Command::new("openssl").args(verify.split(' ')).current_dir(&folder).output().unwrap();

        let cacert = Some(File { path: folder.path().join("root"), origin: String::new() });
        let (settings, provider) = (TlsSettings { cacert, ..TlsSettings::default() }, rustls::crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            trust: Some(Arc::new(Material::parse(Files::read(&settings).unwrap(), &settings, &provider).unwrap())),
            other_names: Vec::new(),
            algorithms: provider.signature_verification_algorithms,
            shown: Default::default(),
        };
        let links: Vec<_> = links.iter().rev().map(|link| link.der().clone()).collect();
        let ours = verifier.verify_server_cert(server.der(), &links, &"etcd.test".try_into().unwrap(), &[], UnixTime::now());
        prop_assert_eq!(ours.is_ok(), openssl.status.success(), "{:?}, {:?}", ours, openssl);
    }
}
