//! Certificates that keep new connections out, or soon will. Open ones outlive them.

use std::time::SystemTime;

use super::case::Case;
use super::catalogue::{Finding, Problem, Step, advice, step};
use super::warnings::{EXPIRY_NOTICE, Warning};
use crate::cluster::MemberView;
use crate::config::Url;
use crate::model::{Certificate, Port, Shown};

pub fn findings(case: &Case) -> Vec<Finding> {
    let finding = |is_invalid, member_id, cause| {
        let problem = if is_invalid { Problem::CertificateInvalid } else { Problem::CertificateExpiring };
        Finding { problem, member_id, cause, steps: renewal() }
    };
    let mut findings = Vec::new();
    for warning in &case.expiring {
        if let Warning::Expiry { certificate: Certificate::Client | Certificate::Ca, has_passed, .. } =
            warning
        {
            // A bundle may keep an old CA beside its successor.
            let is_invalid =
                *has_passed && matches!(warning, Warning::Expiry { certificate: Certificate::Client, .. });
            findings.push(finding(is_invalid, case.cluster.local_id, warning.to_string()));
        }
    }
    let unlisted = case.cluster.own().is_none().then_some(&case.cluster.local);
    for view in case.cluster.members.iter().chain(unlisted) {
        for (port, kind) in [(Port::Client, "server"), (Port::Peer, "peer")] {
            let Some(shown) = checked(case, view, port) else { continue };
            let is_expiring = shown.to <= case.now + EXPIRY_NOTICE;
            let fault = fault(case, view, port);
            if fault.is_some() || is_expiring {
                let what = fault.clone().unwrap_or_else(|| format!("expires at {}", date(shown.to)));
                let (id, owner) = match view.member.id {
                    0 => (case.cluster.local_id, case.own_name()),
                    id => (Some(id), view.member.label()),
                };
                findings.push(finding(
                    fault.is_some(),
                    id,
                    format!("the {kind} certificate of {owner} {what}; renew it"),
                ));
            }
        }
    }
    findings.sort_by_key(|finding| finding.problem != Problem::CertificateInvalid);
    findings
}

/// To rejoin, it must show a valid certificate, and get one from enough of its peers.
pub fn obstacle(case: &Case) -> Option<String> {
    let faults: Vec<_> =
        case.cluster.voters().filter_map(|view| Some((view, fault(case, view, Port::Peer)?))).collect();
    let leaves_quorum = case.cluster.voters().count() - faults.len() >= case.cluster.quorum();
    let matters = |view: &MemberView| case.cluster.is_local(view) || view.is_leader() || !leaves_quorum;
    let (view, fault) = faults.into_iter().find(|(view, _)| matters(view))?;
    Some(format!("the peer certificate of {} {fault}", view.member.label()))
}

/// Not what `--auto-tls` and `--peer-auto-tls` make, which nobody verifies.
fn checked<'a>(case: &Case, view: &'a MemberView, port: Port) -> Option<&'a Shown> {
    view.sample.certificates.get(&port).filter(|shown| !shown.is_automatic && !case.cluster.is_foreign(view))
}

fn fault(case: &Case, view: &MemberView, port: Port) -> Option<String> {
    let shown = checked(case, view, port)?;
    let urls = if port == Port::Peer { &view.member.peer_urls } else { &view.member.client_urls };
    let urls = urls
        .iter()
        .filter_map(|url| Url::parse(url, false).ok())
        .filter(|url| url.tls && url.port().is_some());
    let hosts: Vec<_> = urls.map(|url| url.host().to_owned()).collect();
    if shown.to < case.now {
        Some(format!("expired at {}", date(shown.to)))
    } else if case.now < shown.from {
        Some(format!("is not valid before {}", date(shown.from)))
    } else {
        // With SRV records, the name to verify is the domain's.
        let is_named =
            hosts.is_empty() || case.identity.uses_discovery || hosts.iter().any(|host| shown.is_for(host));
        (!is_named).then(|| format!("is not for {}", hosts.join(" or ")))
    }
}

fn date(at: SystemTime) -> impl std::fmt::Display {
    humantime::format_rfc3339_seconds(at)
}

fn renewal() -> Vec<Step> {
    let names = "etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client";
    vec![
        step(
            "Check that member's clock, then issue a new one and write it over the old. Under kubeadm, on its node, for all but the CA:",
            format!("for name in {names}; do kubeadm certs renew $name; done"),
        ),
        advice(
            "Restart no member before that: etcd and the sidecar pick up new certificates by themselves. For a new CA, restart one at a time.",
        ),
    ]
}
