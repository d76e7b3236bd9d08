//! Tells the allocator, which only the binary knows, when memory matters more than speed.

use std::sync::OnceLock;

/// From this many connectors on. Each thread keeps a page for every size that it allocates, and a
/// page that reuses freed memory is resident as a whole, which doubles what a connector costs.
const CROWD: usize = 16;

static SET_THRIFTY: OnceLock<fn(bool)> = OnceLock::new();

/// `set_thrifty` is told whether freed memory is to go back to the system without delay.
pub(crate) fn register(set_thrifty: fn(bool)) {
    SET_THRIFTY.get_or_init(|| set_thrifty);
}

pub(crate) fn tune_for(connectors: usize) {
    if let Some(set_thrifty) = SET_THRIFTY.get() {
        set_thrifty(connectors >= CROWD);
    }
}
