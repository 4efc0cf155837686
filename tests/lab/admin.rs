//! The test's own calls to etcd.

use std::time::Duration;

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client, ConnectOptions, Error, Txn, TxnOp};

use super::until;

pub const ROOT_PASSWORD: &str = "root's password";

#[derive(Clone)]
pub struct Admin {
    url: String,
    password: Option<&'static str>,
}

impl Admin {
    pub fn connect(url: &str, password: Option<&'static str>) -> Self {
        Self { url: url.into(), password }
    }

    pub fn call_within<T>(
        &self,
        limit: Duration,
        call: impl AsyncFnOnce(&mut Client) -> Result<T, Error>,
    ) -> Result<T, String> {
        let options = self.password.map(|password| ConnectOptions::new().with_user("root", password));
        let work = async { call(&mut Client::connect([&self.url], options).await?).await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let result = runtime.block_on(async { tokio::time::timeout(limit, work).await });
        result.map_err(|_| format!("{} did not answer", self.url))?.map_err(|error| error.to_string())
    }

    pub fn call<T>(&self, call: impl AsyncFnOnce(&mut Client) -> Result<T, Error>) -> Result<T, String> {
        self.call_within(Duration::from_secs(5), call)
    }

    /// For a call that is meant to hang. It ends with its member.
    pub fn in_background(self, call: impl AsyncFnOnce(&mut Client) + Send + 'static) {
        std::thread::spawn(move || {
            self.call_within(Duration::from_secs(300), async |client| {
                call(client).await;
                Ok(())
            })
        });
    }

    pub fn read(&self) -> Result<(), String> {
        self.call(async |client| client.get("key", None).await).map(drop)
    }

    pub fn put(&self, value: impl Into<Vec<u8>>) -> Result<(), String> {
        self.call(async |client| client.put("key", value, None).await).map(drop)
    }

    pub fn put_in_background(self) {
        self.in_background(async |client| drop(client.put("key", "value", None).await));
    }

    pub fn id(&self) -> u64 {
        until(|| self.call(async |client| client.status().await)).header().unwrap().member_id()
    }

    /// Makes `entries` raft entries of `keys` new keys each.
    pub fn fill(&self, entries: usize, keys: usize) {
        const WRITERS: usize = 50;
        let fill = async |client: &mut Client| {
            let mut writers = tokio::task::JoinSet::new();
            for writer in 0..WRITERS {
                let mut client = client.clone();
                writers.spawn(async move {
                    for entry in (writer..entries).step_by(WRITERS) {
                        let puts: Vec<_> = (0..keys)
                            .map(|key| TxnOp::put(format!("fill/{entry}/{key}"), "v", None))
                            .collect();
                        while client.txn(Txn::new().and_then(puts.clone())).await.is_err() {}
                    }
                });
            }
            writers.join_all().await;
            Ok(())
        };
        self.call_within(Duration::from_secs(120), fill).unwrap();
    }

    pub fn alarm(&self, action: AlarmAction, alarm: AlarmType, member: u64) {
        let mut options = AlarmOptions::new();
        options.with_member(member);
        until(|| self.call(async |client| client.alarm(action, alarm, Some(options.clone())).await));
    }

    /// Turns auth on, with `root` and a user `vitals` that may do nothing.
    pub fn enable_auth(&self, password: &str) {
        let enable = async |client: &mut Client| {
            client.user_add("root", ROOT_PASSWORD, None).await?;
            client.role_add("root").await?;
            client.user_grant_role("root", "root").await?;
            client.user_add("vitals", password, None).await?;
            client.auth_enable().await
        };
        self.call_within(Duration::from_secs(60), enable).unwrap();
    }
}
