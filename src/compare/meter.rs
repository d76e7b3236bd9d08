//! The progress of a long command, for another thread to show.

use std::sync::{Arc, Mutex, PoisonError};

/// Clones share one [`Stage`].
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<Mutex<Stage>>);

#[derive(Clone, Default)]
pub(crate) struct Stage {
    pub name: String,
    pub done: u64,
    /// An estimate; zero if there is none.
    pub total: u64,
}

impl Meter {
    pub fn stage(&self) -> Stage {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn begin(&self, name: impl Into<String>, total: u64) {
        let stage = Stage { name: name.into(), done: 0, total };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = stage;
    }

    pub(crate) fn advance(&self, count: usize) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).done += count as u64;
    }
}
