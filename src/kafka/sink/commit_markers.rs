//! Waits until the coordinator has written the last transaction's commit markers.
//!
//! It answers a commit before it has written that transaction's markers, and refuses to open
//! another until it has. librdkafka then sleeps for 20 ms, which is ten times the usual wait. If the
//! transaction wrote to the state topic, that topic's stable offset shows when its marker is in.
//!
//! This only saves time. Errors are ignored here, as the next transaction will meet them too.

use std::time::{Duration, Instant};

use crate::kafka::client::Client;
use crate::kafka::ffi::OffsetSpec;

/// No wait is worth more than the retry that it avoids.
const RETRY_DELAY: Duration = Duration::from_millis(20);
/// With a round trip this long, the markers are written before our request would arrive.
const DISTANT: Duration = Duration::from_millis(8);
/// One answer can be slow for other reasons.
const SLOW_ANSWERS_MAX: u32 = 3;
const SKIPS_WHEN_DISTANT: u32 = 100;
const POLL: Duration = Duration::from_micros(200);

pub(crate) struct CommitMarkers {
    state_topic: String,
    committed_at: Option<Instant>,
    /// Where the last transaction began, if that is known.
    began_at: Option<i64>,
    slow_answers: u32,
    skips: u32,
}

impl CommitMarkers {
    pub fn new(state_topic: &str) -> Self {
        let state_topic = state_topic.to_owned();
        Self { state_topic, committed_at: None, began_at: None, slow_answers: 0, skips: 0 }
    }

    pub fn committed(&mut self) {
        self.committed_at = Some(Instant::now());
    }

    pub fn wait(&mut self, client: &Client) {
        let Some(committed_at) = self.committed_at.take() else { return };
        if self.skips > 0 {
            (self.skips, self.began_at) = (self.skips - 1, None);
        } else {
            self.began_at = self.await_stable_offset(client, committed_at + RETRY_DELAY);
        }
    }

    /// The stable offset, once it has passed the last transaction.
    fn await_stable_offset(&mut self, client: &Client, until: Instant) -> Option<i64> {
        let inside =
            self.began_at.or_else(|| Some(self.ask(OffsetSpec::End, client, until)? - 1))?;
        loop {
            let stable = self.ask(OffsetSpec::Stable, client, until)?;
            if stable > inside {
                return Some(stable);
            }
            std::thread::sleep(POLL);
        }
    }

    fn ask(&mut self, spec: OffsetSpec, client: &Client, until: Instant) -> Option<i64> {
        let asked_at = Instant::now();
        let left = until.checked_duration_since(asked_at)?;
        let request = client.native.list_offsets(&[(&self.state_topic, 0)], spec);
        let answer = request.ok()?.poll(left);
        self.slow_answers = if asked_at.elapsed() > DISTANT { self.slow_answers + 1 } else { 0 };
        if self.slow_answers >= SLOW_ANSWERS_MAX {
            self.skips = SKIPS_WHEN_DISTANT;
        }
        answer?.ok()?.into_iter().next()?.1.ok()
    }
}
