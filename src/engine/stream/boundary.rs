//! The work that is done only between source transactions: read replies, discoveries, signals and
//! chunks.

use std::mem;
use std::sync::Arc;

use crate::engine::backfill::Ready;
use crate::engine::schedule::Recurring;
use crate::engine::{Engine, Input, Output, Request};
use crate::model::{
    ChangedRows, ControlEvent, DiscoveredTable, Discovery, Event, EventKind, Fault, Halt, OldRow,
    ReadOutcome, ReadReply, Signal, SignalAction, Table, TableName, TableProgress,
};

/// The transaction id of a repair's delete. No real transaction has it.
pub(crate) const NO_TRANSACTION: u32 = 0;

impl Engine {
    /// Applies deferred inputs and ready chunks, and starts reads, unless a transaction is open.
    pub(crate) fn run_between_transactions(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        if !self.assembler.is_between_transactions() {
            return Ok(());
        }
        self.status_log.position = self.assembler.frontier();
        while let Some(input) = self.deferred.pop_front() {
            match input {
                Input::Heartbeat => self.emit_control(ControlEvent::Heartbeat, 0, out)?,
                other => self.apply_deferred(other)?,
            }
            self.seal(out)?;
        }
        self.take_steps(out)?;
        if self.backfill.is_idle() {
            return Ok(());
        }
        let frontier = self.assembler.frontier();
        while self.batch.has_room_for_chunk()
            && let Some(ready) =
                self.backfill.pop(frontier, &self.schemas, &self.visibility, &mut self.status_log)
        {
            self.apply_chunk(ready, out)?;
        }
        self.backfill.open_windows(self.now, &self.visibility, &mut self.status_log);
        while let Some(request) = self.backfill.next_read(self.now, frontier, &self.visibility) {
            match self.schemas.held(&request.table) {
                Some(blocker) => {
                    let (table, read_id) = (request.table, request.read_id);
                    let reply = ReadReply { table, read_id, outcome: ReadOutcome::Denied(blocker) };
                    self.backfill.add(reply, self.now, &self.visibility, &mut self.status_log);
                }
                None => out.request(Request::Read(request)),
            }
        }
        self.seal(out)?;
        self.take_steps(out)
    }

    fn apply_deferred(&mut self, input: Input) -> Result<(), Halt> {
        match input {
            Input::Reply(reply) => {
                if let ReadOutcome::Chunk(chunk) = &reply.outcome {
                    self.visibility.observe(&chunk.snapshot);
                }
                self.backfill.add(reply, self.now, &self.visibility, &mut self.status_log);
                self.backfill.observe(self.visibility.latest());
            }
            Input::Discovery(discovery) => self.apply_discovery(discovery)?,
            Input::Signal { signal, topic, partition, offset } => {
                self.checkpoints.saw_signal(topic, partition, offset);
                signal.into_iter().for_each(|signal| self.apply_signal(signal));
            }
            Input::Request(signal) => self.apply_signal(signal),
            Input::Stream(_)
            | Input::Heal(..)
            | Input::Probe(_)
            | Input::Heartbeat
            | Input::Committed => {}
        }
        Ok(())
    }

    fn apply_discovery(&mut self, mut discovery: Discovery) -> Result<(), Halt> {
        self.discovery = Recurring::AnsweredAt(self.now);
        for DiscoveredTable { name, lineage, .. } in &discovery.tables {
            self.follow_rename(lineage.table, name);
        }
        if !discovery.listings.is_empty() {
            self.schemas.protection().discover(&discovery.listings)?;
        }
        let frontier = self.assembler.frontier();
        self.healing.take_marks(self.now, &mut self.status_log);
        self.backfill.discover(&discovery, frontier, self.now, &self.schemas, &mut self.status_log);
        self.note_returns(|_| false);
        self.healing.discovery_answered(discovery.head, !self.status_log.marked.is_empty());
        let tables = &self.backfill.state().tables;
        for (table, blocker) in self.schemas.withheld().filter(|it| tables.contains_key(it.0)) {
            discovery.uncaptured.entry(table.clone()).or_insert(blocker);
        }
        self.status_log.set_uncaptured(discovery.uncaptured);
        // A table that the user may not even see is known only from the stream.
        self.status_log.retain_unreadable(|it| tables.get(it).is_none_or(TableProgress::has_work));
        Ok(())
    }

    /// Carries masks and exclusions over, if the table with this id had another name before.
    pub(crate) fn follow_rename(&mut self, id: u32, name: &TableName) {
        if !self.schemas.protects_any() {
            return;
        }
        let earlier = self.backfill.earlier_name(id, name);
        if let Some(earlier) = earlier.or_else(|| self.schemas.excluded_name(id, name)).cloned() {
            self.schemas.protection().renamed(&earlier, name);
        }
    }

    pub(crate) fn apply_signal(&mut self, Signal { id, action }: Signal) {
        let status_log = &mut self.status_log;
        match action {
            SignalAction::Backfill(selectors) => self.backfill.request(&id, &selectors, status_log),
            SignalAction::Cancel(selectors) => self.backfill.cancel(&id, &selectors, status_log),
            SignalAction::Pause => self.backfill.set_paused(true, status_log),
            SignalAction::Resume => self.backfill.set_paused(false, status_log),
            SignalAction::Accept { table, change } => status_log.accept(&id, &table, change),
            SignalAction::Heal { tables, action } => self.request_healing(&id, &tables, action),
            SignalAction::Repair { table, keys } => {
                self.backfill.request_repairs(&id, &table, keys, status_log)
            }
            SignalAction::Verified { table, drift } => status_log.verified(&table, &drift),
            SignalAction::Invalid(cause) => status_log.refuse_signal(&id, cause),
        }
    }

    fn apply_chunk(&mut self, mut ready: Ready, out: &mut impl Output) -> Result<(), Fault> {
        if ready.is_spilled() {
            self.flush(out)?;
        }
        self.follow_rename(ready.table_id, &ready.table.name);
        if let Some(blocker) = self.schemas.hold(&ready.table) {
            self.skip_unreadable((ready.table.name.clone(), blocker))?;
            self.discard(&ready.table.name, "an exclusion");
            return self.seal(out);
        }
        let mut table = self.resolve(&ready.table)?;
        for key in mem::take(&mut ready.gone) {
            let old = OldRow { row: table.key_row(&key), whole: false };
            let rows = ChangedRows::Delete { old };
            self.checkpoints.saw_change(ready.read_at_micros);
            let kind = EventKind::Change { xid: NO_TRANSACTION, rows: &rows };
            let event = self.event_at_frontier(&table, kind, ready.read_at_micros);
            if self.note_emitted(&event, out.emit_healed(&event)?, out) {
                self.batch.add_record(rows.size_bytes());
            }
        }
        while let Some((row, mark)) = ready.next_row()? {
            self.schemas.admit_nulls(&mut table, &row);
            let kind = EventKind::Read { row: &row, mark };
            let event = self.event_at_frontier(&table, kind, ready.read_at_micros);
            let emitted =
                if ready.is_healing { out.emit_healed(&event) } else { out.emit(&event) }?;
            self.note_emitted(&event, emitted, out);
            self.batch.add_row(row.size_bytes(), out.last_bytes());
            if ready.is_spilled() && self.batch.must_release() {
                if ready.is_oversized() {
                    self.seal(out)?
                } else {
                    self.release_rows(&table.name, out)?
                }
            } else if self.batch.is_overfull() {
                self.release_chunk(out)?;
            }
        }
        for (transaction, change) in mem::take(&mut ready.later_changes) {
            self.emit_change(table.clone(), &transaction, &change, false, out)?;
        }
        self.backfill.applied(ready, &self.visibility, &mut self.status_log);
        self.seal(out)
    }

    /// An event that comes from a read, and not from the log.
    #[inline]
    pub(in crate::engine) fn event_at_frontier<'a>(
        &self,
        table: &'a Arc<Table>,
        kind: EventKind<'a>,
        source_time_micros: i64,
    ) -> Event<'a> {
        let (position, previous_commit) = (self.assembler.frontier(), self.assembler.last_commit());
        Event { table, kind, position, previous_commit, source_time_micros, file_place: None }
    }

    pub(in crate::engine) fn discard(&mut self, table: &TableName, cause: &'static str) {
        self.backfill.discard(table, cause, &self.visibility, &mut self.status_log);
    }
}
