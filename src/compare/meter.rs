//! The progress of a long command, for another thread to show.

use std::sync::{Arc, Mutex};

use crate::runtime::lock;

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
        lock(&self.0).clone()
    }

    pub(crate) fn begin(&self, name: impl Into<String>, total: u64) {
        let stage = Stage { name: name.into(), done: 0, total };
        *lock(&self.0) = stage;
    }

    pub(crate) fn advance(&self, count: usize) {
        lock(&self.0).done += count as u64;
    }
}
