//! The batches on their way from the applier to the committer.
//!
//! None is queued as a rule: one is being sent while the next is being filled. But sending the
//! records of many topics takes as long as reading them, so the next are taken in meanwhile, and
//! compressed into the room that the sent ones leave.

use std::collections::VecDeque;
use std::mem;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use crate::engine::{BatchKind, Commit};
use crate::kafka::{Compressed, Sink};
use crate::model::{Halt, Records};
use crate::pipeline::monitor::Counts;
use crate::pipeline::oversize::refusals::LargeRecord;

/// Records to send. Without a commit they are part of a large transaction, which a later batch
/// ends.
pub(super) struct Batch {
    pub contents: Contents,
    pub large_records: Vec<LargeRecord>,
    /// With the rows and altered values of the whole Kafka transaction.
    pub commit: Option<(Commit, Counts)>,
}

pub(super) enum Contents {
    Plain(Records),
    Compressed(Compressed),
}

impl Batch {
    /// The number of its records, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        match &self.contents {
            Contents::Plain(records) => (records.len(), records.size_bytes()),
            Contents::Compressed(compressed) => (compressed.records, compressed.size_bytes),
        }
    }

    pub fn kind(&self) -> BatchKind {
        let (records, bytes) = self.size();
        let may_be_refused = !self.large_records.is_empty();
        BatchKind::of((records > 0).then_some(bytes), self.commit.is_some(), may_be_refused)
    }

    fn compressed_bytes(&self) -> Option<usize> {
        let Contents::Compressed(compressed) = &self.contents else { return None };
        Some(compressed.compressed_bytes())
    }
}

pub(super) struct Intake {
    batches: Receiver<Batch>,
    /// Takes emptied buffers back, so that none is allocated for each batch.
    spares: Sender<Records>,
    /// Taken from the applier before their turn.
    waiting: VecDeque<Batch>,
}

impl Intake {
    pub fn new(batches: Receiver<Batch>, spares: Sender<Records>) -> Self {
        Self { batches, spares, waiting: VecDeque::new() }
    }

    /// `None` once the applier has hung up.
    pub fn next(&mut self) -> Option<Batch> {
        self.waiting.pop_front().or_else(|| self.batches.recv().ok())
    }

    /// The kind of the next batch, if that comes in time.
    pub fn peek(&mut self, timeout: Duration) -> Option<BatchKind> {
        if self.waiting.is_empty() {
            self.waiting.extend(self.batches.recv_timeout(timeout));
        }
        self.waiting.front().map(Batch::kind)
    }

    /// Takes in a batch that is ready, if the sink has room for it beside those that wait.
    pub fn read_ahead(&mut self, sink: &Sink) -> Result<(), Halt> {
        let waiting_bytes: Option<usize> = self.waiting.iter().map(Batch::compressed_bytes).sum();
        if waiting_bytes.is_some_and(|bytes| bytes < sink.room_bytes())
            && let Ok(mut batch) = self.batches.try_recv()
        {
            self.compress(&mut batch, sink)?;
            self.waiting.push_back(batch);
        }
        Ok(())
    }

    /// Only a batch that more are likely to follow in its Kafka transaction gains by that.
    pub fn compress(&self, batch: &mut Batch, sink: &Sink) -> Result<(), Halt> {
        if batch.kind() == BatchKind::Heavy
            && let Contents::Plain(records) = &mut batch.contents
            && let Some(compressed) = sink.compress(records)?
        {
            self.give_back(mem::take(records));
            batch.contents = Contents::Compressed(compressed);
        }
        Ok(())
    }

    pub fn give_back(&self, mut records: Records) {
        records.clear();
        // The applier may have ended already, and then needs no message.
        let _ = self.spares.send(records);
    }
}
