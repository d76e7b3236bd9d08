//! Wakes a thread before its next poll is due.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// Clones share one flag, for which one thread waits.
#[derive(Clone, Default)]
pub(crate) struct Notify(Arc<(Mutex<bool>, Condvar)>);

impl Notify {
    pub fn notify(&self) {
        let (is_notified, changed) = &*self.0;
        *is_notified.lock().unwrap_or_else(PoisonError::into_inner) = true;
        changed.notify_one();
    }

    /// Returns at once if it has been notified since the last wait.
    pub fn wait(&self, timeout: Duration) {
        let (is_notified, changed) = &*self.0;
        let is_notified = is_notified.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = changed.wait_timeout_while(is_notified, timeout, |is_notified| !*is_notified);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}
