//! How much a comparison may read, and how long it may wait, before it gives up.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::model::Fault;
use crate::runtime::lock;

const LOCK_WAIT_PER_READ: Duration = Duration::from_secs(30);

/// Shared by the readers of the tables and of the topics.
#[derive(Default)]
pub(crate) struct Allowance {
    bytes_max: Option<usize>,
    spent: AtomicUsize,
    topics_reached: AtomicUsize,
    /// What is left to wait for locked tables, all together.
    lock_wait: Option<Mutex<Duration>>,
}

impl Allowance {
    pub fn new(bytes_max: usize, lock_wait: Duration) -> Self {
        Self { bytes_max: Some(bytes_max), lock_wait: Some(lock_wait.into()), ..Self::default() }
    }

    /// How long a read that begins now may wait for its table.
    pub(super) fn lock_wait(&self) -> Duration {
        self.lock_wait.as_ref().map_or(LOCK_WAIT_PER_READ, |left| *lock(left))
    }

    pub(super) fn note_lock_wait(&self, waited: Duration) {
        if let Some(mut left) = self.lock_wait.as_ref().map(lock) {
            *left = left.saturating_sub(waited);
        }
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
