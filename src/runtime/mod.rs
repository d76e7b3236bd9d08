//! What threads share at run time: the clock, stop requests, retry delays, blocking waits,
//! memory and the levels of the log.

pub(crate) mod allocator;
mod clock;
mod loggers;
mod memory;
mod on_demand;
mod open_files;
mod retry;
mod stop;
mod threads;
mod waits;

pub use stop::StopHandle;

pub(crate) use clock::{now_micros, now_millis, since_epoch};
pub(crate) use loggers::{Logger, Loggers};
pub(crate) use memory::{MemoryBudget, Scale, Share};
pub(crate) use on_demand::OnDemand;
pub(crate) use open_files::check_open_files;
pub(crate) use retry::{Patience, Retry};
pub(crate) use threads::{in_current_span, lock, query_runtime, spawn};
pub(crate) use waits::{Waiting, Waits};
