//! The thread that talks to Kafka, so that the next batch is encoded while the last one commits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::applier::Message;
use super::batch_writer::Ledger;
use crate::engine::Commit;
use crate::model::{Fault, Halt, Records, RecordsMark};
use crate::pipeline::monitor::{Counts, Monitor, Outcome};
use crate::pipeline::oversize::refusals::{Refusals, Suspect};
use crate::source::Acknowledger;

/// librdkafka takes this long to tell the coordinator of a transaction, and sends no record before.
const OPENING: Duration = Duration::from_micros(1300);
const GATHER_PATIENCE: Duration = Duration::from_micros(300);
const LIGHT_BYTES_MAX: usize = 64 << 10;

const MANY_PARTITIONS: usize = 200;
const PARTITIONS_COUNTED_MAX: usize = 2000;
const PATIENCE_PER_PARTITION: Duration = Duration::from_micros(200);
/// So many more full batches fit the producer's queue when it is at its largest.
const JOINED_MAX: usize = 4;

/// Records to send. Without a commit they are part of a transaction that a later parcel ends.
pub(crate) struct Parcel {
    pub records: Records,
    pub suspects: Vec<Suspect>,
    /// With the rows and altered values of the whole Kafka transaction.
    pub commit: Option<(Commit, Counts)>,
}

impl Parcel {
    /// Whether it can share a Kafka transaction: it is whole, and none of its records may be refused.
    fn is_plain(&self) -> bool {
        self.commit.is_some() && self.suspects.is_empty()
    }

    /// Whether it is a few whole transactions, for which the delay matters more than the rate.
    fn is_light(&self) -> bool {
        let has_few_records =
            !self.records.is_empty() && self.records.size_bytes() <= LIGHT_BYTES_MAX;
        has_few_records && self.is_plain()
    }
}

pub(crate) struct Committer<'a> {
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
pub(crate) struct OpenTransaction {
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
        let mut next = None;
        while let Some(parcel) = next.take().or_else(|| self.parcels.recv().ok()) {
            let suspects = parcel.suspects.clone();
            let replaced = suspects.iter().filter(|suspect| suspect.is_replaced);
            self.open.replaced.extend(replaced.map(|suspect| suspect.identity));
            next = self.deliver(parcel).inspect_err(|_| {
                if let Some(oversize) = self.ledger.sink.oversize() {
                    self.refusals.learn(oversize, &suspects);
                }
            })?;
        }
        Ok(())
    }

    /// Gives the next parcel, if that has been taken and could not join this one.
    fn deliver(&mut self, parcel: Parcel) -> Result<Option<Parcel>, Fault> {
        let started = Instant::now();
        let may_be_joined = self.open.since.is_none() && self.ledger.is_transactional();
        let (is_light, is_plain) = (parcel.is_light(), parcel.is_plain());
        self.open.since.get_or_insert(started);
        let Some(first) = self.stage(parcel)? else {
            // So the parts' pace is Kafka's and not the queue's, and a refusal is of this parcel.
            self.ledger.sink.drain()?;
            self.monitor.delivered_part();
            return Ok(None);
        };
        let (mut joined, mut next) = (Vec::new(), None);
        if may_be_joined && is_light {
            next = self.gather();
            if let Some(light) = next.take_if(|next| next.is_light()) {
                joined.extend(self.stage(light)?);
            }
        } else if may_be_joined && is_plain {
            while joined.len() < JOINED_MAX
                && let Some(patience) = self.patience_for_more(started)?
            {
                next = self.parcels.recv_timeout(patience).ok();
                let Some(plain) = next.take_if(|next| next.is_plain()) else { break };
                joined.extend(self.stage(plain)?);
            }
        }
        self.ledger.commit_staged(&first.0)?;
        self.refusals.forget(std::mem::take(&mut self.open).replaced);
        for (commit, counts) in [first].into_iter().chain(joined) {
            self.monitor.committed(Outcome::of(&commit), counts, started.elapsed());
            self.acknowledger.acknowledge(commit.checkpoint.position.unwrap_or_default());
            let _ = self.inbox.send(Message::Committed);
        }
        Ok(next)
    }

    fn stage(&mut self, parcel: Parcel) -> Result<Option<(Commit, Counts)>, Fault> {
        let Parcel { mut records, commit, .. } = parcel;
        self.ledger.send(&records)?;
        self.open.counts.records += records.len() as u64;
        self.open.counts.bytes += records.size_bytes() as u64;
        records.truncate(RecordsMark::default());
        // The applier may have ended already, and then needs no message.
        let _ = self.spares.send(records);
        let Some((commit, mut counts)) = commit else { return Ok(None) };
        self.ledger.stage(&commit)?;
        counts.add(std::mem::take(&mut self.open.counts));
        Ok(Some((commit, counts)))
    }

    /// Each partition costs a request, however few its records. So a transaction that has many
    /// waits for a share of that time, if it has plenty left.
    fn patience_for_more(&self, started: Instant) -> Result<Option<Duration>, Fault> {
        let (partitions, timeout) =
            (self.ledger.sink.waiting_partitions()?, self.ledger.sink.transaction_timeout()?);
        let patience = PATIENCE_PER_PARTITION * partitions.min(PARTITIONS_COUNTED_MAX) as u32;
        let is_worth_it =
            partitions >= MANY_PARTITIONS && started.elapsed() + patience < timeout / 20;
        Ok(is_worth_it.then_some(patience))
    }

    /// Asks for the rows that have come while the transaction was being opened.
    fn gather(&self) -> Option<Parcel> {
        std::thread::sleep(OPENING);
        self.inbox.send(Message::Gathering).ok()?;
        self.parcels.recv_timeout(GATHER_PATIENCE).ok()
    }
}
