//! Whatever etcdctl accepts, the sidecar accepts, and nothing that it cannot trust.

use crate::lab::cluster::Cluster;
use crate::lab::member::{Member, etcdctl};
use crate::lab::pki::{AUTHORITY, CLIENT, P256, Pki, SERVER};
use crate::lab::process::{output, run};
use crate::lab::sidecar::{Sidecar, serve, url_flags};
use crate::lab::strace::Delay;

const RSA: &str = "-algorithm RSA";

/// With only the endpoint, so that no second-hand evidence can stand in.
#[track_caller]
fn both_accept(member: &Member, flags: &[String]) {
    let get = ["--insecure-transport=false", "get", "key"];
    run(etcdctl().arg(format!("--endpoints={}", member.client_url)).args(flags).args(get));
    let sidecar = Sidecar::start(serve().arg(&url_flags(member)[0]).args(flags));
    sidecar.expect_serving();
    assert_eq!(sidecar.metric("second_hand"), 0.0);
}

#[track_caller]
fn secured_and_accepted(pki: &Pki) {
    both_accept(&Member::single(|member| pki.secure(member)), &pki.flags("vitals"));
}

#[track_caller]
fn secured_and_distrusted(pki: &Pki) {
    let member = Member::single(|member| pki.secure(member));
    Sidecar::start(serve().arg(&url_flags(&member)[0]).args(pki.flags("vitals")))
        .expect("unknown", "no authority that we trust vouches for etcd's certificate; check --cacert");
}

#[test]
fn every_kind_and_form_of_key() {
    let curve = |name| format!("-algorithm EC -pkeyopt ec_paramgen_curve:{name}");
    for (algorithm, traditional) in [
        (RSA.into(), "RSA"),
        (curve("P-256"), "EC"),
        (curve("P-384"), "EC"),
        (curve("P-521"), "EC"),
        ("-algorithm ED25519".into(), ""),
    ] {
        let pki = Pki::new(&algorithm);
        let member = Member::single(|member| pki.secure(member));
        assert!(pki.read("vitals.key").contains("BEGIN PRIVATE KEY"));
        both_accept(&member, &pki.flags("vitals"));
        if !traditional.is_empty() {
            pki.write("vitals.key", pki.openssl("pkey -traditional -in vitals.key"));
            assert!(pki.read("vitals.key").contains(&format!("BEGIN {traditional} PRIVATE KEY")));
            both_accept(&member, &pki.flags("vitals"));
        }
    }
}

#[test]
fn a_version_1_client_certificate() {
    let pki = Pki::new(RSA);
    // From OpenSSL 3.2 only `req -x509v1` makes one.
    pki.issue("vitals", "ca", 365, "");
    let is_v1 = || pki.openssl("x509 -noout -text -in vitals.crt").contains("Version: 1 ");
    if !is_v1() {
        pki.openssl("req -config /dev/null -x509v1 -key vitals.key -subj /CN=vitals -CA ca.crt -CAkey ca.key -out vitals.crt");
    }
    assert!(is_v1());
    secured_and_accepted(&pki);
}

#[test]
fn a_server_certificate_marked_as_an_authority() {
    for issuer in ["server", "ca"] {
        let pki = Pki::new(P256);
        pki.issue("server", issuer, 365, &format!("{SERVER}\nbasicConstraints=critical,CA:TRUE"));
        pki.join("ca.crt", &["ca.crt", &format!("{issuer}.crt")]);
        secured_and_accepted(&pki);
    }
}

/// ca, upper, lower, and a server certificate marked CA:TRUE that is served with the two between.
fn marked_server_under(upper: &str) -> Pki {
    let pki = Pki::new("-algorithm EC -pkeyopt ec_paramgen_curve:P-384");
    pki.issue("upper", "ca", 365, upper);
    pki.issue("lower", "upper", 365, AUTHORITY);
    pki.issue("server", "lower", 365, &format!("{SERVER}\nbasicConstraints=critical,CA:TRUE"));
    pki.join("server.crt", &["server.crt", "lower.crt", "upper.crt"]);
    pki
}

#[test]
fn a_server_certificate_marked_as_an_authority_under_intermediates() {
    secured_and_accepted(&marked_server_under("basicConstraints=critical,CA:TRUE,pathlen:1"));
}

#[test]
fn an_intermediate_that_may_not_sign_such_a_certificate_is_not_trusted() {
    for upper in [
        "basicConstraints=CA:FALSE",
        "basicConstraints=CA:TRUE\n1.2.3.4=critical,ASN1:NULL",
        "basicConstraints=CA:TRUE,pathlen:0",
        "basicConstraints=CA:TRUE\nkeyUsage=digitalSignature",
        "basicConstraints=CA:TRUE\nextendedKeyUsage=clientAuth",
        "basicConstraints=CA:TRUE\nnameConstraints=critical,permitted;IP:192.0.2.0/255.255.255.0",
    ] {
        secured_and_distrusted(&marked_server_under(upper));
    }
}

#[test]
fn a_signature_by_sha1_is_not_trusted() {
    let pki = Pki::new(RSA);
    pki.issue("server", "ca", 365, &format!("{SERVER}\nbasicConstraints=critical,CA:TRUE"));
    pki.openssl(
        "x509 -req -sha1 -in server.csr -CA ca.crt -CAkey ca.key -extfile extensions -out server.crt",
    );
    secured_and_distrusted(&pki);
}

#[test]
fn a_certificate_in_the_bundle_that_is_no_authority_vouches_only_for_itself() {
    let pki = Pki::new(P256);
    pki.issue("server", "server", 365, SERVER);
    pki.issue("pinned", "pinned", 365, SERVER);
    pki.join("ca.crt", &["ca.crt", "server.crt", "pinned.crt"]);
    secured_and_accepted(&pki);
    pki.issue("server", "pinned", 365, SERVER);
    secured_and_distrusted(&pki);
}

#[test]
fn intermediates_and_a_bundle() {
    let pki = Pki::new(P256);
    pki.issue("middle", "ca", 365, AUTHORITY);
    for (name, extensions) in [("server", SERVER), ("vitals", CLIENT)] {
        pki.issue(name, "middle", 365, extensions);
        pki.join(&format!("{name}.crt"), &[&format!("{name}.crt"), "middle.crt"]);
    }
    pki.issue("other", "other", 365, AUTHORITY);
    pki.join("ca.crt", &["other.crt", "ca.crt"]);
    secured_and_accepted(&pki);
}

#[test]
fn one_file_with_crlf_and_text_above_the_blocks() {
    let pki = Pki::new(P256);
    let member = Member::single(|member| pki.secure(member));
    let parameters = pki.openssl("ecparam -name prime256v1");
    let both = format!(
        "Bag Attributes\n{parameters}{}{}",
        pki.read("vitals.key"),
        pki.openssl("x509 -text -in vitals.crt")
    );
    pki.write("both.pem", both.replace('\n', "\r\n"));
    pki.write("ca.pem", pki.openssl("x509 -text -in ca.crt").replace('\n', "\r\n"));
    let flags = [("cacert", "ca.pem"), ("cert", "both.pem"), ("key", "both.pem")]
        .map(|(flag, file)| format!("--{flag}={}", pki.path(file)));
    both_accept(&member, &flags);
    Sidecar::start(serve().arg(&url_flags(&member)[0]).args(&flags[..2])).expect_serving();
}

#[test]
fn auto_tls_needs_the_explicit_skip() {
    let member = Member::single(|member| _ = member.use_tls().flag("--auto-tls=true"));
    both_accept(&member, &["--insecure-skip-tls-verify".into()]);
    Sidecar::start(serve().arg(&url_flags(&member)[0])).expect("unknown", "--insecure-skip-tls-verify");
}

#[test]
fn tls_to_a_plain_port_is_explained() {
    let member = Member::single(|_| ());
    Sidecar::start(serve().arg(url_flags(&member)[0].replace("http", "https")))
        .expect("unknown", "use http://");
}

#[test]
fn another_name_needs_the_override_or_etcds_word_for_it() {
    let pki = Pki::new(P256);
    pki.issue("server", "ca", 365, "subjectAltName=DNS:etcd.test");
    let member = Member::single(|member| pki.secure(member));
    let command = || {
        let mut command = serve();
        command.arg(&url_flags(&member)[0]).args(pki.flags("vitals"));
        command
    };
    Sidecar::start(&mut command()).expect("unknown", "--tls-server-name");
    Sidecar::start(command().arg("--tls-server-name=wrong.test")).expect("unknown", "--tls-server-name");
    Sidecar::start(command().arg("--tls-server-name=etcd.test")).expect_serving();
    Sidecar::start(command().env("ETCD_ADVERTISE_CLIENT_URLS", "https://etcd.test:2379")).expect_serving();
}

#[test]
fn a_server_from_another_authority_of_the_same_name_is_not_trusted() {
    let (pki, stranger) = (Pki::new(P256), Pki::new(P256));
    for extensions in [SERVER.into(), format!("{SERVER}\nbasicConstraints=critical,CA:TRUE")] {
        pki.issue("server", "ca", 365, &extensions);
        let member = Member::single(|member| pki.secure(member));
        let wrong_ca = format!("--cacert={}", stranger.path("ca.crt"));
        Sidecar::start(serve().arg(&url_flags(&member)[0]).args(pki.flags("vitals")).arg(wrong_ca))
            .expect("unknown", "check --cacert");
    }
}

#[test]
fn all_three_listeners_may_be_tls_and_the_peer_port_may_reject_us() {
    let (pki, peers) = (Pki::new(P256), Pki::new(P256));
    let mut cluster = Cluster::plan(2, |member| {
        member.peer_url = member.peer_url.replace("http", "https");
        member.metrics_url = member.metrics_url.replace("http", "https");
        pki.secure(member);
        peers.secure_listener(member, "peer-");
    })
    .started();
    let sidecar = Sidecar::with(&cluster[0], &pki.flags("vitals"));
    let [endpoint, _, peer] = url_flags(&cluster[0]);
    let peer_only = Sidecar::start(serve().args([endpoint, peer]).args(pki.flags("vitals")));
    [&sidecar, &peer_only].into_iter().for_each(Sidecar::expect_serving);
    sidecar.expect_metric("db_quota_bytes", 2147483648.0);

    // The peer port shakes hands even while etcd loads, so its rejection shows life and no more.
    cluster.power_cut();
    let slow_load = Delay::read(cluster[0].wal());
    cluster[0].start_with(Some(slow_load));
    sidecar.expect("loading", "loading its data");
    peer_only.expect("unknown", "bound and silent");
    let watches = [sidecar.watch("/livez"), peer_only.watch("/livez")];
    cluster[0].end_delay();
    sidecar.expect_lasting("no_quorum", "waiting for quorum");
    cluster[1].start();
    [&sidecar, &peer_only].into_iter().for_each(Sidecar::expect_serving);
    watches.into_iter().for_each(|livez| livez.assert_never_failed());
}

#[test]
fn bad_pem_files_exit_2_and_are_named() {
    let pki = Pki::new(P256);
    pki.write("half.crt", &pki.read("vitals.crt")[..200]);
    pki.write("huge.crt", pki.read("ca.crt").repeat(3000));
    pki.openssl("pkey -in vitals.key -aes128 -passout pass:word -out locked.key");
    for (flag, file, problem) in [
        ("cert", "half.crt", "a PEM block in it is cut short"),
        ("cacert", "vitals.key", "it holds no certificate"),
        ("cacert", "huge.crt", "it is larger than 1 MiB"),
        ("key", "vitals.crt", "it holds no whole private key"),
        ("key", "locked.key", "the key is encrypted"),
        ("key", "server.key", "the key does not belong to the first certificate"),
        ("key", "absent.key", "cannot read it"),
    ] {
        let output = output(serve().args(pki.flags("vitals")).arg(format!("--{flag}={}", pki.path(file))));
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(message.contains(&format!("--{flag} {}: {problem}", pki.path(file))), "{message}");
    }
}
