//! One producer's view of Kafka: records on their way, and commits that have yet to land.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::coverage::Coverage;
use super::database::Tuple;
use super::healers::Healers;
use super::readers::Readers;
use super::setup::{Operation, Setup, TIMEOUT, TableSetup};
use super::wire;
use crate::engine::heal_protocol::{Answer, Healer};
use crate::engine::stream::boundary::NO_TRANSACTION;
use crate::engine::{BatchKind, Commit, Emitted, Output, Report, Request};
use crate::model::{
    ChangedRows, ControlEvent, Event, EventKind, Fault, Ghost, Halt, Notice, Opaque, Position,
};
use crate::source::gtid::{BinlogPosition, GtidTrail};

#[derive(Debug)]
pub(super) enum Record {
    Change {
        table: usize,
        position: u64,
        old: Option<Tuple>,
        new: Option<Tuple>,
    },
    Read {
        table: usize,
        tuple: Tuple,
    },
    /// A repair's delete.
    Gone {
        table: usize,
        key: u64,
    },
    /// A healer's.
    Ghost {
        table: usize,
        key: u64,
    },
    Notice(Notice),
}

/// A record, and how far the stream had been sent when it was written.
pub(super) type Entry = (u64, Record);

/// Stands for a record's size, so that batches of a few are light and others are not.
const RECORD_BYTES: usize = 16 << 10;
const HEAVY_RECORD_BYTES: usize = 128 << 10;

pub(super) struct Batch {
    pub records: Vec<Entry>,
    pub commit: Commit,
    /// Whether some of its records were sent ahead, under the transaction's timeout.
    pub has_parts: bool,
}

impl Batch {
    pub fn kind(&self) -> BatchKind {
        let count = self.records.len();
        let bytes =
            (count > 0).then(|| count * if count > 4 { HEAVY_RECORD_BYTES } else { RECORD_BYTES });
        BatchKind::of(bytes, !self.has_parts, false)
    }
}

#[derive(Default)]
pub(super) struct Broker {
    pub tables: Vec<TableSetup>,
    pub stream_sent: u64,
    /// How many more calls succeed before one fails.
    pub fails_after: Option<u32>,
    part_takes: Duration,
    now: Duration,
    /// When the first of the released parts was.
    opened_at: Option<Duration>,
    is_splitting: bool,
    open: Vec<Entry>,
    sealed: Vec<Entry>,
    released: Vec<Entry>,
    pub in_flight: VecDeque<Batch>,
    pub trail: Option<Rc<RefCell<GtidTrail>>>,
    pub readers: Readers,
    pub healers: Healers,
    pub wall_millis: i64,
    /// The table and the keys of the last record.
    last_keys: (usize, Vec<u64>),
    pub coverage: Coverage,
}

impl Broker {
    pub fn new(setup: &Setup) -> Self {
        Self { tables: setup.tables.clone(), part_takes: setup.part_takes, ..Self::default() }
    }

    fn attempt(&mut self) -> Result<(), Fault> {
        let left = self.fails_after.take();
        self.fails_after = left.and_then(|left| left.checked_sub(1));
        if left == Some(0) { Err(Fault::Unreachable("Kafka".into())) } else { Ok(()) }
    }
}

impl Output for Broker {
    fn emit(&mut self, event: &Event<'_>) -> Result<Emitted, Fault> {
        let table = wire::index(&event.table.name);
        self.last_keys = (table, Vec::new());
        let (record, row) = match event.kind {
            EventKind::Read { row, .. } => {
                (Record::Read { table, tuple: wire::tuple(row) }, Some(row))
            }
            EventKind::Change { xid: NO_TRANSACTION, rows: ChangedRows::Delete { old } } => {
                (Record::Gone { table, key: wire::tuple(&old.row).key }, Some(&old.row))
            }
            EventKind::Change { rows, .. } => {
                let old = rows.old_row().map(|old| wire::tuple(&old.row));
                let new = rows.new_row().map(wire::tuple);
                let operation = match rows {
                    ChangedRows::Insert { .. } => Operation::Insert,
                    ChangedRows::Update { .. } => Operation::Update,
                    ChangedRows::Delete { .. } => Operation::Delete,
                };
                if self.tables[table].left_out == Some(operation) {
                    self.coverage.count("change left out");
                    return Ok(Emitted::Nothing);
                }
                (
                    Record::Change { table, position: event.position.offset, old, new },
                    rows.new_row(),
                )
            }
        };
        if row.is_some_and(|row| row.values().count() != event.table.columns.len()) {
            return Err(Halt::internal("a row does not have its table's shape").into());
        }
        self.last_keys.1 = match record {
            Record::Change { old, new, .. } => old.iter().chain(&new).map(|it| it.key).collect(),
            Record::Read { tuple, .. } => vec![tuple.key],
            Record::Gone { key, .. } => vec![key],
            Record::Ghost { .. } | Record::Notice(_) => Vec::new(),
        };
        self.open.push((self.stream_sent, record));
        self.attempt().map(|()| Emitted::Records)
    }

    fn delete_ghost(&mut self, event: &Event<'_>, ghost: &Ghost) -> Result<(), Fault> {
        let record = Record::Ghost { table: wire::index(&event.table.name), key: ghost.digest };
        self.open.push((self.stream_sent, record));
        self.attempt()
    }

    fn last_keys(
        &self,
        place_of: &dyn Fn(&str) -> Option<usize>,
        visit: &mut dyn FnMut(usize, u64),
    ) {
        let (table, keys) = &self.last_keys;
        if let Some(place) = place_of(&wire::name(*table).to_string()) {
            keys.iter().for_each(|&key| visit(place, key));
        }
    }

    fn answer(&mut self, healer: Healer, answer: Answer) {
        self.healers.answer(healer, answer);
    }

    fn emit_control(&mut self, _: ControlEvent<'_>) -> Result<bool, Fault> {
        Ok(false)
    }

    fn skip_delivered(&mut self, event: &Event<'_>) -> Result<bool, Fault> {
        self.coverage.count("delivered change left out");
        let length = self.open.len();
        let emitted = self.emit(event)?;
        self.open.truncate(length);
        Ok(emitted == Emitted::Records)
    }

    fn skip_delivered_control(&mut self, _: ControlEvent<'_>) -> Result<(), Fault> {
        Ok(())
    }

    fn notify(&mut self, notice: &Notice) -> Result<(), Fault> {
        self.open.push((self.stream_sent, Record::Notice(notice.clone())));
        self.attempt()
    }

    fn seal(&mut self) {
        self.sealed.append(&mut self.open);
    }

    fn wall_millis(&self) -> i64 {
        self.wall_millis
    }

    fn release(&mut self) -> Result<Duration, Fault> {
        assert!(self.sealed.is_empty(), "released records overtook sealed ones");
        self.coverage.count("released records");
        self.attempt()?;
        // A keyless table's rows could only halt or repeat, so they are given time enough.
        if !self.open.iter().any(|(_, record)| matches!(record, Record::Read { .. })) {
            self.now += self.part_takes;
        }
        self.opened_at.get_or_insert(self.now);
        self.released.append(&mut self.open);
        Ok(self.now)
    }

    /// One that fails is lost here. The world can also lose one in flight, or its answer.
    fn commit(&mut self, commit: Commit) -> Result<(), Fault> {
        let has_parts = self.opened_at.is_some();
        let age = self.opened_at.take().map_or(Duration::ZERO, |since| self.now - since);
        assert!(age + self.part_takes <= TIMEOUT, "a Kafka transaction took {age:?}");
        let is_split = mem::take(&mut self.is_splitting);
        let could_go_on = age + 3 * self.part_takes < TIMEOUT;
        assert!(!(is_split && could_go_on), "a transaction was split after only {age:?}");
        let mut records = mem::take(&mut self.released);
        records.append(&mut self.sealed);
        self.attempt()?;
        self.in_flight.push_back(Batch { records, commit, has_parts });
        Ok(())
    }

    fn resume_token(&mut self, position: Position) -> Option<Opaque> {
        self.trail.as_ref().map(|trail| Opaque::new(&trail.borrow_mut().at(position)))
    }

    fn has_passed(&self, token: &Opaque, global_id: &str) -> bool {
        token.read::<BinlogPosition>().unwrap().gtids.contains(global_id.parse().unwrap())
    }

    fn request(&mut self, request: Request) {
        match request {
            Request::Heal(healer, _) => self.healers.start(healer),
            other => self.readers.ask(other),
        }
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Discarded { cause, .. } => self.coverage.count(cause),
            Report::Split { is_first, .. } => {
                self.is_splitting = true;
                self.coverage.count(if is_first { "split" } else { "split again" });
            }
            _ => {}
        }
    }
}
