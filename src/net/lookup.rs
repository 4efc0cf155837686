//! Name lookups. One that we give up on keeps its thread, so each name gets only one at a time.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};

pub async fn lookup(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if let Ok(ip) = host.parse::<IpAddr>() {
        return Ok(vec![(ip, port).into()]);
    }
    let address = (host.to_owned(), port);
    one_at_a_time(host, move || address.to_socket_addrs().map(Vec::from_iter)).await?
}

async fn one_at_a_time<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    static QUEUES: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let queue = {
        let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
        queues.retain(|_, queue| Arc::strong_count(queue) > 1);
        queues.entry(name.into()).or_default().clone()
    };
    let place = queue.lock_owned().await;
    Ok(tokio::task::spawn_blocking(move || (work(), place).0).await?)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_name_that_hangs_takes_one_thread_and_holds_up_no_other() {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .max_blocking_threads(2)
            .build()
            .unwrap();
        static DNS: Mutex<()> = Mutex::new(());
        let outage = DNS.lock().unwrap();
        runtime.block_on(async {
            for _ in 0..5 {
                let hanging = one_at_a_time("peer", || drop(DNS.lock()));
                assert!(tokio::time::timeout(Duration::from_millis(1), hanging).await.is_err());
            }
            tokio::time::timeout(Duration::from_secs(30), one_at_a_time("local", || ()))
                .await
                .unwrap()
                .unwrap();
        });
        drop(outage);
    }
}
