//! Accepts connections within fixed bounds, so that no client can keep a probe from being answered.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tower::Service;

/// A probe's connection lasts a millisecond, so it is never the oldest of this many.
const MAX_CONNECTIONS: usize = 256;
/// Left for the samplers, however many clients there are. Two listeners share the rest.
const RESERVED_DESCRIPTORS: usize = 32;
/// hyper's least, and so a connection's whole buffer.
const MAX_HEAD_BYTES: usize = 8192;
/// Holds every exclusion that exists several times over.
const MAX_URL_BYTES: usize = 2048;
/// Also ends idle connections. Longer than the usual scrape intervals, so those can be reused.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// Holds a burst of clients while the sidecar waits for its share of CPU.
const BACKLOG: u32 = 2048;
/// Half of the 2 s in which the process promises to be gone.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const ACCEPT_RETRY: Duration = Duration::from_millis(10);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop`, then lets open requests finish.
pub async fn serve(listener: TcpListener, routes: Router, stop: CancellationToken) {
    let descriptors = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    let limit = (descriptors.unwrap_or(usize::MAX).saturating_sub(RESERVED_DESCRIPTORS) / 2)
        .clamp(4, MAX_CONNECTIONS);
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        open.retain(|connection| !connection.is_finished());
        if (open.len() >= limit || accepted.is_err())
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            let _ = oldest.await;
        }
        match accepted {
            Ok((stream, _)) => open.push_back(tokio::spawn(connection(stream, routes.clone(), stop.clone()))),
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
    drop(listener);
    let drain = async {
        for connection in open {
            let _ = connection.await;
        }
    };
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, drain).await;
}

async fn connection(stream: TcpStream, routes: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .half_close(true);
    let mut connection = pin!(
        builder.serve_connection(TokioIo::new(stream), service_fn(|request| guard(routes.clone(), request)))
    );
    tokio::select! {
        // A request that has arrived is read before the stop is heeded.
        biased;
        _ = &mut connection => {}
        () = stop.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

/// Not a layer of the router, which would box every request twice more.
async fn guard(mut routes: Router, request: Request<Incoming>) -> Result<Response, Infallible> {
    let mut response = if !matches!(*request.method(), Method::GET | Method::HEAD) {
        (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD")], "only GET and HEAD are allowed\n")
            .into_response()
    } else if request.uri().path_and_query().is_some_and(|url| url.as_str().len() > MAX_URL_BYTES) {
        (StatusCode::URI_TOO_LONG, "the URL is longer than 2 KiB\n").into_response()
    } else {
        routes.call(request).await?
    };
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
