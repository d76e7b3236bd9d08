//! Tells the allocator, which only the binary knows, when memory matters more than speed.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// From this many connectors on. Each thread keeps a page for every size that it allocates, and a
/// page that reuses freed memory is resident as a whole, which doubles what a connector costs.
const CROWD: usize = 16;
const COLLECT_INTERVAL: Duration = Duration::from_secs(1);

static ALLOCATOR: OnceLock<Allocator> = OnceLock::new();
static IS_CROWDED: AtomicBool = AtomicBool::new(false);

pub(crate) struct Allocator {
    /// Is told whether freed memory is to go back to the system without delay.
    pub set_thrifty: fn(bool),
    /// Gives back the calling thread's empty pages.
    pub collect: fn(),
}

pub(crate) fn register(allocator: Allocator) {
    ALLOCATOR.get_or_init(|| allocator);
}

pub(crate) fn tune_for(connectors: usize) {
    IS_CROWDED.store(connectors >= CROWD, Ordering::Relaxed);
    ALLOCATOR.get().inspect(|allocator| (allocator.set_thrifty)(connectors >= CROWD));
}

/// For a thread whose buffers others free, and that is to rest. It would keep them until it next
/// allocates as much.
pub(crate) fn collect() {
    ALLOCATOR.get().inspect(|allocator| (allocator.collect)());
}

/// The same for one that may go on, and then has to get that memory from the system again.
pub(crate) fn collect_if_due() {
    thread_local!(static COLLECTED_AT: Cell<Instant> = Instant::now().into());
    if IS_CROWDED.load(Ordering::Relaxed) || COLLECTED_AT.get().elapsed() >= COLLECT_INTERVAL {
        collect();
        COLLECTED_AT.set(Instant::now());
    }
}
