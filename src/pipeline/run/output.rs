//! The engine's [`Output`] in a real pipeline: encodes records, and hands batches to the committer.

use std::mem;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use super::intake::{Batch, Contents};
use super::overlap::Overlap;
use crate::engine::heal_protocol::{Answer, Healer};
use crate::engine::{Commit, Emitted, Output, Report, Request};
use crate::format::{Encoder, Origin};
use crate::model::{
    Blocker, ControlEvent, Event, EventKind, Fault, Ghost, Inherited, Notice, NoticeStep, Opaque,
    Position, Records, RecordsMark,
};
use crate::pipeline::heal::Healers;
use crate::pipeline::monitor::{Counts, Monitor};
use crate::pipeline::oversize::filter::OversizeFilter;
use crate::pipeline::schema_topic::SchemaTopic;
use crate::runtime::now_millis;
use crate::source::{Database, Running};

const HUGE_PART_BYTES: usize = 24 << 20;

pub(super) struct PipelineOutput<'a> {
    pub source: &'a mut Running,
    pub database: &'static dyn Database,
    pub encoder: Encoder,
    pub oversize: OversizeFilter,
    pub overlap: Overlap,
    pub schema_topic: SchemaTopic,
    pub healers: Healers,
    pub batches: SyncSender<Batch>,
    pub spares: Receiver<Records>,
    pub monitor: &'a Monitor,
    pub started: Instant,
    /// Whether a backfill has begun whose end has not been logged.
    pub is_backfilling: bool,
    pub pending: Pending,
}

/// What has been emitted, and not yet handed to the committer.
#[derive(Default)]
pub(super) struct Pending {
    records: Records,
    sealed: RecordsMark,
    /// Where the last row's records begin.
    last_row: RecordsMark,
    open_counts: Counts,
    sealed_counts: Counts,
}

impl PipelineOutput<'_> {
    /// Frees the room that larger batches have left behind.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.spares.try_iter().for_each(drop);
        self.pending.records.shrink_to(bytes);
    }

    /// Hands over the records before `end`. It waits while the committer is behind.
    fn ship(&mut self, end: RecordsMark, commit: Option<(Commit, Counts)>) -> Result<(), Fault> {
        let mut rest = Records::default();
        self.pending.records.move_tail(end, &mut rest);
        self.pending.sealed = RecordsMark::default();
        let contents = Contents::Plain(mem::replace(&mut self.pending.records, rest));
        let large_records = self.oversize.take_sealed();
        // The committer hangs up only on a fault of its own, which is the one that gets reported.
        self.batches.send(Batch { contents, large_records, commit }).map_err(|_| Fault::Stopped)?;
        // Only now is the last batch's buffer sure to be back, so that two are enough.
        if let Ok(mut spare) = self.spares.try_recv() {
            self.pending.records.move_tail(RecordsMark::default(), &mut spare);
            self.pending.records = spare;
        }
        Ok(())
    }

    #[inline]
    fn encode(&mut self, event: &Event<'_>, mark: RecordsMark) -> Result<bool, Fault> {
        let is_emitted = self.encoder.encode(event, &mut self.pending.records)?;
        self.overlap.trim(event, &mut self.pending.records, mark);
        Ok(is_emitted)
    }

    fn encode_control(
        &mut self,
        control: ControlEvent<'_>,
        mark: RecordsMark,
    ) -> Result<bool, Fault> {
        if let ControlEvent::SchemaChange { change, logged } = control {
            let records = &mut self.pending.records;
            // It comes before the rows that Debezium has delivered.
            if !logged.is_some_and(|(transaction, _)| self.overlap.is_in(transaction)) {
                self.schema_topic.write(change, logged, &mut self.encoder, records)?;
            }
            return Ok(records.mark() != mark);
        }
        let is_emitted = self.encoder.encode_control(control, &mut self.pending.records)?;
        self.overlap.trim_control(control, &mut self.pending.records, mark);
        if matches!(control, ControlEvent::Begin(transaction) if self.overlap.is_in(transaction)) {
            // Debezium has sent its BEGIN.
            self.encoder.begin_transaction(&mut Records::default())?;
        }
        Ok(is_emitted)
    }

    /// Judges the size of the row's records, which start at `mark`, and counts them.
    #[inline]
    fn admit(
        &mut self,
        event: &Event<'_>,
        mark: RecordsMark,
        is_emitted: bool,
    ) -> Result<Emitted, Fault> {
        self.pending.last_row = mark;
        if !is_emitted {
            return Ok(Emitted::Nothing);
        }
        let dead_letters =
            self.oversize.judge(Origin::Row(event), &mut self.pending.records, mark)?;
        if dead_letters > 0 {
            self.pending.open_counts.dead_letters += dead_letters;
            return Ok(Emitted::DeadLetter);
        }
        match event.kind {
            EventKind::Change { .. } => self.pending.open_counts.streamed_rows += 1,
            EventKind::Read { .. } => self.pending.open_counts.backfilled_rows += 1,
        }
        Ok(Emitted::Records)
    }
}

impl Output for PipelineOutput<'_> {
    fn emit(&mut self, event: &Event<'_>) -> Result<Emitted, Fault> {
        let mark = self.pending.records.mark();
        let is_emitted = self.encode(event, mark)?;
        self.admit(event, mark, is_emitted)
    }

    fn emit_healed(&mut self, event: &Event<'_>) -> Result<Emitted, Fault> {
        let mark = self.pending.records.mark();
        let is_emitted = self.encoder.encode_healed(event, None, &mut self.pending.records)?;
        self.pending.open_counts.healed_rows += u64::from(is_emitted);
        self.admit(event, mark, is_emitted)
    }

    fn delete_ghost(&mut self, event: &Event<'_>, ghost: &Ghost) -> Result<(), Fault> {
        self.pending.open_counts.healed_rows += 1;
        self.encoder.encode_healed(event, Some(ghost), &mut self.pending.records).map(drop)
    }

    fn last_bytes(&self) -> usize {
        self.pending.records.bytes_since(self.pending.last_row)
    }

    fn last_keys(
        &self,
        place_of: &dyn Fn(&str) -> Option<usize>,
        visit: &mut dyn FnMut(usize, u64),
    ) {
        for record in self.pending.records.since(self.pending.last_row) {
            if let Some((place, key)) = place_of(record.topic).zip(record.key) {
                visit(place, self.encoder.key_digest(key));
            }
        }
    }

    fn answer(&mut self, healer: Healer, answer: Answer) {
        self.healers.answer(healer, answer);
    }

    fn emit_control(&mut self, control: ControlEvent<'_>) -> Result<bool, Fault> {
        let mark = self.pending.records.mark();
        let is_emitted = self.encode_control(control, mark)?;
        if let ControlEvent::Message { message, .. } = control {
            self.pending.open_counts.dead_letters +=
                self.oversize.judge(Origin::Message(message), &mut self.pending.records, mark)?;
        }
        Ok(is_emitted)
    }

    fn skip_delivered(&mut self, event: &Event<'_>) -> Result<bool, Fault> {
        let mark = self.pending.records.mark();
        self.pending.sealed_counts.altered.add(self.encoder.take_altered());
        let is_emitted = self.encode(event, mark)?;
        // The run that delivered its values has counted them.
        self.encoder.take_altered();
        self.pending.records.truncate(mark);
        Ok(is_emitted)
    }

    fn skip_delivered_control(&mut self, control: ControlEvent<'_>) -> Result<(), Fault> {
        let mark = self.pending.records.mark();
        self.encode_control(control, mark)?;
        self.pending.records.truncate(mark);
        Ok(())
    }

    fn notify(&mut self, notice: &Notice) -> Result<(), Fault> {
        self.encoder.encode_notice(notice, &mut self.pending.records)?;
        match &notice.step {
            NoticeStep::Started { tables } => {
                self.is_backfilling = true;
                match tables.as_slice() {
                    [table] => tracing::info!("backfilling {table}"),
                    tables => tracing::info!("backfilling {} tables", tables.len()),
                }
            }
            NoticeStep::TableDone { table, rows } => {
                tracing::info!("backfilled {table}: {rows} rows")
            }
            NoticeStep::Paused => tracing::info!("backfill paused"),
            NoticeStep::Resumed => tracing::info!("backfill resumed"),
            NoticeStep::Aborted { tables, cause } => {
                tables.iter().for_each(|name| tracing::info!("backfill of {name} aborted: {cause}"))
            }
            NoticeStep::Completed => {}
        }
        Ok(())
    }

    fn seal(&mut self) {
        self.pending.sealed = self.pending.records.mark();
        self.pending.sealed_counts.add(mem::take(&mut self.pending.open_counts));
        self.oversize.seal();
    }

    fn release(&mut self) -> Result<Duration, Fault> {
        self.oversize.seal();
        let is_huge = self.pending.records.size_bytes() > HUGE_PART_BYTES;
        self.ship(self.pending.records.mark(), None)?;
        // An empty part is taken once this one is in Kafka, so no two huge rows are in memory at once.
        if is_huge {
            self.ship(RecordsMark::default(), None)?;
        }
        Ok(self.started.elapsed())
    }

    fn commit(&mut self, mut commit: Commit) -> Result<(), Fault> {
        commit.schema_pages =
            self.source.schema_pages(commit.checkpoint.position.unwrap_or_default());
        let mut counts = mem::take(&mut self.pending.sealed_counts);
        counts.altered.add(self.encoder.take_altered());
        self.ship(self.pending.sealed, Some((commit, counts)))
    }

    fn resume_token(&mut self, position: Position) -> Option<Opaque> {
        self.source.resume_token(position)
    }

    fn has_passed(&self, token: &Opaque, global_id: &str) -> bool {
        self.database.has_passed(token, global_id)
    }

    fn wall_millis(&self) -> i64 {
        now_millis()
    }

    fn request(&mut self, request: Request) {
        match request {
            Request::Read(request) => self.source.read(request),
            Request::Probe => {
                self.monitor.probing();
                self.source.probe();
            }
            Request::Discovery { may_repeat } => self.source.discover(may_repeat),
            Request::Heal(healer, checkpoint) => self.healers.start(healer, *checkpoint),
        }
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Drift { table, cause } => {
                tracing::warn!("drift in table {table}: {}", self.monitor.word(&cause))
            }
            Report::Marked { table, cause } => tracing::info!("healing table {table}: {cause}"),
            Report::Equal { table } => tracing::info!("table {table} equals its topic"),
            Report::Kept { table, rows } => {
                tracing::info!("the topic of {table} keeps {rows} rows that were dropped")
            }
            Report::Postponed { topic, reason } => {
                tracing::info!("the comparison of topic {topic} is put off: {reason}")
            }
            Report::Unreadable(Blocker { cause, remedy }) => {
                tracing::warn!("{cause}. To mend it, {remedy}")
            }
            Report::Inherited { column, inherited: Inherited { origin, is_certain } } => {
                let fate =
                    if is_certain { "is protected like" } else { "is left out, as it may be" };
                tracing::warn!(
                    "column {column} {fate} {origin}, renamed or copied; if it is not, add it to \
                     column.unprotected.list"
                );
            }
            Report::Discarded { table, cause } => {
                tracing::info!("reading the waiting rows of {table} again, after {cause}")
            }
            Report::SchemaChanged { table, description } => {
                tracing::info!("table {table} changed: {description}")
            }
            Report::Split { transaction, changes, is_first } => {
                self.pending.open_counts.split_transactions += u64::from(is_first);
                tracing::warn!(
                    "{transaction} cannot fit transaction.timeout.ms, and is split after {changes} \
                     changes: consumers will see those before the rest"
                );
            }
            Report::KeylessInParts { table } => tracing::warn!(
                "table {table} has no key and cannot fit transaction.timeout.ms, so a crash now \
                 would repeat some of its rows"
            ),
            Report::SignalRefused { id, cause } => {
                tracing::error!("signal {id:?} was refused: {cause}")
            }
        }
    }
}
