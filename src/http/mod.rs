//! The routes. They answer from memory, and hold no policy.

mod page;
mod probes;
mod query;
mod server;
mod statusz;

use std::sync::Arc;

use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use crate::health::Probe;
use crate::monitor::Monitor;
use crate::observe::SurveyBell;
use query::Query;
pub use server::{bind, serve};

type Shared = State<Arc<Monitor>>;

/// Carries the state and its reason, and tells `etcd-vitals probe` that a sidecar has answered.
pub const VERDICT_HEADER: &str = "etcd-vitals-verdict";
/// Says which member the verdict is about.
pub const ENDPOINT_HEADER: &str = "etcd-vitals-endpoint";

pub fn routes(monitor: Arc<Monitor>, bell: SurveyBell) -> Router {
    let safe_to_stop = move |State(monitor): Shared| {
        let asked = bell.ring();
        async move { (about(&monitor), probes::safe_to_stop(monitor.safe_to_stop(asked).await)) }
    };
    let mut router = Router::new()
        .route("/", get(async |State(monitor): Shared| page::render(&monitor.report())))
        .route("/safe-to-stop", get(safe_to_stop))
        .route(
            "/health",
            get(async |State(monitor): Shared, RawQuery(query)| {
                probes::health(&monitor.verdict(), &Query::parse(query))
            }),
        )
        .route("/statusz", get(async |State(monitor): Shared| Json(statusz::render(&monitor.report()))))
        .route("/metrics", get(metrics));
    for probe in Probe::ALL {
        let all = async move |State(monitor): Shared, RawQuery(query)| {
            (about(&monitor), probes::all(probe, &monitor.verdict(), &Query::parse(query)))
        };
        let one = async move |State(monitor): Shared, Path(check): Path<String>, RawQuery(query)| {
            probes::one(probe, &check, &monitor.verdict(), &Query::parse(query))
        };
        router = router
            .route(&format!("/{}", probe.name()), get(all))
            .route(&format!("/{}/{{check}}", probe.name()), get(one));
    }
    let not_found = (
        StatusCode::NOT_FOUND,
        "no such route; try /, /livez, /readyz, /startupz, /safe-to-stop, /health, /statusz or /metrics\n",
    );
    router.fallback(not_found).with_state(monitor)
}

fn about(monitor: &Monitor) -> [(HeaderName, String); 1] {
    [(const { HeaderName::from_static(ENDPOINT_HEADER) }, monitor.policy.client_address.clone())]
}

/// For a second address, open to more than the node.
pub fn metrics_only(monitor: Arc<Monitor>) -> Router {
    let not_found = (StatusCode::NOT_FOUND, "only /metrics is served on this address\n");
    Router::new().route("/metrics", get(metrics)).fallback(not_found).with_state(monitor)
}

async fn metrics(State(monitor): Shared) -> Response {
    match monitor.metrics.render(&monitor.report()) {
        Ok(text) => {
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
