//! Starting threads, and locking what they share.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{Builder, JoinHandle};

use tokio::runtime::Runtime;

use crate::model::Halt;

/// On a saturated machine a thread gets its turn like any other, however many wait for it.
const USERS_PER_RUNTIME_MAX: usize = 8;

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

/// The threads that the source's queries run on. Once a process has as many runtimes as cores, its
/// connectors share them.
pub(crate) fn query_runtime() -> Result<Arc<Runtime>, Halt> {
    static RUNTIMES: Mutex<Vec<Weak<Runtime>>> = Mutex::new(Vec::new());
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    let mut runtimes = lock(&RUNTIMES);
    runtimes.retain(|runtime| runtime.strong_count() > 0);
    let is_crowded = runtimes.len() >= cores.max(2);
    if is_crowded
        && let Some(least_used) = runtimes.iter().min_by_key(|runtime| runtime.strong_count())
        && least_used.strong_count() < USERS_PER_RUNTIME_MAX
        && let Some(runtime) = least_used.upgrade()
    {
        return Ok(runtime);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        // The other cores encode and send. A row that is handed between these threads costs more.
        .worker_threads(if is_crowded { 1 } else { (cores / 2).clamp(1, 4) })
        .thread_name("query")
        .enable_all()
        .build();
    let runtime = Arc::new(runtime.map_err(Halt::no_thread)?);
    runtimes.push(Arc::downgrade(&runtime));
    Ok(runtime)
}
