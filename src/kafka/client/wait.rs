//! A long wait for Kafka: it logs stalls, ends on a stop request, and times out without progress.

use std::time::{Duration, Instant};

use super::endpoint::Client;
use crate::model::Fault;
use crate::runtime::Waiting;

/// The longest that one blocking call may take.
pub(crate) const SLICE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(5);
/// Lets a healthy last commit through after a stop has been requested.
const STOP_GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Wait<'a> {
    pub client: &'a Client,
    /// What is awaited, as a clause that follows "to".
    pub goal: &'a str,
    pub has_no_timeout: bool,
    timeout: Duration,
    progressed_at: Instant,
    warnings: u32,
    stop_seen_at: Option<Instant>,
    /// Tells the monitor of a stall.
    waiting: Option<Waiting>,
}

impl<'a> Wait<'a> {
    pub fn new(client: &'a Client, goal: &'a str) -> Self {
        Self {
            client,
            goal,
            has_no_timeout: false,
            timeout: client.endpoint.stall_timeout,
            progressed_at: Instant::now(),
            warnings: 0,
            stop_seen_at: None,
            waiting: None,
        }
    }

    /// Drops the stall timeout if the endpoint allows. The transaction's timeout still applies.
    pub fn waiting_out_stalls(self) -> Self {
        Self { has_no_timeout: self.client.endpoint.waits_out_stalls, ..self }
    }

    pub fn at_most(self, timeout: Duration) -> Self {
        Self { timeout: self.timeout.min(timeout), ..self }
    }

    pub fn progressed(&mut self) {
        self.progressed_at = Instant::now();
        self.warnings = 0;
        self.waiting = None;
    }

    pub fn stalled_for(&self) -> Duration {
        self.progressed_at.elapsed()
    }

    /// Called between slices. Gives [`Fault::Unreachable`] once the stall timeout has passed.
    pub fn check(&mut self) -> Result<(), Fault> {
        let endpoint = &self.client.endpoint;
        if endpoint.stop.is_stopped()
            && self.stop_seen_at.get_or_insert_with(Instant::now).elapsed() >= STOP_GRACE
        {
            return Err(Fault::Stopped);
        }
        self.waiting.get_or_insert_with(|| {
            let what = format!("Kafka at {} to {}", endpoint.address(), self.goal);
            Waiting::since(what, self.progressed_at)
        });
        let stalled = self.stalled_for();
        if stalled >= self.timeout && !self.has_no_timeout {
            return Err(self.client.unreachable(self.goal));
        }
        endpoint.look_for_departures(stalled);
        if stalled >= WARNING_INTERVAL * (self.warnings + 1) {
            self.warnings += 1;
            tracing::warn!(
                "waiting for Kafka at {} to {}: no progress for {} s{}; retrying",
                endpoint.address(),
                self.goal,
                stalled.as_secs(),
                self.client.connection_hint(),
            );
        }
        Ok(())
    }
}
