//! What happens only between source transactions: replies, surveys, signals and chunks.

use std::mem;

use crate::engine::backfill::Ready;
use crate::engine::schedule::Recurring;
use crate::engine::{Engine, Input, Output, Request};
use crate::model::{
    ChangedRows, ControlEvent, DiscoveredTable, Discovery, Event, EventKind, Fault, Halt, OldRow,
    ReadOutcome, ReadReply, Signal, SignalAction, TableName, TableProgress,
};

/// Stands for the transaction of a repair's delete. The server gives this number to none.
pub(crate) const NO_TRANSACTION: u32 = 0;

impl Engine {
    /// Does what can be done only between transactions.
    pub(crate) fn settle(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        if !self.assembler.is_between_transactions() {
            return Ok(());
        }
        self.journal.position = self.assembler.frontier();
        while let Some(input) = self.deferred.pop_front() {
            match input {
                Input::Heartbeat => self.emit_control(ControlEvent::Heartbeat, 0, out)?,
                other => self.apply_deferred(other)?,
            }
            self.seal(out)?;
        }
        if self.backfill.is_idle() {
            return Ok(());
        }
        let frontier = self.assembler.frontier();
        while self.batch.has_room_for_chunk()
            && let Some(ready) =
                self.backfill.pop(frontier, &self.shapes, &self.visibility, &mut self.journal)
        {
            self.apply_chunk(ready, out)?;
        }
        self.backfill.open_windows(self.now, &self.visibility, &mut self.journal);
        while let Some(request) = self.backfill.next_read(self.now, frontier, &self.visibility) {
            match self.shapes.held(&request.table) {
                Some(blocker) => {
                    let (table, read_id) = (request.table, request.read_id);
                    let reply = ReadReply { table, read_id, outcome: ReadOutcome::Denied(blocker) };
                    self.backfill.add(reply, self.now, &self.visibility, &mut self.journal);
                }
                None => out.request(Request::Read(request)),
            }
        }
        self.seal(out)
    }

    fn apply_deferred(&mut self, input: Input) -> Result<(), Halt> {
        match input {
            Input::Reply(reply) => {
                if let ReadOutcome::Chunk(chunk) = &reply.outcome {
                    self.visibility.observe(&chunk.snapshot);
                }
                self.backfill.add(reply, self.now, &self.visibility, &mut self.journal);
                self.backfill.observe(self.visibility.latest());
            }
            Input::Discovery(discovery) => self.apply_discovery(discovery)?,
            Input::Signal { signal, topic, partition, offset } => {
                self.checkpoint
                    .signal_offsets
                    .entry(topic)
                    .or_default()
                    .insert(partition, offset + 1);
                self.signals_moved = true;
                signal.into_iter().for_each(|signal| self.apply_signal(signal));
            }
            Input::Request(signal) => self.apply_signal(signal),
            Input::Stream(_) | Input::Probe(_) | Input::Heartbeat | Input::Committed => {}
        }
        Ok(())
    }

    fn apply_discovery(&mut self, mut discovery: Discovery) -> Result<(), Halt> {
        self.discovery = Recurring::AnsweredAt(self.now);
        for DiscoveredTable { name, lineage, .. } in &discovery.tables {
            self.follow_rows(lineage.table, name);
        }
        if !discovery.listings.is_empty() {
            self.shapes.protection().discover(&discovery.listings)?;
        }
        let frontier = self.assembler.frontier();
        self.backfill.discover(&discovery, frontier, self.now, &self.shapes, &mut self.journal);
        let tables = &self.backfill.state().tables;
        for (table, blocker) in self.shapes.withheld().filter(|it| tables.contains_key(it.0)) {
            discovery.uncaptured.entry(table.clone()).or_insert(blocker);
        }
        self.journal.set_uncaptured(discovery.uncaptured);
        // A table that the user may not even see is known only from the stream.
        self.journal.retain_unreadable(|it| tables.get(it).is_none_or(TableProgress::has_work));
        Ok(())
    }

    /// Has protection follow the table with this id, if it has been known under another name.
    pub(crate) fn follow_rows(&mut self, id: u32, name: &TableName) {
        if !self.shapes.protects_any() {
            return;
        }
        let earlier = self.backfill.earlier_name(id, name);
        if let Some(earlier) = earlier.or_else(|| self.shapes.excluded_name(id, name)).cloned() {
            self.shapes.protection().renamed(&earlier, name);
        }
    }

    pub(crate) fn apply_signal(&mut self, Signal { id, action }: Signal) {
        let journal = &mut self.journal;
        match action {
            SignalAction::Backfill(selectors) => self.backfill.request(&id, &selectors, journal),
            SignalAction::Cancel(selectors) => self.backfill.cancel(&id, &selectors, journal),
            SignalAction::Pause => self.backfill.set_paused(true, journal),
            SignalAction::Resume => self.backfill.set_paused(false, journal),
            SignalAction::Accept(table) => journal.accept(&id, &table),
            SignalAction::Repair { table, keys } => {
                self.backfill.request_repairs(&id, &table, keys, journal)
            }
            SignalAction::Verified { table, drift } => journal.clear_drift(&table, &drift),
            SignalAction::Invalid(cause) => journal.refuse_signal(&id, cause),
        }
    }

    fn apply_chunk(&mut self, mut ready: Ready, out: &mut impl Output) -> Result<(), Fault> {
        if ready.is_spilled() {
            self.flush(out)?;
        }
        self.follow_rows(ready.table_id, &ready.table.name);
        if let Some(blocker) = self.shapes.hold(&ready.table) {
            self.pass_over((ready.table.name.clone(), blocker))?;
            self.backfill.discard(
                &ready.table.name,
                "an exclusion",
                &self.visibility,
                &mut self.journal,
            );
            return self.seal(out);
        }
        let mut table = self.resolve(&ready.table)?;
        let (position, previous_commit) = (self.assembler.frontier(), self.assembler.last_commit());
        for key in mem::take(&mut ready.gone) {
            let old = OldRow { row: key.to_row(&table), whole: false };
            let rows = ChangedRows::Delete { old };
            let emitted = self.emit(
                &Event {
                    table: &table,
                    kind: EventKind::Change { xid: NO_TRANSACTION, rows: &rows },
                    position,
                    previous_commit,
                    source_time_micros: ready.read_at_micros,
                    file_place: None,
                },
                out,
            )?;
            if emitted {
                self.batch.add_record(rows.size_bytes());
            }
        }
        while let Some((row, mark)) = ready.next_row()? {
            self.shapes.admit_nulls(&mut table, &row);
            self.emit(
                &Event {
                    table: &table,
                    kind: EventKind::Read { row: &row, mark },
                    position,
                    previous_commit,
                    source_time_micros: ready.read_at_micros,
                    file_place: None,
                },
                out,
            )?;
            self.batch.add_record(row.size_bytes());
            if ready.is_spilled() && self.batch.must_release() {
                if ready.is_oversized() {
                    self.seal(out)?
                } else {
                    self.release_rows(&table.name, out)?
                }
            }
        }
        for (transaction, change) in mem::take(&mut ready.later_changes) {
            self.emit_change(table.clone(), &transaction, &change, false, out)?;
        }
        self.backfill.applied(ready, &self.visibility, &mut self.journal);
        self.seal(out)
    }
}
