//! Applies the stream's events, a transaction at a time.

use std::mem;
use std::sync::Arc;

use crate::engine::{Engine, Output};
use crate::model::{
    Blocker, Change, ControlEvent, Event, EventKind, Fault, LogMessage, StreamEvent, Table,
    TableName, Transaction,
};

impl Engine {
    pub(crate) fn handle_stream(
        &mut self,
        event: StreamEvent,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        match event {
            StreamEvent::Begin(transaction) => {
                self.checkpoints.saw_begin(&transaction);
                self.assembler.begin(transaction)?;
                self.status_log.position = transaction.commit;
                if self.assembler.current()?.is_some() {
                    self.splits.begin(&transaction)?;
                    self.emit_control(ControlEvent::Begin(&transaction), 0, out)?;
                }
            }
            StreamEvent::Message(message) => self.apply_message(&message, out)?,
            StreamEvent::Commit { end } => {
                self.checkpoints.saw_commit();
                if self.assembler.current()?.is_some() {
                    self.splits.check_whole()?;
                    self.emit_control(ControlEvent::End, 0, out)?;
                }
                self.assembler.commit(end)?;
                self.splits.commit();
                self.status_log.position = self.assembler.frontier();
                for signal in mem::take(&mut self.open_signals) {
                    self.apply_signal(signal);
                }
                self.seal(out)?;
                self.run_between_transactions(out)?;
            }
            StreamEvent::Keepalive(position) => {
                if self.assembler.is_between_transactions() {
                    self.splits.check_not_passed(position)?;
                }
                self.assembler.keepalive(position);
                self.run_between_transactions(out)?;
            }
            step => {
                if let Some(transaction) = self.assembler.current()? {
                    self.apply_step(&transaction, step, out)?;
                }
            }
        }
        Ok(())
    }

    /// Applies a part of a transaction that no earlier run has applied whole.
    #[inline]
    fn apply_step(
        &mut self,
        transaction: &Transaction,
        step: StreamEvent,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        match step {
            StreamEvent::Change(change) => return self.apply_change(transaction, &change, out),
            StreamEvent::Truncate { table, position, shape, file_place } => {
                self.visibility.delivered(transaction);
                let file_place = file_place.as_ref();
                let is_delivered = self.splits.count(transaction, &table, position, file_place)?;
                if let Some(shape) = shape.filter(|it| self.schemas.hold(it).is_none()) {
                    // Such a log has no columns for a truncate, so its schema may be stale.
                    let accepted = self.schemas.accepted(&table).filter(|_| file_place.is_some());
                    let table = &self.resolve(&accepted.cloned().unwrap_or(shape))?;
                    let previous_commit = self.assembler.last_commit();
                    let truncate = ControlEvent::Truncate {
                        table,
                        transaction,
                        position,
                        previous_commit,
                        file_place,
                    };
                    self.emit_step(truncate, 0, is_delivered, out)?;
                }
                self.mark_truncated(&table);
                self.discard(&table, "a truncate");
            }
            StreamEvent::Unlogged(unlogged) => {
                self.visibility.delivered(transaction);
                self.apply_unlogged(&unlogged)?;
            }
            StreamEvent::SchemaChange(change, place) => {
                if !self.splits.is_resumed(transaction, &place)
                    && let Some(change) = &self.schemas.screen(*change)
                {
                    let logged = Some((transaction, &place));
                    let control = ControlEvent::SchemaChange { change, logged };
                    self.emit_control(control, change.size_bytes(), out)?;
                }
            }
            StreamEvent::Named { table, name } => {
                self.visibility.delivered(transaction);
                self.follow_rename(table, &name);
                self.backfill.written_as(table, &name, &mut self.status_log);
            }
            StreamEvent::Denied(denial) => {
                self.visibility.delivered(transaction);
                self.skip_unreadable(*denial)?;
            }
            StreamEvent::Moved(names) => self.schemas.protection().moved(&names.0, &names.1),
            StreamEvent::Renamed(names) => self.schemas.protection().renamed(&names.0, &names.1),
            StreamEvent::Signal(signal) => self.open_signals.push(signal),
            StreamEvent::Begin(_)
            | StreamEvent::Message(_)
            | StreamEvent::Commit { .. }
            | StreamEvent::Keepalive(_) => {}
        }
        Ok(())
    }

    fn apply_change(
        &mut self,
        transaction: &Transaction,
        change: &Change,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        let file_place = change.file_place.as_ref();
        let is_delivered =
            self.splits.count(transaction, &change.table.name, change.position, file_place)?;
        self.visibility.delivered(transaction);
        if let Some(blocker) = self.schemas.hold(&change.table) {
            return self.skip_unreadable((change.table.name.clone(), blocker));
        }
        let table = self.resolve(&change.table)?;
        let withheld = self.backfill.withholds(&table, &mut self.status_log);
        let emitted =
            !withheld && self.emit_change(table, transaction, change, is_delivered, out)?;
        self.backfill.track(transaction, change, emitted, &self.visibility, &mut self.status_log);
        self.release_if_large(transaction, file_place, out)
    }

    /// A table that has never been sent is backfilled once it can be read. One that has been would
    /// lose changes. A new connection may have a privilege that the stream's lacks, so it is retried.
    pub(crate) fn skip_unreadable(
        &mut self,
        (table, blocker): (TableName, Blocker),
    ) -> Result<(), Fault> {
        if self.schemas.knows(&table) {
            return Err(Fault::Retriable(blocker.denial()));
        }
        self.backfill.skipped(&table, &mut self.status_log);
        self.status_log.unreadable(&table, blocker);
        Ok(())
    }

    fn apply_message(&mut self, message: &LogMessage, out: &mut impl Output) -> Result<(), Fault> {
        let (previous_commit, bytes) = (self.assembler.last_commit(), message.content.len());
        if self.assembler.is_between_transactions() {
            if message.position > self.assembler.frontier() {
                self.splits.check_not_passed(message.position)?;
                let control = ControlEvent::Message { message, transaction: None, previous_commit };
                self.emit_control(control, bytes, out)?;
                self.assembler.keepalive(message.position);
            }
            return self.seal(out);
        }
        let Some(transaction) = &self.assembler.current()? else { return Ok(()) };
        let control =
            ControlEvent::Message { message, transaction: Some(transaction), previous_commit };
        let is_delivered = self.splits.count_message(message.position);
        self.emit_step(control, bytes, is_delivered, out)?;
        self.release_if_large(transaction, None, out)
    }

    pub(crate) fn emit_control(
        &mut self,
        control: ControlEvent<'_>,
        size_bytes: usize,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        if out.emit_control(control)? {
            self.batch.add_record(size_bytes);
        }
        Ok(())
    }

    /// `is_delivered` says that an earlier run committed its records, as a part of a split.
    fn emit_step(
        &mut self,
        control: ControlEvent<'_>,
        size_bytes: usize,
        is_delivered: bool,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        if is_delivered {
            out.skip_delivered_control(control)
        } else {
            self.emit_control(control, size_bytes, out)
        }
    }

    pub(crate) fn emit_change(
        &mut self,
        mut table: Arc<Table>,
        transaction: &Transaction,
        change: &Change,
        is_delivered: bool,
        out: &mut impl Output,
    ) -> Result<bool, Fault> {
        let whole_old = change.rows.old_row().filter(|old| old.whole).map(|old| &old.row);
        for row in whole_old.into_iter().chain(change.rows.new_row()) {
            self.schemas.admit_nulls(&mut table, row);
        }
        let event = Event {
            table: &table,
            kind: EventKind::Change { xid: transaction.xid, rows: &change.rows },
            position: change.position,
            previous_commit: self.assembler.last_commit(),
            source_time_micros: transaction.committed_at_micros,
            file_place: change.file_place.as_ref(),
        };
        self.checkpoints.saw_change(transaction.committed_at_micros);
        if is_delivered {
            return out.skip_delivered(&event);
        }
        let emitted = self.emit(&event, out)?;
        if emitted {
            self.batch.add_row(change.size_bytes(), out.last_bytes());
        }
        Ok(emitted)
    }
}
