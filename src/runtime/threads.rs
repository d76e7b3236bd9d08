//! Starting threads, and locking what they share.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

use crate::model::Halt;

/// Ignores poisoning: a panic is reported where it is caught, and must not spread to other threads.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.to_owned()).spawn(run)
}

/// Wraps `work` in this thread's span, so that another thread's log lines name the connector too.
pub(crate) fn in_current_span<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let span = tracing::Span::current();
    move || span.in_scope(work)
}

/// The threads that the source's queries run on.
pub(crate) fn query_runtime() -> Result<tokio::runtime::Runtime, Halt> {
    // The other cores encode and send. A row that is handed between these threads costs more.
    let threads = (std::thread::available_parallelism().map_or(2, usize::from) / 2).clamp(1, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("query")
        .enable_all()
        .build();
    runtime.map_err(Halt::no_thread)
}
