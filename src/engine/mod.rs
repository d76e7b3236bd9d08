//! The engine: puts the stream's transactions and the backfill's chunks in one order, and decides
//! when they commit.
//!
//! ```text
//! stream ──▶ assembler ─▶ schemas ──▶ emit ─┐
//!                 │ keys, frontier          ├─▶ batch ──▶ Output::commit
//! readers ─▶ backfill ──▶ schemas ──▶ emit ─┘    (rows, State and checkpoint as one)
//! ```
//!
//! There is no I/O and no clock here: inputs and the time go in, and calls to an [`Output`] come
//! out. That is what lets the simulator replay any interleaving from a seed.
//!
//! Chunks, signals and discoveries take effect only between source transactions, and progress moves
//! only after the records that it stands for have been emitted. So whatever is sealed can be
//! committed at any moment, even after a fault. An engine lives as long as its connections: after
//! any fault a new one starts from what was stored, and nothing in flight outlives the old one.

mod backfill;
mod commit;
mod guard;
mod heal;
pub(crate) mod heal_protocol;
mod output;
mod report;
mod schedule;
mod schema;
#[cfg(test)]
mod simulator;
mod status_log;
mod stream;
#[cfg(test)]
mod tests;
mod tracked;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use backfill::Backfill;
use backfill::visibility::Visibility;
use commit::batch::Batch;
use commit::checkpoint::{CheckpointBuilder, Progress};
use commit::deadline::Deadline;
use commit::split::Splits;
use guard::Guard;
use heal::Healing;
use schedule::Recurring;
use schema::schemas::Schemas;
use status_log::StatusLog;
use stream::assembler::Assembler;

pub(crate) use backfill::{BackfillSettings, first_state};
pub(crate) use commit::checkpoint::CHECKPOINT_INTERVAL;
pub(crate) use commit::deadline::DeadlineSettings;
pub(crate) use commit::grouping::{BatchKind, Group, Pace};
pub(crate) use heal::HealSettings;
pub(crate) use output::{Commit, Emitted, Output, Request};
pub(crate) use report::Report;
pub(crate) use schema::evolution::{evolve, is_same_layout};
pub(crate) use schema::protection::Protection;

use crate::config::ColumnRules;
use crate::model::{
    AcceptedTable, Audit, Checkpoint, ColumnHistory, DeliveredKeys, Discovery, Event, Fault,
    FilePlace, Halt, NewTableCoverage, Position, Probe, ReadReply, Signal, State, Status,
    StreamEvent, Table, TableName, TransactionSet, TypeRules,
};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub backfill: BackfillSettings,
    /// A batch commits once it is this large, and a larger transaction is sent in parts this large.
    pub batch_bytes: usize,
    pub deadline: DeadlineSettings,
    pub discovery_interval: Duration,
    /// `None` leaves to a person what would be healed.
    pub healing: Option<HealSettings>,
    pub type_rules: &'static dyn TypeRules,
    pub nulls_zero_dates: bool,
}

pub(crate) type TableTest = Box<dyn Fn(&TableName) -> bool + Send>;
pub(crate) type TopicOf = Box<dyn Fn(&TableName) -> String + Send>;

/// What the configuration says of tables and columns.
pub(crate) struct Selection {
    pub captures: TableTest,
    /// Whether each row is an event, as in an outbox, so that sending one twice is no harmless repeat.
    pub holds_events: TableTest,
    /// Whether its destructive schema changes flow rather than halt.
    pub evolves: TableTest,
    /// Whether rows that leave with a partition, or with the table, are deleted from its topic.
    pub deletes_dropped: TableTest,
    pub topic_of: TopicOf,
    pub columns: ColumnRules,
}

#[cfg(test)]
impl Selection {
    pub fn everything() -> Self {
        Self {
            captures: Box::new(|_| true),
            holds_events: Box::new(|_| false),
            evolves: Box::new(|_| false),
            deletes_dropped: Box::new(|_| false),
            topic_of: Box::new(TableName::to_string),
            columns: ColumnRules::default(),
        }
    }
}

/// What earlier runs stored.
#[derive(Default)]
pub(crate) struct Recovered {
    pub checkpoint: Checkpoint,
    pub state: State,
    pub tables: Vec<AcceptedTable>,
    pub histories: Vec<ColumnHistory>,
    pub delivered: Vec<DeliveredKeys>,
    pub status: Status,
    pub audits: Vec<Audit>,
    pub new_tables: NewTableCoverage,
    /// The keyless tables whose topic has been lost, and has no record yet.
    pub emptied: BTreeSet<TableName>,
}

#[derive(Debug)]
pub(crate) enum Input {
    Stream(StreamEvent),
    Reply(ReadReply),
    Probe(Probe),
    Discovery(Discovery),
    /// A record of a signal topic; `None` if it is for another connector.
    Signal {
        signal: Option<Signal>,
        topic: String,
        partition: i32,
        offset: i64,
    },
    /// A signal that comes from no topic or table.
    Request(Signal),
    Heal(heal_protocol::Healer, heal_protocol::Step),
    /// A heartbeat record is due.
    Heartbeat,
    /// The oldest commit in flight is durable.
    Committed,
}

pub(crate) struct Engine {
    now: Duration,
    assembler: Assembler,
    schemas: Schemas,
    visibility: Visibility,
    backfill: Backfill,
    healing: Healing,
    batch: Batch,
    batch_bytes: usize,
    deadline: Deadline,
    /// Of the last change that was sent ahead of its commit.
    released_place: Option<FilePlace>,
    splits: Splits,
    status_log: StatusLog,
    checkpoints: CheckpointBuilder,
    /// Inputs that arrived inside a transaction.
    deferred: VecDeque<Input>,
    /// Rows of the signal table in the open transaction.
    open_signals: Vec<Signal>,
    /// Progress has moved, but its notifications failed to encode, so it must not commit.
    has_failed_notice: bool,
    probe: Recurring,
    discovery: Recurring,
    discovery_interval: Duration,
}

impl Engine {
    pub fn new(settings: Settings, stored: Recovered, selection: Selection) -> Self {
        let Recovered {
            checkpoint,
            state,
            tables,
            histories,
            delivered,
            status,
            audits,
            new_tables,
            emptied,
        } = stored;
        let Selection { captures, holds_events, evolves, deletes_dropped, topic_of, columns } =
            selection;
        let frontier = checkpoint.position.unwrap_or_default();
        let protection = Protection::new(columns, histories, &tables, state.tables.keys());
        let schemas = Schemas::new(tables, frontier, &settings, evolves, protection);
        let mut status_log = StatusLog::new(status, audits, frontier, &settings);
        let healing = Healing::new(settings.healing, topic_of, deletes_dropped, &mut status_log);
        let mut backfill =
            Backfill::new(settings.backfill, state, new_tables, holds_events, delivered, emptied);
        status_log.retain_unreadable(&captures);
        backfill.retain_tables(captures, &mut status_log);
        let deadline = Deadline::new(settings.deadline);
        let mut engine = Self {
            now: Duration::ZERO,
            assembler: Assembler::new(frontier, checkpoint.last_commit),
            schemas,
            visibility: Visibility::new(checkpoint.unseen.clone()),
            backfill,
            healing,
            batch: Batch::new(deadline.batch_bytes(settings.batch_bytes)),
            batch_bytes: settings.batch_bytes,
            deadline,
            released_place: None,
            splits: Splits::new(checkpoint.split.clone()),
            status_log,
            checkpoints: CheckpointBuilder::new(checkpoint),
            deferred: VecDeque::new(),
            open_signals: Vec::new(),
            has_failed_notice: false,
            probe: Recurring::Due,
            discovery: Recurring::AnsweredAt(Duration::ZERO),
            discovery_interval: settings.discovery_interval,
        };
        engine.mark_reconfigured();
        engine
    }

    /// After an error, only [`flush`](Self::flush) may be called before the end.
    pub fn handle(&mut self, input: Input, out: &mut impl Output) -> Result<(), Fault> {
        match input {
            Input::Stream(event) => return self.handle_stream(event, out),
            Input::Committed => {
                self.batch.committed();
                if !self.batch.is_committing() {
                    self.deadline.committed(self.now);
                    self.batch.resize(self.deadline.batch_bytes(self.batch_bytes));
                }
            }
            Input::Probe(probe) => {
                self.probe = Recurring::AnsweredAt(self.now);
                self.visibility.observe(&probe.snapshot);
                self.backfill.saw_head(probe.head);
                self.checkpoints.saw_head(probe.head, out.wall_millis());
                self.backfill.observe(self.visibility.latest());
            }
            Input::Heal(healer, step) => self.receive_step(healer, step),
            other => self.deferred.push_back(other),
        }
        self.run_between_transactions(out)
    }

    /// Limits the batches and reads that are yet to come. `chunks_bytes` is for all chunks together.
    pub fn resize(&mut self, batch_bytes: usize, chunks_bytes: usize) {
        self.batch_bytes = batch_bytes;
        self.batch.resize(self.deadline.batch_bytes(batch_bytes));
        self.backfill.resize(chunks_bytes);
    }

    /// Whether larger batches would have been of use, since the last call.
    pub fn take_has_filled_batch(&mut self) -> bool {
        std::mem::take(&mut self.batch.has_filled)
    }

    /// Has the input applied before anything else commits.
    pub fn defer(&mut self, input: Input) {
        self.deferred.push_back(input);
    }

    /// Whether an input waits for the open transaction to end.
    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Does what is due. Call it after each run of inputs; it says when to call again if none come.
    pub fn poll(
        &mut self,
        now: Duration,
        out: &mut impl Output,
    ) -> Result<Option<Duration>, Fault> {
        self.now = now;
        self.checkpoints.tick(now);
        self.split_if_overdue(out)?;
        self.run_between_transactions(out)?;
        self.start_passes(out);
        if self.commit_due_at().is_some_and(|due| due <= now) {
            self.flush(out)?;
            self.run_between_transactions(out)?;
        }
        if self.probe.start_if_due(now, self.probe_interval()) {
            out.request(Request::Probe);
        }
        let is_awaited = self.healing.wants_discovery();
        if self
            .discovery
            .start_if_due(now, if is_awaited { Duration::ZERO } else { self.discovery_interval })
        {
            self.healing.discovery_asked();
            out.request(Request::Discovery { may_repeat: self.backfill.matches_last_discovery() });
        }
        let times = [
            self.commit_due_at(),
            self.probe.due_at(self.probe_interval()),
            self.discovery.due_at(self.discovery_interval),
            self.backfill.wake_at(now),
            self.healing.wake_at(),
            Some(self.checkpoints.stale_at),
        ];
        Ok(times.into_iter().flatten().min())
    }

    /// Commits the sealed records, if there are any, without waiting for the last commit.
    pub fn flush_records(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        if self.batch.has_records() { self.flush(out) } else { Ok(()) }
    }

    /// Commits whatever is sealed.
    pub fn flush(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        let pending = self.batch.has_records() || self.has_changed() || self.has_moved();
        if (self.has_failed_notice && Guard::FailedNotice.holds())
            || !self.batch.may_commit()
            || !pending
        {
            return Ok(());
        }
        if self.batch.is_full() {
            self.deadline.committing_full_batch(self.now);
        }
        self.commit(out)
    }

    fn commit(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        let frontier = self.assembler.frontier();
        let progress = Progress {
            frontier,
            last_commit: self.assembler.last_commit(),
            unseen: match Guard::StoredUnseen.holds() {
                true => self.visibility.unseen().clone(),
                false => TransactionSet::default(),
            },
            splits: self.splits.unfinished().to_vec(),
        };
        self.batch.commit(self.now);
        let commit = Commit {
            checkpoint: self.checkpoints.build(progress, self.now, out),
            state: self.backfill.take_state(),
            tables: self.schemas.take_sealed(frontier),
            histories: self.schemas.take_sealed_histories(),
            delivered: self.backfill.take_delivered(),
            status: self.status_log.take_status(),
            audits: self.status_log.take_audits(),
            schema_pages: Vec::new(),
        };
        out.commit(commit)
    }

    /// The checkpoint of the last commit.
    pub fn checkpoint(&self) -> &Checkpoint {
        self.checkpoints.last()
    }

    /// The recent Kafka transactions that expired. Quick commits count it down again.
    pub fn expiries(&self) -> u32 {
        self.deadline.settings.expiries
    }

    /// Ends the engine, giving its status if that has changed since the last commit. Its marks
    /// are the stored ones, as a mark must not be cleared without the audit that goes with that.
    pub fn into_unstored_status(mut self, stored: &Status) -> Option<Status> {
        let status = self.status_log.take_status().map(|_| self.status_log.status().clone())?;
        Some(Status { marks: stored.marks.clone(), settings: stored.settings, ..status })
    }

    /// Where the source transaction commits that is being applied.
    pub fn open_commit(&self) -> Option<Position> {
        self.assembler.current().ok().flatten().map(|open| open.commit)
    }

    #[cfg(test)]
    pub fn lag_bytes(&self) -> u64 {
        self.backfill.head().bytes_since(self.assembler.frontier())
    }

    pub fn state(&self) -> &State {
        self.backfill.state()
    }

    /// Whether no table has anything left to read, and that has been committed.
    pub fn is_backfilled(&self) -> bool {
        self.backfill.is_idle() && !self.backfill.has_changed() && !self.batch.is_committing()
    }

    /// The frontier, if Kafka has every record before it, though it may not have been stored yet.
    pub fn idle_frontier(&self) -> Option<Position> {
        (self.batch.is_empty() && self.backfill.is_idle()).then(|| self.assembler.frontier())
    }

    /// What a probe finds is stored only with a commit, so an idle engine needs few.
    fn probe_interval(&self) -> Duration {
        let idle = self.idle_frontier().map(|_| self.batch.idle_interval() / 2);
        self.backfill.probe_interval().max(idle.unwrap_or_default())
    }

    fn has_changed(&self) -> bool {
        self.backfill.has_changed()
            || self.schemas.has_sealed()
            || self.status_log.has_changed()
            || self.checkpoints.is_stale()
    }

    fn has_moved(&self) -> bool {
        self.checkpoint().position != Some(self.assembler.frontier())
    }

    fn commit_due_at(&self) -> Option<Duration> {
        self.batch.due_at(self.has_changed(), self.has_moved())
    }

    fn resolve(&mut self, observed: &Arc<Table>) -> Result<Arc<Table>, Halt> {
        let resolved = self.schemas.resolve(observed, &mut self.status_log)?;
        if resolved.is_new {
            self.backfill.schema_changed(&observed.name);
        }
        if !resolved.new_columns.is_empty() && !self.backfill.will_send_all(&observed.name) {
            self.status_log.note_new_columns(&observed.name, resolved.new_columns);
        }
        if resolved.has_wider_key && self.status_log.heals() {
            // Each row that is read again takes the place of the record under its old bytes.
            self.backfill.replaced(&observed.name, &mut self.status_log);
        }
        Ok(resolved.table)
    }

    /// False if the configuration leaves the event out.
    #[inline]
    fn emit(&mut self, event: &Event<'_>, out: &mut impl Output) -> Result<bool, Fault> {
        let emitted = out.emit(event)?;
        Ok(self.note_emitted(event, emitted, out))
    }

    #[inline]
    fn note_emitted(&mut self, event: &Event<'_>, emitted: Emitted, out: &impl Output) -> bool {
        self.healing.emitted(out);
        if emitted == Emitted::DeadLetter {
            let cause = "a record was too large for Kafka, and a dead letter went in its place";
            self.status_log.drift_again(&event.table.name, cause);
        }
        emitted != Emitted::Nothing
    }

    /// Emits the pending reports and notifications.
    fn emit_reports(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        self.status_log.reports.drain(..).for_each(|report| out.report(report));
        self.has_failed_notice = true;
        for notice in self.status_log.notices.drain(..) {
            out.notify(&notice)?;
            self.batch.add_record(0);
        }
        self.has_failed_notice = false;
        Ok(())
    }

    /// Ends a source transaction, a chunk or a signal: from here on it may commit.
    fn seal(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        self.emit_reports(out)?;
        self.deadline.seal();
        self.backfill.seal();
        self.schemas.seal();
        self.status_log.seal();
        self.batch.seal();
        self.checkpoints.seal(true);
        out.seal();
        if self.batch.is_full() { self.flush(out) } else { Ok(()) }
    }
}
