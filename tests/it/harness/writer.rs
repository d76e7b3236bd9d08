//! An application that keeps writing while a test does other things.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::servers::session::Session;

/// Between transactions, so that the size of a test does not depend on the machine's speed.
const PAUSE: Duration = Duration::from_millis(5);

pub struct Writer {
    stop: Sender<()>,
    thread: JoinHandle<i64>,
}

impl Writer {
    /// Commits `transaction(1)`, `transaction(2)` and so on, until finished or dropped.
    pub fn start(
        session: Session,
        mut transaction: impl FnMut(i64) -> String + Send + 'static,
    ) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut committed = 0;
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                committed += 1;
                session.transaction(&transaction(committed));
            }
            committed
        });
        Self { stop, thread }
    }

    /// Stops, and returns how many transactions were committed.
    pub fn finish(self) -> i64 {
        drop(self.stop);
        self.thread.join().expect("a write failed")
    }
}
