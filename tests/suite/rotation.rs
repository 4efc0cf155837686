//! Certificates change under a running sidecar, with no unready moment.

use std::os::unix::fs::symlink;

use crate::lab::member::Member;
use crate::lab::pki::{CLIENT, P256, Pki, SERVER};
use crate::lab::sidecar::{Sidecar, serve, url_flags};

fn expiry(certificate: &str) -> String {
    format!("certificate_expiry_timestamp_seconds{{certificate=\"{certificate}\"}}")
}

/// With only the endpoint, so that no second-hand evidence can hide a gap.
fn serving(member: &Member, flags: Vec<String>) -> Sidecar {
    let sidecar = Sidecar::start(serve().arg(&url_flags(member)[0]).arg("--timeout=4s").args(flags));
    sidecar.expect_serving();
    sidecar
}

#[test]
fn files_rewritten_in_place_are_adopted_once_whole() {
    let pki = Pki::new(P256);
    let mut member = Member::single(|member| pki.secure(member));
    let sidecar = serving(&member, pki.flags("vitals"));
    let readyz = sidecar.watch("/readyz");
    for (certificate, name) in [("client", "vitals"), ("ca", "ca"), ("server", "server")] {
        sidecar.expect_metric(&expiry(certificate), pki.expiry(name));
    }
    assert_eq!(sidecar.status()["warnings"].to_string(), "[]");

    pki.issue("next", "ca", 29, CLIENT);
    pki.issue("server", "ca", 28, SERVER);
    pki.write("vitals.crt", &pki.read("next.crt")[..200]);
    sidecar.expect_warning("cut short");
    pki.write("vitals.crt", pki.read("next.crt"));
    sidecar.expect_warning("the key does not belong");
    readyz.assert_never_failed();
    sidecar.until_scraped();
    // A new connection shows that the last good identity is still there.
    member.kill();
    member.start();
    sidecar.expect_metric("etcd_restarts_total", 1.0);
    sidecar.expect_serving();

    let readyz = sidecar.watch("/readyz");
    pki.write("vitals.key", pki.read("next.key"));
    sidecar.expect_metric(&expiry("client"), pki.expiry("next"));
    sidecar.expect_metric(&expiry("server"), pki.expiry("server"));
    sidecar.expect_warning("the client certificate expires at");
    sidecar.expect_warning("the server certificate expires at");
    assert_eq!(sidecar.status()["warnings"].as_array().unwrap().len(), 2);
    readyz.assert_never_failed();
}

#[test]
fn a_secrets_symlink_swap_is_followed_and_a_refused_identity_is_not_used() {
    let (pki, stranger) = (Pki::new(P256), Pki::new(P256));
    let member = Member::single(|member| pki.secure(member));
    let publish = |folder: &str, from: &Pki, name: &str| {
        std::fs::create_dir(pki.path(folder)).unwrap();
        for kind in ["crt", "key"] {
            pki.write(&format!("{folder}/tls.{kind}"), from.read(&format!("{name}.{kind}")));
        }
        symlink(folder, pki.path("..new")).unwrap();
        std::fs::rename(pki.path("..new"), pki.path("..data")).unwrap();
    };
    publish("..1", &pki, "vitals");
    for file in ["tls.crt", "tls.key"] {
        symlink(format!("..data/{file}"), pki.path(file)).unwrap();
    }
    let sidecar = serving(&member, pki.flags("tls"));
    let readyz = sidecar.watch("/readyz");
    publish("..2", &stranger, "vitals");
    sidecar.expect_warning("only the connection made earlier still works");
    pki.issue("next", "ca", 100, CLIENT);
    publish("..3", &pki, "next");
    sidecar.expect_metric(&expiry("client"), pki.expiry("next"));
    crate::lab::until_true("a warning remains", || sidecar.status()["warnings"] == serde_json::json!([]));
    readyz.assert_never_failed();
}
