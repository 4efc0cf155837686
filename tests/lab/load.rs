//! Clients like an API server's: requests at a fixed rate whether or not they are answered, watchers and leases.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use etcd_client::{
    Certificate, Client, Compare, CompareOp, ConnectOptions, Error, GetOptions, Identity, PutOptions,
    TlsOptions, Txn, TxnOp, WatchOptions,
};
use tokio::sync::oneshot;

use super::admin::ROOT_PASSWORD;
use super::member::Member;
use super::pki::Pki;

const WATCHERS: u64 = 150;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// It ends when this is dropped.
pub struct Load {
    answered: Arc<AtomicU64>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Load {
    /// Returns once requests are being answered.
    pub fn start(member: &Member, rate: u32, pki: Option<&Pki>) -> Self {
        let mut options = ConnectOptions::new();
        if let Some(pki) = pki {
            let identity = Identity::from_pem(pki.read("vitals.crt"), pki.read("vitals.key"));
            let tls = TlsOptions::new().ca_certificate(Certificate::from_pem(pki.read("ca.crt")));
            options = options.with_tls(tls.identity(identity));
        }
        if member.auth {
            options = options.with_user("root", ROOT_PASSWORD);
        }
        let (url, answered) = (member.client_url.clone(), Arc::<AtomicU64>::default());
        let ((stop, stopped), count) = (oneshot::channel(), answered.clone());
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                tokio::select! {
                    _ = stopped => {}
                    () = run(url, options, rate, count) => {}
                }
            });
        });
        let load = Self { answered, running: Some((stop, thread)) };
        super::until_true("the load is not answered", || load.answered() >= rate.into());
        load
    }

    pub fn answered(&self) -> u64 {
        self.answered.load(Ordering::Relaxed)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn run(url: String, options: ConnectOptions, rate: u32, answered: Arc<AtomicU64>) {
    let client = loop {
        if let Ok(client) = Client::connect([&url], Some(options.clone())).await {
            break client;
        }
    };
    for kind in 0..WATCHERS.min(rate.into()) {
        let mut client = client.clone();
        tokio::spawn(async move {
            let mut watch = client.watch(prefix(kind), Some(WatchOptions::new().with_prefix())).await?;
            while watch.message().await?.is_some() {}
            Ok::<_, Error>(())
        });
    }
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / rate);
    for number in 0.. {
        ticks.tick().await;
        let (request, answered) = (request(client.clone(), number), answered.clone());
        tokio::spawn(async move {
            if let Ok(Ok(())) = tokio::time::timeout(REQUEST_TIMEOUT, request).await {
                answered.fetch_add(1, Ordering::Relaxed);
            }
        });
    }
}

fn prefix(number: u64) -> String {
    format!("/registry/{}/", number % WATCHERS)
}

/// Of 20: eight updates, nine reads, two lists, and an event under a lease.
async fn request(mut client: Client, number: u64) -> Result<(), Error> {
    let kind = prefix(number / 7);
    let (key, value) = (format!("{kind}{}", number % 11), vec![b'v'; 1000]);
    match number * 7 % 20 {
        0..8 => {
            let unchanged = Compare::mod_revision(key.clone(), CompareOp::Greater, -1);
            client.txn(Txn::new().when([unchanged]).and_then([TxnOp::put(key, value, None)])).await.map(drop)
        }
        8..17 => client.get(key, None).await.map(drop),
        17..19 => client.get(kind, Some(GetOptions::new().with_prefix().with_limit(500))).await.map(drop),
        _ => {
            let lease = client.lease_grant(60, None).await?.id();
            client.put(key, value, Some(PutOptions::new().with_lease(lease))).await?;
            client.lease_keep_alive(lease).await.map(drop)
        }
    }
}
