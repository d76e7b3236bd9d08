//! Stopping on SIGTERM and Ctrl-C.

use std::time::Duration;
use std::{io, process, thread};

use tokio::signal::unix::{SignalKind, signal};

use crate::model::Halt;
use crate::runtime::StopHandle;

/// Well inside the 30 s that Kubernetes allows.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

/// The first signal asks for a clean stop. A second one, or a stop that takes too long, ends the
/// process, which is as safe as a crash: what is not committed is read again at the next start.
pub(super) fn stop_on_signal(stop: StopHandle) -> Result<(), Halt> {
    listen(stop).map_err(|error| Halt::internal(format!("cannot listen for signals: {error}")))
}

fn listen(stop: StopHandle) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Registered before this returns, so that no early signal is missed.
    let (mut terminate, mut interrupt) = {
        let _context = runtime.enter();
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    let mut next_signal = async move || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let watch = async move {
        next_signal().await;
        stop.stop();
        let _ = tokio::time::timeout(STOP_TIMEOUT, next_signal()).await;
        tracing::warn!("exiting without waiting for a clean stop");
        process::exit(0)
    };
    thread::Builder::new().name("signals".to_owned()).spawn(move || runtime.block_on(watch))?;
    Ok(())
}
