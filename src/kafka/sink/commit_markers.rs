//! Waits until the coordinator has finished the last transaction.
//!
//! It answers a commit before it has written that transaction's markers, and refuses to open
//! another until it has. librdkafka then sleeps for 20 ms, which is ten times the usual wait. If the
//! transaction wrote to the state topic, that topic's stable offset shows when its marker is in.
//!
//! This only saves time. Whatever goes wrong here is left to the transaction to meet.

use std::time::{Duration, Instant};

use crate::kafka::client::admin::{Link, REQUEST_TIMEOUT};
use crate::kafka::ffi::Edge;

/// No wait is worth more than the retry that it avoids.
const RETRY_DELAY: Duration = Duration::from_millis(20);
/// From this far away, the markers are written sooner than a question about them arrives.
const DISTANT: Duration = Duration::from_millis(8);
/// One answer can be slow for other reasons.
const SLOW_ANSWERS_MAX: u32 = 3;
const SKIPS_WHEN_DISTANT: u32 = 100;
const POLL: Duration = Duration::from_micros(200);

pub(crate) struct Markers {
    state_topic: String,
    committed_at: Option<Instant>,
    /// Where the last transaction began, if that is known.
    began_at: Option<i64>,
    slow_answers: u32,
    skips: u32,
}

impl Markers {
    pub fn new(state_topic: &str) -> Self {
        let state_topic = state_topic.to_owned();
        Self { state_topic, committed_at: None, began_at: None, slow_answers: 0, skips: 0 }
    }

    pub fn committed(&mut self) {
        self.committed_at = Some(Instant::now());
    }

    pub fn wait(&mut self, link: &Link) {
        let Some(committed_at) = self.committed_at.take() else { return };
        let began_at = self.began_at.take();
        if self.skips > 0 {
            self.skips -= 1;
        } else {
            self.began_at = self.stable_past(began_at, link, committed_at + RETRY_DELAY);
        }
    }

    fn stable_past(&mut self, began_at: Option<i64>, link: &Link, until: Instant) -> Option<i64> {
        let inside = began_at.or_else(|| Some(self.ask(Edge::End, link, until)? - 1))?;
        loop {
            let stable = self.ask(Edge::Stable, link, until)?;
            if stable > inside {
                return Some(stable);
            }
            std::thread::sleep(POLL);
        }
    }

    fn ask(&mut self, edge: Edge, link: &Link, until: Instant) -> Option<i64> {
        let asked_at = Instant::now();
        let left = until.checked_duration_since(asked_at)?;
        let request = link.client.list_offsets(&[(&self.state_topic, 0)], edge, REQUEST_TIMEOUT);
        let answer = request.ok()?.poll(left);
        self.slow_answers = if asked_at.elapsed() > DISTANT { self.slow_answers + 1 } else { 0 };
        if self.slow_answers >= SLOW_ANSWERS_MAX {
            self.skips = SKIPS_WHEN_DISTANT;
        }
        answer?.ok()?.into_iter().next()?.1.ok()
    }
}
