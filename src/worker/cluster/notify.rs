//! Wakes a thread before its next poll is due.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::runtime::lock;

/// Clones share one flag, for which one thread waits.
#[derive(Clone, Default)]
pub(crate) struct Notify(Arc<(Mutex<bool>, Condvar)>);

impl Notify {
    pub fn notify(&self) {
        let (is_notified, changed) = &*self.0;
        *lock(is_notified) = true;
        changed.notify_one();
    }

    /// Returns at once if it has been notified since the last wait.
    pub fn wait(&self, timeout: Duration) {
        let (is_notified, changed) = &*self.0;
        let waited = changed.wait_timeout_while(lock(is_notified), timeout, |is_set| !*is_set);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}
