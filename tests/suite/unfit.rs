//! A member that serves old connections and no new one is not ready, and is not restarted.

use std::net::TcpStream;

use crate::lab::member::Member;
use crate::lab::pki::{P256, Pki, SERVER};
use crate::lab::sidecar::{Sidecar, WEDGE_DEADLINE, serve, url_flags};
use crate::lab::{endure, free_port};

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
fn a_connection_limit_is_no_freeze_even_with_no_other_port_to_ask() {
    let mut member = Member::new("single");
    member.descriptors = Some(300);
    member.start();
    let ([endpoint, _, peer], wrong) =
        (url_flags(&member), format!("--metrics-url=127.0.0.1:{}", free_port()));
    let sidecars =
        [vec![&endpoint], vec![&endpoint, &peer, &wrong]].map(|flags| Sidecar::start(serve().args(flags)));
    sidecars.iter().for_each(Sidecar::expect_serving);
    let address = member.client_url.trim_start_matches("http://");
    let _idle: Vec<_> = (0..200).map(|_| TcpStream::connect(address).unwrap()).collect();
    // The pause costs the sidecars the connections that they hold.
    member.freeze();
    sidecars.iter().for_each(|sidecar| sidecar.expect("stalled", ""));
    member.thaw();
    sidecars.iter().for_each(|sidecar| sidecar.expect("unfit", "takes no new connection"));
    let watches = sidecars.each_ref().map(|sidecar| sidecar.watch("/livez"));
    endure(WEDGE_DEADLINE * 2);
    watches.into_iter().for_each(|livez| livez.assert_never_failed());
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
