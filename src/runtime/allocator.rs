//! Tells the allocator, which only the binary knows, when memory matters more than speed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// From this many connectors on. Each thread keeps a page for every size that it allocates, and a
/// page that reuses freed memory is resident as a whole, which doubles what a connector costs.
const CROWD: usize = 16;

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

/// For a thread whose buffers others free, and that may now rest. It would keep them until it next
/// allocates as much.
#[inline]
pub(crate) fn collect_if_crowded() {
    if IS_CROWDED.load(Ordering::Relaxed) {
        ALLOCATOR.get().inspect(|allocator| (allocator.collect)());
    }
}
