//! The routes. They answer from memory, and hold no policy.

mod probes;
mod query;
mod server;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use crate::app::App;
use crate::health::Probe;
use crate::output::{self, page, statusz};
pub use probes::{ENDPOINT_HEADER, REASON_CODE_HEADER, UNSEEN_HEADER, VERDICT_HEADER};
use query::Query;
pub use server::{bind, serve};

type Shared = State<Arc<App>>;

pub fn routes(app: Arc<App>) -> Router {
    let safe_to_stop =
        async |State(app): Shared| (about(&app), probes::safe_to_stop(app.safe_to_stop().await));
    let mut router = Router::new()
        .route("/", get(async |State(app): Shared| page::render(&app.report())))
        .route("/safe-to-stop", get(safe_to_stop))
        .route(
            "/health",
            get(async |State(app): Shared, RawQuery(query)| {
                probes::health(&app.verdict(), &Query::parse(query))
            }),
        )
        .route(
            "/statusz",
            get(async |State(app): Shared| Json(statusz::render(&app.report())).into_response()),
        )
        .route("/recording", get(recording))
        .route("/metrics", get(metrics));
    for probe in Probe::ALL {
        let all = async move |State(app): Shared, RawQuery(query)| {
            (about(&app), probes::all(probe, &app.verdict(), &Query::parse(query)))
        };
        let one = async move |State(app): Shared, Path(check): Path<String>, RawQuery(query)| {
            probes::one(probe, &check, &app.verdict(), &Query::parse(query))
        };
        router = router
            .route(&format!("/{}", probe.name()), get(all))
            .route(&format!("/{}/{{check}}", probe.name()), get(one));
    }
    let not_found = (
        StatusCode::NOT_FOUND,
        "no such route; try /, /livez, /readyz, /startupz, /safe-to-stop, /health, /statusz, /recording or /metrics\n",
    );
    router.fallback(not_found).with_state(app)
}

fn about(app: &App) -> [(HeaderName, String); 1] {
    [(
        const { HeaderName::from_static(ENDPOINT_HEADER) },
        app.policy.client_address.clone().unwrap_or_default(),
    )]
}

/// For a second address, open to more than the node.
pub fn metrics_only(app: Arc<App>) -> Router {
    let not_found = (StatusCode::NOT_FOUND, "only /metrics is served on this address\n");
    Router::new().route("/metrics", get(metrics)).fallback(not_found).with_state(app)
}

async fn recording(State(app): Shared) -> impl IntoResponse {
    let chunks = futures_util::stream::iter(app.recording().map(Ok::<_, std::convert::Infallible>));
    ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(chunks))
}

async fn metrics(State(app): Shared) -> Response {
    match output::metrics::render(&app.counters, &app.report()) {
        Ok(text) => {
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
