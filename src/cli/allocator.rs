//! Keeps memory that has been freed from piling up in the process.
//!
//! glibc gives threads heaps of their own, eight for each core, and each keeps what it has freed up
//! to a limit. A pipeline has new threads after every fault, and they are dealt other heaps, so in
//! time every heap would keep a batch or two. A few heaps can keep that much, and then reuse it.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn limit_idle_memory() {
    /// Above a batch or a chunk, as pages that are given back and mapped again cost a tenth of the CPU.
    const KEPT_BYTES: libc::c_int = 16 << 20;
    let heaps = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
    // SAFETY: `mallopt` takes no pointer, and no other thread has been started yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, heaps as libc::c_int);
        libc::mallopt(libc::M_MMAP_THRESHOLD, KEPT_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_BYTES);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn limit_idle_memory() {}
