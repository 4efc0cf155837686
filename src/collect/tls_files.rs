//! Follows the TLS files as they are rotated.

use std::sync::Arc;

use super::context::Context;
use crate::clock::now;
use crate::model::{Observation, Topic};
use crate::net::tls::{Files, Tls};

const POLL_INTERVALS: u32 = 2;

/// Adopts new files once they have read the same twice: half a bundle can be valid PEM.
pub async fn follow(context: Arc<Context>, tls: Arc<Tls>) {
    let (mut previous, mut notice, mut is_new) = (None, None, true);
    loop {
        let expiries = if std::mem::take(&mut is_new) { tls.expiries() } else { Vec::new() };
        for (certificate, expiry) in expiries {
            context.report(now(), Observation::Expiry(certificate, expiry)).await;
        }
        tokio::time::sleep(context.policy.interval * POLL_INTERVALS).await;
        let settings = tls.settings.clone();
        let Ok(files) = tokio::task::spawn_blocking(move || Files::read(&settings)).await else { continue };
        let files = files.map_err(|error| error.to_string());
        if previous.replace(files.clone()).as_ref() != Some(&files) {
            continue;
        }
        let outcome = files.and_then(|files| tls.adopt(files).map_err(|error| error.to_string()));
        is_new = outcome == Ok(true);
        if is_new {
            tracing::info!("the TLS files changed, and the new ones are in use");
        }
        let trouble = outcome.err().map(|why| format!("still using the last good TLS files: {why}"));
        if std::mem::replace(&mut notice, trouble) != notice {
            context.report(now(), Observation::Notice(Topic::TlsFiles, notice.clone())).await;
        }
    }
}
