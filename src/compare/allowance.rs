//! How much a comparison may read, and how long it may wait, before it gives up.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::model::Fault;

/// Shared by the readers of the tables and of the topics.
pub(crate) struct Allowance {
    bytes_max: Option<usize>,
    spent: AtomicUsize,
    topics_reached: AtomicUsize,
    /// For a table that is locked.
    pub(super) lock_wait: Duration,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            bytes_max: None,
            spent: 0.into(),
            topics_reached: 0.into(),
            lock_wait: Duration::from_secs(30),
        }
    }
}

impl Allowance {
    pub fn new(bytes_max: usize, lock_wait: Duration) -> Self {
        Self { bytes_max: Some(bytes_max), lock_wait, ..Self::default() }
    }

    pub fn is_exceeded(&self) -> bool {
        self.bytes_max.is_some_and(|max| self.spent.load(Ordering::Relaxed) > max)
    }

    /// How many of the topics, taken in order, have been read from.
    pub fn topics_reached(&self) -> usize {
        self.topics_reached.load(Ordering::Relaxed)
    }

    /// Gives [`Fault::Stopped`] once more bytes have been read than are allowed.
    #[inline]
    pub(super) fn spend(&self, topic: u32, bytes: usize) -> Result<(), Fault> {
        if self.bytes_max.is_some() {
            self.spent.fetch_add(bytes, Ordering::Relaxed);
            self.topics_reached.fetch_max(topic as usize + 1, Ordering::Relaxed);
        }
        if self.is_exceeded() { Err(Fault::Stopped) } else { Ok(()) }
    }
}
