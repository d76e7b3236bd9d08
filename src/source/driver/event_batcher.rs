//! Hands a source's events to the pipeline. The stream's go in batches, under a byte budget.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::budget::{Budget, Permit};
use crate::model::{Discovery, Fault, LogUse, Position, Probe, ReadReply, StreamEvent};
use crate::runtime::{Scale, StopHandle, allocator};

const QUEUE_BYTES: usize = 4 << 20;
const BATCH_BYTES: usize = 256 << 10;
const POLL: Duration = Duration::from_millis(100);

pub(crate) enum SourceEvent {
    /// The stream reads on only as permits are dropped, which bounds the bytes in the queue.
    Stream(Vec<StreamEvent>, Permit),
    Reply(ReadReply),
    Probe(Probe),
    Discovery(Discovery),
    /// How long the server will keep our log. It comes with a probe, every few seconds.
    Log(LogUse),
    /// The source can go no further. All events from before the fault have been delivered.
    Failed(Fault),
}

/// Takes a source's events, from any thread, without blocking.
pub(crate) type Deliver = Arc<dyn Fn(SourceEvent) + Send + Sync>;

pub(crate) struct EventBatcher {
    deliver: Deliver,
    closing: StopHandle,
    budget: Budget,
    events: Vec<StreamEvent>,
    bytes: usize,
}

impl EventBatcher {
    pub(in crate::source) fn new(deliver: Deliver, closing: StopHandle, scale: Scale) -> Self {
        let budget = Budget::new(QUEUE_BYTES, scale);
        Self { deliver, closing, budget, events: Vec::new(), bytes: 0 }
    }

    pub fn scale(&self) -> &Scale {
        self.budget.scale()
    }

    pub fn push(&mut self, event: StreamEvent) -> Result<(), Fault> {
        self.bytes += event.size_bytes();
        self.events.push(event);
        if self.bytes >= self.scale().of(BATCH_BYTES) { self.flush() } else { Ok(()) }
    }

    /// Moves the frontier over a transaction that has nothing for us.
    pub fn skip_to(&mut self, end: Position) -> Result<(), Fault> {
        if let Some(StreamEvent::Keepalive(last)) = self.events.last_mut() {
            *last = end;
            return Ok(());
        }
        self.push(StreamEvent::Keepalive(end))
    }

    /// Whether a [`skip_to`](Self::skip_to) would take the place of the last one.
    pub fn is_skipping(&self) -> bool {
        matches!(self.events.last(), Some(StreamEvent::Keepalive(_)))
    }

    /// Sends what has been pushed, and waits while the pipeline is behind.
    pub fn flush(&mut self) -> Result<(), Fault> {
        if self.events.is_empty() {
            return Ok(());
        }
        let next = Vec::with_capacity(self.events.len());
        let events = mem::replace(&mut self.events, next);
        let unused_bytes = (events.capacity() - events.len()) * size_of::<StreamEvent>();
        let bytes = mem::take(&mut self.bytes) + unused_bytes;
        self.send(events, bytes);
        self.wait_for_room(|| Ok(())).map(drop)
    }

    /// Sends a whole batch, for a stream whose rows share the buffer that they were read into.
    pub fn send(&self, events: Vec<StreamEvent>, bytes: usize) {
        (self.deliver)(SourceEvent::Stream(events, self.budget.permit(bytes)));
    }

    /// Says whether it had to wait. `keep_alive` is called first, and regularly during the wait.
    pub fn wait_for_room(
        &self,
        mut keep_alive: impl FnMut() -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        allocator::collect_if_due();
        let mut has_waited = false;
        loop {
            self.closing.sleep(Duration::ZERO)?;
            keep_alive()?;
            if self.budget.wait_for_room(POLL) {
                return Ok(has_waited);
            }
            has_waited = true;
        }
    }
}
