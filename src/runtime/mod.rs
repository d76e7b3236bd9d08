//! What threads share at run time: the clock, stop requests, retry delays, blocking waits and
//! the levels of the log.

mod clock;
mod loggers;
mod retry;
mod stop;
mod threads;
mod waits;

pub use stop::StopHandle;

pub(crate) use clock::{now_micros, now_millis, since_epoch};
pub(crate) use loggers::{Logger, Loggers};
pub(crate) use retry::{Patience, Retry};
pub(crate) use threads::{in_current_span, lock, query_runtime, spawn};
pub(crate) use waits::{Waiting, Waits};
