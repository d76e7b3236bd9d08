//! The thread that talks to Kafka, so that the next batch is encoded while the last one commits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::applier::Message;
use super::ledger::Ledger;
use super::monitor::{Counts, Monitor, Outcome};
use super::refusals::{Refusals, Suspect};
use crate::engine::Commit;
use crate::model::{Fault, Halt, Records, RecordsMark};
use crate::source::Acknowledger;

/// Records to send. Without a commit they are part of a transaction that a later parcel ends.
pub(super) struct Parcel {
    pub records: Records,
    pub suspects: Vec<Suspect>,
    /// With the rows and altered values of the whole Kafka transaction.
    pub commit: Option<(Commit, Counts)>,
}

pub(super) struct Committer<'a> {
    pub ledger: &'a mut Ledger,
    pub parcels: Receiver<Parcel>,
    /// Takes emptied buffers back, so that none is allocated for each batch.
    pub spares: Sender<Records>,
    pub acknowledger: Acknowledger,
    pub inbox: Sender<Message>,
    pub monitor: &'a Monitor,
    pub refusals: &'a Refusals,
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
    /// Runs until the applier hangs up, or a parcel fails. No later parcel is sent after that.
    /// The outcome comes with the age of the Kafka transaction that it leaves open.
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
        while let Ok(Parcel { records, suspects, commit }) = self.parcels.recv() {
            let replaced = suspects.iter().filter(|suspect| suspect.is_replaced);
            self.open.replaced.extend(replaced.map(|suspect| suspect.identity));
            self.deliver(records, commit).inspect_err(|_| {
                if let Some(oversize) = self.ledger.sink.oversize() {
                    self.refusals.learn(oversize, &suspects);
                }
            })?;
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        mut records: Records,
        commit: Option<(Commit, Counts)>,
    ) -> Result<(), Fault> {
        let started = Instant::now();
        self.open.since.get_or_insert(started);
        self.ledger.send(&records)?;
        self.open.counts.records += records.len() as u64;
        self.open.counts.bytes += records.size_bytes() as u64;
        records.truncate(RecordsMark::default());
        // The applier may have ended already, and then needs neither message.
        let _ = self.spares.send(records);
        let Some((commit, mut counts)) = commit else {
            // So the parts' pace is Kafka's and not the queue's, and a refusal is of this parcel.
            self.ledger.sink.drain()?;
            self.monitor.delivered_part();
            return Ok(());
        };
        let (position, outcome) =
            (commit.checkpoint.position.unwrap_or_default(), Outcome::of(&commit));
        self.ledger.commit(commit)?;
        let committed = std::mem::take(&mut self.open);
        counts.add(committed.counts);
        self.refusals.forget(committed.replaced);
        self.monitor.committed(outcome, counts, started.elapsed());
        self.acknowledger.acknowledge(position);
        let _ = self.inbox.send(Message::Committed);
        Ok(())
    }
}
