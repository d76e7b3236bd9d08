//! Polls the server's log retention while the pipeline is paused, halted, retrying or stuck, which
//! is when the log piles up.

use std::sync::Arc;

use crate::config::ConnectorConfig;
use crate::model::Fault;
use crate::runtime::{StopHandle, query_runtime, spawn};
use crate::source::{self, LogReport};

/// Longer than a pipeline that streams takes between its probes.
pub(super) const INTERVAL_MILLIS: i64 = 20_000;

/// It looks only when the health is asked for, and the pipeline has not looked lately.
#[derive(Default)]
pub(super) struct RetentionPoller {
    pub polled_at: i64,
    /// The database refused our password. To go on trying could lock the account.
    pub is_refused: bool,
    /// Ends the last look, should it hang.
    stop: StopHandle,
}

impl RetentionPoller {
    /// Returns at once.
    pub fn poll_if_due(
        &mut self,
        config: &Arc<ConnectorConfig>,
        now: i64,
        report: impl FnOnce(Result<LogReport, Fault>, &StopHandle) + Send + 'static,
    ) {
        if self.is_refused || (0..INTERVAL_MILLIS).contains(&(now - self.polled_at)) {
            return;
        }
        *self = Self { polled_at: now, is_refused: false, stop: StopHandle::default() };
        let (config, stop) = (config.clone(), self.stop.clone());
        let poll = move || {
            let log = query_runtime().map_err(Fault::from).and_then(|runtime| {
                source::connect(&config, runtime.handle(), &stop)?.log_report()
            });
            report(log.inspect_err(|fault| tracing::debug!("no look at the log: {fault}")), &stop);
        };
        // With no thread to be had, the figures stay as they are until the next time.
        let _ = spawn("retention", poll);
    }
}

impl Drop for RetentionPoller {
    fn drop(&mut self) {
        self.stop.stop();
    }
}
