//! The sources on etcd's other two listeners: the scrape, and knocks while the client port is mute.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;

use super::deadline::within;
use super::dial::Dialer;
use super::exposition::Reader;
use super::needs::Needs;
use super::web::{Miss, Request};
use super::{ErrorKind, Observer, Source};
use crate::config::Url;
use crate::health::{Contact, Observation, Port, Scrape};

/// A scrape costs etcd about 6 ms, and a healthy member's tells only its quota and start time.
const IDLE_SCRAPE_INTERVALS: u32 = 60;
/// On a slow machine, the cost of more scrapes would make a stuck etcd look busy.
const SHORTEST_SCRAPE_GAP: Duration = Duration::from_millis(500);
/// etcd's page is about 0.2 MiB, and ten times that with `--metrics=extensive`.
const MAX_SCRAPE_BYTES: usize = 16 << 20;

pub async fn scrape(observer: Arc<Observer>) {
    let policy = &observer.policy;
    loop {
        let turn = observer.turn();
        let url = observer.connection.metrics_or_endpoint();
        let result = fetch_metrics(&observer.dialer, url, policy.timeout).await;
        observer.count(Source::Metrics, turn.began, result.as_ref().err().map(Miss::kind)).await;
        let answered = !matches!(result, Err(Miss::NoConnection(_) | Miss::Silent));
        // Work is followed to its end, or it would excuse the next stall.
        let unsettled = !answered || result.as_ref().is_ok_and(|scrape| scrape.work().is_some());
        let observation = match result {
            Ok(scrape) => Observation::Scrape(scrape),
            Err(miss) => {
                Observation::ScrapeFailed(format!("etcd's metrics ({url}/metrics: {})", miss.describe()))
            }
        };
        observer.report(turn.began, observation).await;
        let pace = |needs: &Needs| {
            if needs.in_trouble() && (answered || !needs.mute) {
                // So that rates are known by the time that the first read times out.
                policy.interval.max(SHORTEST_SCRAPE_GAP).min(policy.timeout / 3)
            } else if needs.in_trouble() || needs.denial().is_some() || unsettled {
                policy.interval
            } else {
                policy.interval * IDLE_SCRAPE_INTERVALS
            }
        };
        observer.rest(turn, pace).await;
        if observer.connection.separate_metrics().is_none() {
            // Each attempt would only add to the queue of a port that accepts nothing yet.
            observer.until(|needs| !needs.mute).await;
        }
    }
}

pub async fn fetch_metrics(dialer: &Dialer, url: &Url, timeout: Duration) -> Result<Scrape, Miss> {
    let mut reader = Reader::default();
    let mut request = Request::new(dialer, url, "/metrics");
    let status = within(timeout, request.stream(MAX_SCRAPE_BYTES, |chunk| reader.feed(chunk))).await;
    match status.ok_or_else(|| request.timed_out())?? {
        StatusCode::OK => reader.finish().ok_or_else(|| Miss::Failed("these are not etcd's metrics".into())),
        status => Err(Miss::Failed(format!("HTTP status {}", status.as_u16()))),
    }
}

pub async fn knock(dialer: &Dialer, port: Port, url: &Url, timeout: Duration) -> Contact {
    // Neither path touches the backend, as `/metrics` and `/version` can.
    let path = if port == Port::Peer { "/members" } else { "/" };
    Request::new(dialer, url, path).knock(timeout).await
}

pub async fn watch(observer: Arc<Observer>, port: Port, url: Url) {
    loop {
        observer.until(|needs| needs.mute).await;
        let turn = observer.turn();
        let contact = knock(&observer.dialer, port, &url, observer.policy.timeout).await;
        let error = match contact {
            Contact::Answered => None,
            Contact::Rejected(_) => Some(ErrorKind::Denied),
            Contact::Refused | Contact::Unreachable(_) | Contact::TimedOut => Some(ErrorKind::Connect),
            _ => Some(ErrorKind::Timeout),
        };
        observer.count(Source::Ports, turn.began, error).await;
        observer.report(turn.began, Observation::Port(port, contact)).await;
        observer.rest(turn, |_| observer.policy.interval).await;
    }
}
