//! A timeout that a pause of the sidecar cannot use up.

use std::future::Future;
use std::pin::pin;
use std::time::Duration;

const SLICES: u32 = 4;

/// `None` if `work` outlasts `limit`. The wait is cut in slices, and a pause of any length ends only
/// one, so a reply that came in the meantime is still read before etcd is blamed.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    for _ in 0..SLICES {
        if let Ok(result) = tokio::time::timeout(limit / SLICES, &mut work).await {
            return Some(result);
        }
    }
    None
}
