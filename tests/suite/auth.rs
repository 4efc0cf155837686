//! Logging in: lazily, seldom, and again when needed.

use crate::lab::admin::ROOT_PASSWORD;
use crate::lab::member::{Member, version};
use crate::lab::pki::{CLIENT, P256, Pki};
use crate::lab::sidecar::Sidecar;
use crate::lab::{until, until_true};

const PASSWORD: &str = "correct horse";
const LOGINS: &str = r#"sample_duration_seconds_count{source="login"}"#;

fn quick_hashes(member: &mut Member) {
    member.flag("--bcrypt-cost=4");
}

fn logged_in(member: &Member, user: &str, password: &str) -> Sidecar {
    std::fs::write(member.path("password"), format!("{password}\r\n")).unwrap();
    Sidecar::with(
        member,
        &[
            format!("--user={user}"),
            format!("--password-file={}", member.path("password")),
            "--log-level=trace".into(),
        ],
    )
}

/// In these versions a user other than root gets no Status, and so relies on second-hand evidence.
fn status_is_for_root_only() -> bool {
    matches!(version(), (4, 42..=45) | (5, 28..=31) | (6, 0..=11))
}

#[test]
fn it_logs_in_only_once_auth_is_on_and_again_after_a_restart() {
    let mut member = Member::single(quick_hashes);
    let sidecar = logged_in(&member, "root", ROOT_PASSWORD);
    sidecar.expect_serving();
    let readyz = sidecar.watch("/readyz");
    assert_eq!(sidecar.metric(LOGINS), 0.0);
    member.admin().enable_auth(PASSWORD);
    sidecar.expect_metric(LOGINS, 1.0);
    let index = || member.metric("etcd_server_proposals_committed_total").unwrap();
    let before = index();
    sidecar.take_samples("linearizable_read", 10);
    assert_eq!((sidecar.metric(LOGINS), sidecar.metric("second_hand"), index()), (1.0, 0.0, before));
    readyz.assert_never_failed();

    member.kill();
    member.start();
    until_true("no new login", || sidecar.metric(LOGINS) >= 2.0);
    sidecar.expect_serving();
    sidecar.expect_metric("second_hand", 0.0);
    assert!(!(sidecar.log() + &sidecar.get("/statusz").1).contains(ROOT_PASSWORD));
}

#[test]
fn an_expired_token_is_renewed_with_no_unready_moment() {
    let pki = Pki::new("-algorithm RSA");
    let token = format!("--auth-token=jwt,priv-key={},sign-method=RS256,ttl=2s", pki.path("ca.key"));
    let member = Member::single(|member| quick_hashes(member.flag(token)));
    member.admin().enable_auth(PASSWORD);
    let sidecar = logged_in(&member, "root", ROOT_PASSWORD);
    sidecar.expect_serving();
    let readyz = sidecar.watch("/readyz");
    until_true("too few logins", || sidecar.metric(LOGINS) >= 3.0);
    assert_eq!(sidecar.metric(r#"sample_errors_total{kind="denied",source="login"}"#), 0.0);
    readyz.assert_never_failed();
}

#[test]
fn a_user_with_no_permissions_is_enough() {
    let mut member = Member::single(quick_hashes);
    member.admin().enable_auth(PASSWORD);
    let sidecar = logged_in(&member, "vitals", PASSWORD);
    sidecar.expect_serving();
    sidecar.take_samples("linearizable_read", 4);
    assert_eq!(sidecar.metric("second_hand") == 1.0, status_is_for_root_only());
    member.auth = true;
    member.start_defrag();
    sidecar.expect_lasting("busy", "defragmenting");
    member.end_delay();
    sidecar.expect_serving();
    assert_eq!(sidecar.metric(LOGINS), 1.0);
}

#[test]
fn a_certificates_common_name_needs_no_login() {
    let pki = Pki::new(P256);
    pki.issue("root", "ca", 365, CLIENT);
    pki.issue("nobody", "ca", 365, CLIENT);
    let member = Member::single(|member| pki.secure(member));
    member.admin().enable_auth(PASSWORD);
    for name in ["root", "vitals", "nobody"] {
        let sidecar = Sidecar::with(&member, &pki.flags(name));
        sidecar.expect_serving();
        sidecar.take_samples("linearizable_read", 2);
        assert_eq!(
            sidecar.metric("second_hand") == 1.0,
            name != "root" && status_is_for_root_only(),
            "{name}"
        );
    }
}

#[test]
fn a_wrong_password_backs_off_until_it_is_corrected() {
    let member = Member::single(quick_hashes);
    member.admin().enable_auth(PASSWORD);
    let sidecar = logged_in(&member, "root", "wrong horse");
    sidecar.expect_warning("cannot log in: etcdserver: authentication failed");
    sidecar.expect_warning("second-hand evidence");
    sidecar.expect_serving();
    sidecar.take_samples("serializable_read", 30);
    assert!(sidecar.metric(LOGINS) <= sidecar.samples("serializable_read").log2() + 1.0);
    assert!(!(sidecar.log() + &sidecar.get("/statusz").1).contains("horse"));
    std::fs::write(member.path("password"), ROOT_PASSWORD).unwrap();
    until(|| {
        Some(sidecar.status()["warnings"].to_string()).filter(|warnings| warnings != "[]").map_or(Ok(()), Err)
    });
    assert_eq!(sidecar.metric("second_hand"), 0.0);
}
