//! Asks the kernel about the local member, off the runtime's thread.

use std::path::PathBuf;
use std::time::Duration;

use tokio::task::spawn_blocking;

use crate::clock::now;
use crate::config::{Address, Connection, Url};
use crate::etcd::data_dir;
use crate::health::READINGS;
use crate::model::{Clues, Folders, Process, ProcessId, Space, Stamped, Threads, Written};
use crate::net::lookup;
use crate::process::{self, Running, Wanted};

pub async fn find(connection: &Connection, clues: Clues) -> Process {
    let (is_a_guess, data_dir) = (connection.endpoint_is_default, connection.identity.data_dir.clone());
    find_at(&connection.endpoint, Wanted { is_a_guess, data_dir, clues, ..Wanted::default() }).await
}

pub async fn find_at(endpoint: &Url, mut wanted: Wanted) -> Process {
    if let Address::Tcp { host, port, .. } = &endpoint.address {
        wanted.addresses = lookup(host, *port).await.unwrap_or_default();
    }
    spawn_blocking(move || process::find(&wanted)).await.unwrap_or(Process::NotVisible)
}

pub async fn threads(id: ProcessId) -> Option<Threads> {
    spawn_blocking(move || process::threads(id)).await.ok()?
}

pub async fn written(id: ProcessId, configured: Folders) -> Option<Written> {
    spawn_blocking(move || process::written(&Running::read(id)?, &configured)).await.ok()?
}

pub async fn space(id: Option<ProcessId>, configured: Option<String>) -> Option<Space> {
    spawn_blocking(move || process::space(id.and_then(Running::read).as_ref(), configured.as_ref()))
        .await
        .ok()?
}

/// Readings throughout `duration`, for a command that has no sidecar's history to go by.
pub async fn watch(process: &Process, duration: Duration) -> Vec<Stamped<Threads>> {
    let (end, mut readings) = (now() + duration, Vec::new());
    while let Process::Found(id) = process
        && now() < end
        && let Some(value) = threads(*id).await
    {
        readings.push(Stamped { at: now(), value });
        tokio::time::sleep(duration / READINGS).await;
    }
    readings
}

/// False also where the data folder is out of reach.
pub async fn has_defrag_file(id: Option<ProcessId>, configured: Option<String>) -> bool {
    let look = move || {
        let its_own = id
            .and_then(Running::read)
            .and_then(|etcd| Some(etcd.path(etcd.flags.get("data-dir").or(configured.as_ref())?)));
        its_own.or(configured.map(PathBuf::from)).is_some_and(|folder| data_dir::has_defrag_file(&folder))
    };
    spawn_blocking(look).await.unwrap_or(false)
}
