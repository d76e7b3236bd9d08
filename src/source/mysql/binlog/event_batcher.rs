//! Hands the stream's events over in batches, and waits while the applier is behind.

use std::mem;
use std::time::Duration;

use crate::model::{Fault, Position, StreamEvent};
use crate::runtime::StopHandle;
use crate::source::driver::budget::Budget;
use crate::source::{Deliver, SourceEvent};

const QUEUE_BYTES: usize = 4 << 20;
const BATCH_BYTES: usize = 256 << 10;
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Outbox {
    deliver: Deliver,
    closing: StopHandle,
    budget: Budget,
    events: Vec<StreamEvent>,
    bytes: usize,
}

impl Outbox {
    pub fn new(deliver: Deliver, closing: StopHandle) -> Self {
        Self { deliver, closing, budget: Budget::new(QUEUE_BYTES), events: Vec::new(), bytes: 0 }
    }

    pub fn push(&mut self, event: StreamEvent) -> Result<(), Fault> {
        self.bytes += event.size_bytes();
        self.events.push(event);
        if self.bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Moves the frontier over a transaction that has nothing for us.
    pub fn skip_to(&mut self, end: Position) -> Result<(), Fault> {
        if let Some(StreamEvent::Keepalive(last)) = self.events.last_mut() {
            *last = end;
            return Ok(());
        }
        self.push(StreamEvent::Keepalive(end))
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        if self.events.is_empty() {
            return Ok(());
        }
        let next = Vec::with_capacity(self.events.len());
        let events = mem::replace(&mut self.events, next);
        let unused_bytes = (events.capacity() - events.len()) * size_of::<StreamEvent>();
        let lease = self.budget.lease(mem::take(&mut self.bytes) + unused_bytes);
        (self.deliver)(SourceEvent::Stream(events, lease));
        loop {
            self.closing.sleep(Duration::ZERO)?;
            if self.budget.wait_for_room(POLL) {
                return Ok(());
            }
        }
    }
}
