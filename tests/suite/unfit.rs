//! A member that serves old connections and no new one is not ready, and is not restarted.

use std::net::TcpStream;

use crate::lab::member::Member;
use crate::lab::pki::{P256, Pki, SERVER};
use crate::lab::sidecar::Sidecar;

#[test]
fn a_server_certificate_outside_its_dates_is_unfit_until_it_is_renewed() {
    let pki = Pki::new(P256);
    let member = Member::single(|member| pki.secure(member));
    let early = Sidecar::with(&member, &pki.flags("vitals"));
    early.expect_serving();
    let livez = early.watch("/livez");
    for (dates, reason) in [([2001, 2002], "has expired"), ([2101, 2102], "is not valid yet")] {
        pki.issue_for_years("server", dates, SERVER);
        early.expect("unfit", reason);
        assert_eq!(
            ["/readyz/new_connections", "/readyz?exclude=new_connections"].map(|it| early.code(it)),
            [503, 200]
        );
        Sidecar::with(&member, &pki.flags("vitals")).expect("unfit", reason);
        pki.issue("server", "ca", 365, SERVER);
        early.expect_serving();
    }
    livez.assert_never_failed();
}

#[test]
fn a_member_at_its_connection_limit_is_unfit_until_clients_leave() {
    let mut member = Member::new("single");
    member.descriptors = Some(300);
    member.start();
    let early = Sidecar::serving(&member);
    let livez = early.watch("/livez");
    let address = member.client_url.trim_start_matches("http://");
    let idle: Vec<_> = (0..200).map(|_| TcpStream::connect(address).unwrap()).collect();
    early.expect("unfit", "takes no new connection");
    Sidecar::beside(&member).expect_lasting("unfit", "takes no new connection");
    early.expect("unfit", "takes no new connection");
    drop(idle);
    early.expect_serving();
    livez.assert_never_failed();
}
