//! What a program reads while it writes one record.

use std::time::Duration;

use crate::format::codec::writer::Writer;
use crate::format::debezium::transaction_metadata::{Order, write_transaction_id};
use crate::model::{
    Event, EventKind, FilePlace, OldRow, Position, Row, SnapshotMark, Value, Values,
};
use crate::transform::{Fact, Image, Unit};

pub(crate) struct Frame<'a> {
    pub event: &'a Event<'a>,
    before: Option<Cursor<'a>>,
    after: Option<Cursor<'a>>,
    /// Since 1970.
    now: Duration,
    pub order: Order,
}

/// Finds a row's values, in one pass if they are asked for in order.
pub(crate) struct Cursor<'a> {
    row: &'a Row,
    /// False if only the replica identity's columns are known.
    pub whole: bool,
    rest: Values<'a>,
    next: usize,
}

impl<'a> Cursor<'a> {
    fn new(row: &'a Row, whole: bool) -> Self {
        Self { row, whole, rest: row.values(), next: 0 }
    }

    /// `None` if the row has too few values.
    #[inline]
    pub fn value(&mut self, index: usize) -> Option<Value<'a>> {
        if index != self.next {
            self.seek(index);
        }
        self.next = index + 1;
        self.rest.next()
    }

    /// Leaves the value to be read next.
    pub fn is_unchanged(&mut self, index: usize) -> bool {
        self.seek(index);
        matches!(self.rest.clone().next(), Some(Value::Unchanged))
    }

    fn seek(&mut self, index: usize) {
        if index < self.next {
            (self.rest, self.next) = (self.row.values(), 0);
        }
        for _ in self.next..index {
            self.rest.next();
        }
        self.next = index;
    }
}

impl<'a> Frame<'a> {
    pub fn new(
        event: &'a Event<'a>,
        old: Option<&'a OldRow>,
        new: Option<&'a Row>,
        now: Duration,
    ) -> Self {
        let before = old.map(|old| Cursor::new(&old.row, old.whole));
        Self {
            event,
            before,
            after: new.map(|new| Cursor::new(new, true)),
            now,
            order: Order::default(),
        }
    }

    #[inline]
    pub fn row(&mut self, image: Image) -> Option<&mut Cursor<'a>> {
        match image {
            Image::Before => self.before.as_mut(),
            Image::After => self.after.as_mut(),
        }
    }

    #[inline]
    pub fn has(&self, fact: Fact) -> bool {
        match fact {
            Fact::Xid => !matches!(self.event.kind, EventKind::Read { .. }),
            Fact::Gtid | Fact::Thread => {
                !matches!(logged(fact, self.event.file_place), Logged::Null)
            }
            _ => true,
        }
    }

    /// Writes a fact that the event [`has`](Self::has).
    #[inline]
    pub fn write<W: Writer>(&self, out: &mut Vec<u8>, fact: Fact, scratch: &mut Vec<u8>) {
        let event = self.event;
        let time = |unit: Unit, seconds, nanos| unit.count(seconds, nanos).unwrap_or(i64::MAX);
        match fact {
            Fact::Snapshot => W::string(out, snapshot_name(event.kind)),
            Fact::Sequence => {
                write_sequence(scratch, event.previous_commit, event.position);
                W::string(out, scratch);
            }
            Fact::Xid => {
                if let EventKind::Change { xid, .. } = event.kind {
                    W::integer(out, xid.into());
                }
            }
            Fact::TransactionId => {
                write_transaction_id(scratch, self.order.xid, self.order.commit, event.file_place);
                W::string(out, scratch);
            }
            Fact::TotalOrder => W::integer(out, self.order.total),
            Fact::TableOrder => W::integer(out, self.order.in_table),
            Fact::Lsn => W::integer(out, event.position.offset.cast_signed()),
            Fact::ServerId
            | Fact::Gtid
            | Fact::BinlogFile
            | Fact::BinlogOffset
            | Fact::RowInEvent
            | Fact::Thread => match logged(fact, event.file_place) {
                Logged::Null => {}
                Logged::Number(number) => W::integer(out, number),
                Logged::Text(text) => W::string(out, text.as_bytes()),
            },
            Fact::SourceTime(unit) => {
                let micros = event.source_time_micros;
                let nanos = u32::try_from(micros.rem_euclid(1_000_000) * 1_000).unwrap_or_default();
                W::integer(out, time(unit, micros.div_euclid(1_000_000), nanos));
            }
            Fact::WrittenTime(unit) => {
                W::integer(
                    out,
                    time(unit, self.now.as_secs().cast_signed(), self.now.subsec_nanos()),
                );
            }
        }
    }
}

pub(crate) enum Logged<'a> {
    Null,
    Number(i64),
    Text(&'a str),
}

/// One of MySQL's facts. A row that was read has no place in the binlog.
#[inline]
pub(crate) fn logged(fact: Fact, place: Option<&FilePlace>) -> Logged<'_> {
    let Some(FilePlace { event, row }) = place else {
        return match fact {
            Fact::Gtid | Fact::Thread => Logged::Null,
            Fact::BinlogFile => Logged::Text(""),
            _ => Logged::Number(0),
        };
    };
    match fact {
        Fact::ServerId => Logged::Number(event.server_id.into()),
        Fact::Gtid => Logged::Text(&event.global_id),
        Fact::BinlogFile => Logged::Text(&event.file),
        Fact::BinlogOffset => Logged::Number(event.offset.cast_signed()),
        Fact::RowInEvent => Logged::Number((*row).into()),
        Fact::Thread => event.thread.map_or(Logged::Null, |thread| Logged::Number(thread.into())),
        _ => Logged::Null,
    }
}

fn snapshot_name(kind: EventKind<'_>) -> &'static [u8] {
    let EventKind::Read { mark, .. } = kind else { return b"false" };
    match mark {
        SnapshotMark::First => b"first",
        SnapshotMark::FirstInTable => b"first_in_data_collection",
        SnapshotMark::Middle => b"true",
        SnapshotMark::LastInTable => b"last_in_data_collection",
        SnapshotMark::Last => b"last",
        SnapshotMark::Incremental => b"incremental",
    }
}

/// A JSON array of two positions, as decimal strings.
pub(crate) fn write_sequence(
    text: &mut Vec<u8>,
    previous_commit: Option<Position>,
    position: Position,
) {
    let mut digits = itoa::Buffer::new();
    text.clear();
    match previous_commit {
        Some(previous) => {
            text.extend_from_slice(b"[\"");
            text.extend_from_slice(digits.format(previous.offset).as_bytes());
            text.extend_from_slice(b"\",\"");
        }
        None => text.extend_from_slice(b"[null,\""),
    }
    text.extend_from_slice(digits.format(position.offset).as_bytes());
    text.extend_from_slice(b"\"]");
}
