//! Wakes a thread that would otherwise look only now and then.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// Clones share one bell, for which one thread waits.
#[derive(Clone, Default)]
pub(crate) struct Bell(Arc<(Mutex<bool>, Condvar)>);

impl Bell {
    pub fn ring(&self) {
        let (has_rung, changed) = &*self.0;
        *has_rung.lock().unwrap_or_else(PoisonError::into_inner) = true;
        changed.notify_one();
    }

    /// Returns at once if it has rung since the last wait.
    pub fn wait(&self, timeout: Duration) {
        let (has_rung, changed) = &*self.0;
        let has_rung = has_rung.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = changed.wait_timeout_while(has_rung, timeout, |has_rung| !*has_rung);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}
