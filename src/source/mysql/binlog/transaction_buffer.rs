//! Buffers a transaction's events, on disk if it is large, until it commits or rolls back. So a
//! halt, too, comes before any of them is sent.
//!
//! The binlog can hold rows that never came to be: those of a prepared XA transaction, and, where
//! a rollback could not undo everything, those that it did undo.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::events::Event;
use super::tables::Mapped;
use crate::format::parse_signal_row;
use crate::model::{
    Blocker, Change, ChangedRows, Effect, Fault, FileEvent, FilePlace, Halt, Position, QueryText,
    Reach, SchemaChange, StreamEvent, Suspicion, Table, TableName, Unlogged,
};
use crate::source::driver::event_batcher::EventBatcher;
use crate::source::mysql::conn::Input;
use crate::source::mysql::position::{GlobalId, Start};
use crate::source::mysql::values::RowDecoder;
use crate::source::spill::{Spill, SpillArea};

/// What the open transaction may keep in memory, and so may the prepared ones together.
pub(super) const MEMORY_BYTES: usize = 4 << 20;
/// Starts a held record in place of an event's kind.
const SAVEPOINT: u8 = 0;
/// Likewise, before the rows of a statement.
const QUERY: u8 = 1;
const NO_SAVEPOINT: u64 = u64::MAX;

pub(crate) struct TransactionBuffer {
    pub start: Start,
    /// The session, server and offset of its first statement, or on MariaDB of its GTID.
    pub origin: Origin,
    pub held: Spill,
    /// Held rows name their table by its index here.
    tables: Vec<(Rc<Mapped>, Rc<RowDecoder>)>,
    /// Each savepoint's record points to the one before, so that they take no memory.
    last_savepoint: u64,
    /// The SQL of the statement whose rows are coming, if it is logged and wanted.
    query: Vec<u8>,
    /// Whether it is that of the last rows that are held. Most statements have none to hold.
    is_query_held: bool,
    pub schema_changes: Vec<SchemaChange>,
    pub unlogged: Vec<Unlogged>,
    /// Tables that a foreign key may have changed, each with a table whose rows set it off.
    cascaded: BTreeMap<(TableName, Suspicion), TableName>,
    /// The tables whose rows have been left out, as the user may not read them.
    pub denied: BTreeMap<TableName, Blocker>,
    /// The tables that have been renamed, each with its new name.
    pub renamed: Vec<(TableName, TableName)>,
    /// With its shape, if a record of it is wanted.
    pub truncated: Option<(TableName, Option<Arc<Table>>)>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub thread: Option<u32>,
    pub server_id: u32,
    pub offset: u32,
}

impl TransactionBuffer {
    pub fn new(start: Start, origin: Origin, area: &SpillArea) -> Self {
        Self {
            start,
            origin,
            held: Spill::new(area, MEMORY_BYTES),
            tables: Vec::new(),
            last_savepoint: NO_SAVEPOINT,
            query: Vec::new(),
            is_query_held: true,
            schema_changes: Vec::new(),
            unlogged: Vec::new(),
            cascaded: BTreeMap::new(),
            denied: BTreeMap::new(),
            renamed: Vec::new(),
            truncated: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
            && self.schema_changes.is_empty()
            && self.unlogged.is_empty()
            && self.cascaded.is_empty()
            && self.denied.is_empty()
            && self.renamed.is_empty()
            && self.truncated.is_none()
    }

    pub fn add_rows(
        &mut self,
        mapped: &Rc<Mapped>,
        decoder: &Rc<RowDecoder>,
        event: &Event<'_>,
    ) -> Result<(), Halt> {
        let known = self.tables.iter().rposition(|(_, known)| Rc::ptr_eq(known, decoder));
        let index = known.unwrap_or_else(|| {
            self.tables.push((mapped.clone(), decoder.clone()));
            self.tables.len() - 1
        });
        if !std::mem::replace(&mut self.is_query_held, true) {
            self.held.push(&[QUERY], &self.query)?;
        }
        let mut head = [event.kind; 13];
        head[1..5].copy_from_slice(&event.offset.to_le_bytes());
        head[5..].copy_from_slice(&(index as u64).to_le_bytes());
        self.held.push(&head, event.body)
    }

    /// An empty one stands for none.
    #[inline]
    pub fn set_query(&mut self, query: &[u8]) {
        if !(query.is_empty() && self.query.is_empty()) {
            (self.query, self.is_query_held) = (query.to_vec(), false);
        }
    }

    pub fn note(&mut self, unlogged: Unlogged) {
        if !self.unlogged.contains(&unlogged) {
            self.unlogged.push(unlogged);
        }
    }

    pub fn note_cascades(&mut self, parent: &TableName, children: Vec<TableName>, is_update: bool) {
        // An update can cascade into a child's key.
        let suspicions =
            [Suspicion::Deletes].into_iter().chain(is_update.then_some(Suspicion::Cascaded));
        for suspicion in suspicions {
            for child in &children {
                self.cascaded.entry((child.clone(), suspicion)).or_insert_with(|| parent.clone());
            }
        }
    }

    pub fn set_savepoint(&mut self, name: &str) -> Result<(), Halt> {
        let mut head = [SAVEPOINT; 9];
        head[1..].copy_from_slice(&self.last_savepoint.to_le_bytes());
        self.last_savepoint = self.held.end();
        self.held.push(&head, name.as_bytes())
    }

    /// False if there is no such savepoint.
    pub fn roll_back_to(&mut self, name: &str) -> Result<bool, Halt> {
        let mut buffer = Vec::new();
        while self.last_savepoint != NO_SAVEPOINT {
            let mut end = self.last_savepoint;
            let mut record = Input(self.held.read(&mut end, &mut buffer)?);
            let earlier =
                record.byte().and_then(|_| record.little_endian(8)).ok_or_else(damaged)?;
            if record.0 == name.as_bytes() {
                self.held.truncate(end);
                self.is_query_held = false;
                return Ok(true);
            }
            self.last_savepoint = earlier;
        }
        Ok(false)
    }

    /// What is left after a rollback. Rows of a table that has no transactions are logged apart,
    /// but a statement may have written to one.
    pub fn rolled_back(mut self) -> Self {
        self.held.truncate(0);
        self.tables.clear();
        self.schema_changes.clear();
        self.cascaded.clear();
        self.denied.clear();
        Self { truncated: None, last_savepoint: NO_SAVEPOINT, ..self }
    }

    /// Sends all but the transaction's beginning and end. A prepared one ends under another id.
    pub fn send(
        mut self,
        id: Option<GlobalId>,
        position: Position,
        batcher: &mut EventBatcher,
    ) -> Result<(), Fault> {
        let (file, Origin { thread, server_id, offset }) = (&self.start.at.file, self.origin);
        // As Debezium has it.
        let transaction: Arc<str> =
            id.map_or_else(|| format!("file={file},pos={offset}"), |id| id.to_string()).into();
        let place = |offset: u32, query| {
            let (transaction, file, offset) = (transaction.clone(), file.clone(), offset.into());
            let global_id_name = id.map(|_| "GTID");
            Arc::new(FileEvent {
                server_id,
                transaction,
                global_id_name,
                file,
                offset,
                thread,
                query,
            })
        };
        self.unlogged.extend(self.cascaded.into_iter().map(|((child, suspicion), parent)| Unlogged {
            reach: Reach::Table(child),
            effect: Effect::Doubtful(suspicion),
            cause: format!("a foreign key may have carried a change in {parent} to it, which MySQL does not log"),
        }));
        for names in self.renamed {
            batcher.push(StreamEvent::Renamed(Box::new(names)))?;
        }
        for denial in self.denied {
            batcher.push(StreamEvent::Denied(Box::new(denial)))?;
        }
        for unlogged in self.unlogged {
            batcher.push(StreamEvent::Unlogged(Box::new(unlogged)))?;
        }
        for change in self.schema_changes {
            let place = FilePlace { event: place(offset, None), row: 0 };
            batcher.push(StreamEvent::SchemaChange(Box::new(change), place))?;
        }
        if let Some((table, shape)) = self.truncated {
            let file_place = Some(FilePlace { event: place(offset, None), row: 0 });
            batcher.push(StreamEvent::Truncate { table, position, shape, file_place })?;
        }
        let (mut next, mut buffer, mut changes) = (0, Vec::new(), Vec::new());
        let mut query = None;
        while next < self.held.end() {
            let mut record = Input(self.held.read(&mut next, &mut buffer)?);
            let Some(kind) = record.byte().filter(|&kind| kind != SAVEPOINT) else { continue };
            if kind == QUERY {
                let text = String::from_utf8_lossy(record.0);
                query = (!text.is_empty()).then(|| QueryText(text.into()));
                continue;
            }
            let event = place(record.u32().ok_or_else(damaged)?, query.clone());
            let index = record.little_endian(8).and_then(|index| usize::try_from(index).ok());
            let (mapped, decoder) =
                index.and_then(|index| self.tables.get(index)).ok_or_else(damaged)?;
            decoder.rows(kind, record.0, &mut changes)?;
            buffer.clear();
            buffer.shrink_to(MEMORY_BYTES);
            for (rows, row) in changes.drain(..).zip(0..) {
                if let (true, ChangedRows::Insert { new }) = (mapped.is_signal_table, &rows)
                    && let Some(signal) = parse_signal_row(new)
                {
                    batcher.push(StreamEvent::Signal(signal))?;
                }
                if mapped.is_captured {
                    let (table, event) = (decoder.table.clone(), event.clone());
                    let file_place = Some(FilePlace { event, row });
                    batcher.push(StreamEvent::Change(Change {
                        table,
                        position,
                        rows,
                        file_place,
                    }))?;
                }
            }
        }
        Ok(())
    }
}

fn damaged() -> Halt {
    Halt::internal("a held record is damaged")
}
