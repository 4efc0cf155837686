//! The one place where the monotonic clock is read for the engine.

use std::sync::LazyLock;
use std::time::Instant;

use crate::model::Time;

pub fn now() -> Time {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Time(0) + START.elapsed()
}
