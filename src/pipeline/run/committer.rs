//! The committer thread: sends batches to Kafka, so that the next is encoded while the last
//! commits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use super::batch_writer::BatchWriter;
use super::inbox::Message;
use super::intake::{Batch, Contents, Intake};
use crate::engine::{BatchKind, Commit, Group, Pace};
use crate::model::{Fault, Halt};
use crate::pipeline::monitor::{Counts, Monitor};
use crate::pipeline::oversize::refusals::Refusals;
use crate::runtime::allocator;
use crate::source::Acknowledger;

/// A pause this long is taken for the end of a burst.
const REST_MIN: Duration = Duration::from_millis(200);

pub(super) struct Committer<'a> {
    pub writer: &'a mut BatchWriter,
    pub intake: Intake,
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
        while let Some(batch) = self.intake.next() {
            let large_records = batch.large_records.clone();
            let replaced = large_records.iter().filter(|large| large.is_replaced);
            self.open.replaced.extend(replaced.map(|large| large.identity));
            self.deliver(batch).inspect_err(|_| {
                if let Some(oversize) = self.writer.sink.oversize() {
                    self.refusals.learn(oversize, &large_records);
                }
            })?;
            allocator::collect_if_due();
            if self.intake.peek(REST_MIN).is_none() {
                allocator::collect();
            }
        }
        Ok(())
    }

    fn deliver(&mut self, batch: Batch) -> Result<(), Fault> {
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
            return Ok(());
        };
        let mut joined = Vec::new();
        while let Some(wait) = group.wait(started.elapsed(), self.writer.sink.written_partitions())
        {
            let next = self.intake.peek(wait.flush_after).or_else(|| {
                group.asked();
                let _ = self.inbox.send(Message::Flush);
                self.intake.peek(wait.patience)
            });
            let admitted = next.filter(|&next| group.admit(next));
            let Some(batch) = admitted.and_then(|_| self.intake.next()) else { break };
            joined.extend(self.stage(batch)?);
        }
        self.release()?;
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
        self.writer.sink.take_lost_topics().into_iter().for_each(|it| self.monitor.saw_topics(it));
        Ok(())
    }

    fn release(&mut self) -> Result<(), Fault> {
        self.writer.sink.release_with(|sink| self.intake.read_ahead(sink))
    }

    fn stage(&mut self, mut batch: Batch) -> Result<Option<(Commit, Counts)>, Fault> {
        let (records, bytes) = batch.size();
        self.open.counts.records += records as u64;
        self.open.counts.bytes += bytes as u64;
        if let Contents::Plain(records) = &batch.contents {
            self.writer.sink.open_topics(records)?;
        }
        self.intake.compress(&mut batch, &self.writer.sink)?;
        match batch.contents {
            Contents::Plain(records) => {
                self.writer.sink.send(&records)?;
                self.intake.give_back(records);
            }
            Contents::Compressed(records) => self.writer.sink.accumulate(records),
        }
        if self.writer.sink.is_release_due() {
            self.release()?;
        }
        let Some((commit, mut counts)) = batch.commit else { return Ok(None) };
        self.writer.stage(&commit)?;
        counts.add(std::mem::take(&mut self.open.counts));
        Ok(Some((commit, counts)))
    }
}
