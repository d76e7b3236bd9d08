//! Limits the bytes that have been sent to the pipeline and that it has yet to take.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::runtime::{Scale, lock};

#[derive(Clone)]
pub(crate) struct Budget(Arc<Shared>);

struct Shared {
    bytes_max: usize,
    scale: Scale,
    bytes: Mutex<usize>,
    freed: Condvar,
}

/// Counts against its budget until it is dropped.
pub(crate) struct Permit {
    shared: Arc<Shared>,
    bytes: usize,
}

impl Budget {
    pub fn new(bytes_max: usize, scale: Scale) -> Self {
        Self(Arc::new(Shared { bytes_max, scale, bytes: Mutex::new(0), freed: Condvar::new() }))
    }

    pub fn scale(&self) -> &Scale {
        &self.0.scale
    }

    /// Whether there is room, after waiting for it no longer than `timeout`.
    pub fn wait_for_room(&self, timeout: Duration) -> bool {
        let (bytes, bytes_max) = (lock(&self.0.bytes), self.0.scale.of(self.0.bytes_max));
        let waited = self.0.freed.wait_timeout_while(bytes, timeout, |bytes| *bytes >= bytes_max);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Always succeeds, so that one row larger than the whole budget still passes.
    pub fn permit(&self, bytes: usize) -> Permit {
        *lock(&self.0.bytes) += bytes;
        Permit { shared: self.0.clone(), bytes }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *lock(&self.shared.bytes) -= self.bytes;
        self.shared.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_no_room_until_a_lease_is_dropped() {
        let budget = Budget::new(10, Scale::default());
        let permit = budget.permit(50);
        assert!(!budget.wait_for_room(Duration::ZERO));
        drop(permit);
        assert!(budget.wait_for_room(Duration::ZERO));
    }
}
