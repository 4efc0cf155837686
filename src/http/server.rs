//! Accepts connections within fixed bounds, so that no client can keep a probe from being answered.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// A probe's connection lasts a millisecond, so it is never the oldest of this many.
const MAX_CONNECTIONS: usize = 256;
/// Left for the samplers, however many clients there are. Two listeners share the rest.
const RESERVED_DESCRIPTORS: usize = 32;
/// hyper's least, and so a connection's whole buffer.
const MAX_HEAD_BYTES: usize = 8192;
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
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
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
