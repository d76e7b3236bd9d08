//! What threads share at run time: the clock, stop requests, retry delays and blocking waits.

mod clock;
mod retry;
mod stop;
mod threads;
mod waits;

pub use stop::StopHandle;

pub(crate) use clock::{now_micros, now_millis, since_epoch};
pub(crate) use retry::Retry;
pub(crate) use threads::{in_current_span, lock, query_runtime, spawn};
pub(crate) use waits::{Waiting, Waits};
