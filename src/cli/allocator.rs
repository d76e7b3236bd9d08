//! Keeps memory that has been freed from piling up in the process.
//!
//! glibc gives threads heaps of their own, and once it has seen a large buffer it lets each heap
//! keep twice that size. A pipeline has new threads after every fault, and they are dealt other
//! heaps, so in time every heap would keep a batch or two. Limits that are set stay as they are.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn limit_idle_memory() {
    /// Above a backfill's chunk, so that reading one maps nothing. Batches are reused.
    const MAPPED_FROM_BYTES: libc::c_int = 5 << 20;
    const IDLE_BYTES_PER_HEAP: libc::c_int = 4 << 20;
    // SAFETY: `mallopt` takes no pointer, and no other thread has been started yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, IDLE_BYTES_PER_HEAP);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn limit_idle_memory() {}
