//! The wall clock, as time since 1970.

use std::time::{Duration, SystemTime};

pub(crate) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(crate) fn now_millis() -> i64 {
    now_micros() / 1000
}

pub(crate) fn now_micros() -> i64 {
    i64::try_from(since_epoch().as_micros()).unwrap_or(i64::MAX)
}
