//! Asking a pipeline to stop.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::lock;
use crate::model::Fault;

/// Stops a running pipeline from another thread. Clones share one request.
#[derive(Clone, Debug, Default)]
pub struct StopHandle(Arc<(Mutex<bool>, Condvar)>);

impl StopHandle {
    /// Asks the pipeline to commit the whole transactions that it has and return.
    pub fn stop(&self) {
        let (stopped, changed) = &*self.0;
        *lock(stopped) = true;
        changed.notify_all();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.sleep(Duration::ZERO).is_err()
    }

    /// Waits for `duration`, unless a stop is requested first.
    pub(crate) fn sleep(&self, duration: Duration) -> Result<(), Fault> {
        let (stopped, changed) = &*self.0;
        let stopped = lock(stopped);
        let waited = changed.wait_timeout_while(stopped, duration, |stopped| !*stopped);
        let (stopped, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if *stopped { Err(Fault::Stopped) } else { Ok(()) }
    }
}
