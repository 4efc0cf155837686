//! A member whose configured peer URLs are not those in the member list.

use super::case::Case;
use super::catalogue::{Finding, Problem, advice, step};
use crate::config::Url;

pub fn finding(case: &Case) -> Option<Finding> {
    let (own, moved) = (case.cluster.own()?, case.cluster.moved.as_ref()?);
    let (configured, listed) = (case.identity.peer_urls.join(","), own.member.peer_urls.join(","));
    let id = format!("{:x}", own.member.id);
    // etcd ignores the setting once it has data, so after a `member update` it is the setting that is old.
    let is_loopback =
        |urls: &[String]| urls.iter().any(|url| Url::parse(url, false).is_ok_and(|url| url.is_local()));
    let cuts_it_off = is_loopback(&case.identity.peer_urls)
        && !case.cluster.members.iter().all(|it| is_loopback(&it.member.peer_urls));
    let steps = vec![if moved.listed.is_bound() || !moved.configured.is_bound() || cuts_it_off {
        advice(format!(
            "If {listed} is right, correct initial-advertise-peer-urls. If it has moved, run this again once it listens on {configured}."
        ))
    } else {
        step(
            format!(
                "It answers on the first, and on the second we get: {}. If its peers fare no better, tell them where it is:",
                moved.listed
            ),
            case.etcdctl(
                Some(own.member.id),
                &["member", "update", &id, &format!("--peer-urls={configured}")],
            ),
        )
    }];
    let cause =
        format!("{} is configured for {configured}, and the member list has {listed}.", own.member.label());
    Some(Finding { problem: Problem::AddressChanged, member_id: Some(own.member.id), cause, steps })
}

pub fn obstacle(case: &Case) -> Option<String> {
    let (own, moved) = (case.cluster.own()?, case.cluster.moved.as_ref()?);
    (!moved.listed.is_bound())
        .then(|| format!("its peers have it at {}: {}", own.member.peer_urls.join(","), moved.listed))
}
