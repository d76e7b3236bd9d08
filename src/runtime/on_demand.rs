//! A resource that is costly to keep, and seldom used once a pipeline streams.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::threads::{lock, spawn};

const IDLE_MAX: Duration = Duration::from_secs(5);

type Slot<T> = Mutex<Option<(T, Instant)>>;

/// Keeps its value for a few seconds after each use. Clones share it.
#[derive(Clone)]
pub(crate) struct OnDemand<T>(Arc<Slot<T>>);

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone + Send + 'static> OnDemand<T> {
    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let mut slot = lock(&self.0);
        let value = match slot.take() {
            Some((value, _)) => value,
            None => {
                let (value, weak) = (make()?, Arc::downgrade(&self.0));
                // With no thread to be had, the value is kept for as long as `self` is.
                let _ = spawn("on-demand", move || drop_when_idle(&weak));
                value
            }
        };
        *slot = Some((value.clone(), Instant::now()));
        Ok(value)
    }
}

/// It has a thread of its own, as dropping a client can block.
fn drop_when_idle<T>(slot: &Weak<Slot<T>>) {
    loop {
        std::thread::sleep(IDLE_MAX / 5);
        let Some(slot) = slot.upgrade() else { return };
        let idle = lock(&slot).take_if(|(_, used_at)| used_at.elapsed() >= IDLE_MAX);
        if idle.is_some() {
            return;
        }
    }
}
