//! What a pipeline's threads are blocked on, so that the monitor can report a stall while it lasts.
//!
//! The list belongs to the thread, as a span of `tracing` does: the code that blocks lies several
//! layers beneath the pipeline, and is shared with commands that nobody watches.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::lock;

thread_local! {
    static CURRENT: RefCell<Option<Waits>> = const { RefCell::new(None) };
}

type Wait = Arc<(String, Instant)>;

#[derive(Clone, Default)]
pub(crate) struct Waits(Arc<Mutex<Vec<Wait>>>);

/// Listed among its thread's [`Waits`] until it is dropped.
#[must_use]
pub(crate) struct Waiting(Option<(Waits, Wait)>);

impl Waits {
    /// From now on, this thread's waits are listed here.
    pub fn adopt_thread(&self) {
        CURRENT.set(Some(self.clone()));
    }

    /// What has been awaited the longest, and for how long.
    pub fn longest(&self) -> Option<(String, Duration)> {
        let wait = self.lock().iter().min_by_key(|wait| wait.1)?.clone();
        Some((wait.0.clone(), wait.1.elapsed()))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Wait>> {
        lock(&self.0)
    }
}

impl Waiting {
    /// `what` follows "waiting for", and holds no value or secret.
    pub fn on(what: impl Into<String>) -> Self {
        Self::since(what, Instant::now())
    }

    pub fn since(what: impl Into<String>, start: Instant) -> Self {
        Self(CURRENT.with_borrow(Option::clone).map(|waits| {
            let wait = Arc::new((what.into(), start));
            waits.lock().push(wait.clone());
            (waits, wait)
        }))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some((waits, wait)) = &self.0 {
            waits.lock().retain(|other| !Arc::ptr_eq(other, wait));
        }
    }
}
