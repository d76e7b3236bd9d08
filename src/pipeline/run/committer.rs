//! The committer thread: sends batches to Kafka, so that the next is encoded while the last
//! commits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::batch_writer::BatchWriter;
use super::inbox::Message;
use crate::engine::{BatchKind, Commit, Group, Pace};
use crate::model::{Fault, Halt, Records};
use crate::pipeline::monitor::{Counts, Monitor};
use crate::pipeline::oversize::refusals::{LargeRecord, Refusals};
use crate::runtime::allocator;
use crate::source::Acknowledger;

/// Records to send. Without a commit they are part of a large transaction, which a later batch
/// ends.
pub(super) struct Batch {
    pub records: Records,
    pub large_records: Vec<LargeRecord>,
    /// With the rows and altered values of the whole Kafka transaction.
    pub commit: Option<(Commit, Counts)>,
}

impl Batch {
    fn kind(&self) -> BatchKind {
        let record_bytes = (!self.records.is_empty()).then(|| self.records.size_bytes());
        BatchKind::of(record_bytes, self.commit.is_some(), !self.large_records.is_empty())
    }
}

pub(super) struct Committer<'a> {
    pub writer: &'a mut BatchWriter,
    pub batches: Receiver<Batch>,
    /// Takes emptied buffers back, so that none is allocated for each batch.
    pub spares: Sender<Records>,
    pub acknowledger: Acknowledger,
    pub inbox: Sender<Message>,
    pub monitor: &'a Monitor,
    pub refusals: &'a Refusals,
    pub pace: Pace,
    pub open: OpenTransaction,
}

/// The Kafka transaction that is being written.
#[derive(Default)]
pub(super) struct OpenTransaction {
    since: Option<Instant>,
    counts: Counts,
    /// The identities of the records that its dead letters stand for.
    replaced: Vec<u64>,
}

impl Committer<'_> {
    /// Runs until the applier hangs up, or a batch fails. No later batch is sent after that. The
    /// outcome comes with the age of the Kafka transaction that it leaves open.
    pub fn run(mut self) -> (Result<(), Fault>, Duration) {
        self.monitor.adopt_thread();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.deliver_all()));
        let outcome = outcome
            .unwrap_or_else(|_| Err(Halt::internal("the committer's thread panicked").into()));
        if let Err(fault) = &outcome {
            let _ = self.inbox.send(Message::Failed(fault.clone()));
        }
        (outcome, self.open.since.map_or(Duration::ZERO, |since| since.elapsed()))
    }

    fn deliver_all(&mut self) -> Result<(), Fault> {
        let mut next = None;
        while let Some(batch) = next.take().or_else(|| self.batches.recv().ok()) {
            let large_records = batch.large_records.clone();
            let replaced = large_records.iter().filter(|large| large.is_replaced);
            self.open.replaced.extend(replaced.map(|large| large.identity));
            next = self.deliver(batch).inspect_err(|_| {
                if let Some(oversize) = self.writer.sink.oversize() {
                    self.refusals.learn(oversize, &large_records);
                }
            })?;
            allocator::collect_if_crowded();
        }
        Ok(())
    }

    /// Gives the next batch, if that has been taken and could not join this one.
    fn deliver(&mut self, batch: Batch) -> Result<Option<Batch>, Fault> {
        let started = Instant::now();
        // Outside stores are written after each Kafka transaction, for one batch.
        let is_whole = self.open.since.is_none() && self.writer.is_transactional();
        let kind = if is_whole { batch.kind() } else { BatchKind::Exclusive };
        let mut group = Group::new(kind, self.pace);
        self.open.since.get_or_insert(started);
        let Some(first) = self.stage(batch)? else {
            // So the parts' pace is Kafka's and not the queue's, and a refusal is of this batch.
            self.writer.sink.drain()?;
            self.monitor.delivered_part();
            return Ok(None);
        };
        let (mut joined, mut next) = (Vec::new(), None);
        while let Some(wait) = group.wait(started.elapsed(), self.writer.sink.written_partitions())
        {
            next = self.batches.recv_timeout(wait.flush_after).ok();
            // A batch that has to be asked for has none behind it.
            let is_last = next.is_none();
            if is_last {
                let _ = self.inbox.send(Message::Flush);
                next = self.batches.recv_timeout(wait.patience).ok();
            }
            let Some(batch) = next.take_if(|next| group.admit(next.kind())) else { break };
            joined.extend(self.stage(batch)?);
            if is_last {
                break;
            }
        }
        self.writer.commit_staged(&first.0)?;
        self.pace.round_trip = self.writer.sink.round_trip();
        if kind == BatchKind::Heavy {
            self.pace.last_heavy = Some(started.elapsed());
        }
        self.refusals.forget(std::mem::take(&mut self.open).replaced);
        for (commit, counts) in [first].into_iter().chain(joined) {
            self.monitor.committed(&commit, &self.writer.staged_state, counts, started.elapsed());
            self.acknowledger.acknowledge(commit.checkpoint.position.unwrap_or_default());
            let _ = self.inbox.send(Message::Committed);
        }
        Ok(next)
    }

    fn stage(&mut self, batch: Batch) -> Result<Option<(Commit, Counts)>, Fault> {
        match batch.kind() {
            BatchKind::Heavy => self.writer.sink.send_or_accumulate(&batch.records)?,
            _ => self.writer.sink.send(&batch.records)?,
        }
        let Batch { mut records, commit, .. } = batch;
        self.open.counts.records += records.len() as u64;
        self.open.counts.bytes += records.size_bytes() as u64;
        records.clear();
        // The applier may have ended already, and then needs no message.
        let _ = self.spares.send(records);
        let Some((commit, mut counts)) = commit else { return Ok(None) };
        self.writer.stage(&commit)?;
        counts.add(std::mem::take(&mut self.open.counts));
        Ok(Some((commit, counts)))
    }
}
