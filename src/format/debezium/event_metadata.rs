//! The values of the `source` and `transaction` blocks, and of the envelope's timestamps.

use std::time::Duration;

use crate::model::{Event, EventKind, FileEvent, FilePlace, Position, SnapshotMark};
use crate::transform::{Constant, Expression, Metadata, Node, Unit};

pub(crate) struct EventMetadata<'a> {
    pub xid: Option<u32>,
    /// `None` unless the row is from a backfill.
    pub snapshot: Option<SnapshotMark>,
    pub position: Position,
    pub previous_commit: Option<Position>,
    pub file_place: Option<&'a FilePlace>,
    pub source_time_micros: i64,
    pub order: Order,
    /// Since 1970.
    pub now: Duration,
}

/// How many events a transaction has had, in all and of one table.
#[derive(Clone, Copy, Default)]
pub(crate) struct Order {
    pub xid: u32,
    pub commit: Position,
    pub total: i64,
    pub in_table: i64,
}

impl Order {
    pub fn advance(&mut self) -> Self {
        self.total += 1;
        self.in_table += 1;
        *self
    }
}

pub(crate) enum Scalar<'a> {
    Null,
    Number(i64),
    Text(&'a [u8]),
}

impl<'a> EventMetadata<'a> {
    #[inline]
    pub fn of(event: &Event<'a>, now: Duration) -> Self {
        let (xid, snapshot) = match event.kind {
            EventKind::Change { xid, .. } => (Some(xid), None),
            EventKind::Read { mark, .. } => (None, Some(mark)),
        };
        let Event { position, previous_commit, file_place, source_time_micros, .. } = *event;
        let order = Order::default();
        Self {
            xid,
            snapshot,
            position,
            previous_commit,
            file_place,
            source_time_micros,
            order,
            now,
        }
    }

    /// A text that has to be built goes into `scratch`.
    #[inline]
    pub fn get<'b>(&'b self, field: Metadata, scratch: &'b mut Vec<u8>) -> Scalar<'b> {
        use Scalar::{Null, Number, Text};
        let time =
            |unit: Unit, seconds, nanos| Number(unit.count(seconds, nanos).unwrap_or(i64::MAX));
        // A backfilled row is in no file.
        let logged: Option<&FileEvent> = self.file_place.map(|place| &*place.event);
        match field {
            Metadata::Snapshot => Text(snapshot_name(self.snapshot)),
            Metadata::Sequence => {
                write_sequence(scratch, self.previous_commit, self.position);
                Text(scratch)
            }
            Metadata::Xid => self.xid.map_or(Null, |xid| Number(xid.into())),
            Metadata::TransactionId => {
                write_transaction_id(scratch, self.order.xid, self.order.commit, self.file_place);
                Text(scratch)
            }
            Metadata::TotalOrder => Number(self.order.total),
            Metadata::TableOrder => Number(self.order.in_table),
            Metadata::LogOffset => Number(self.position.offset.cast_signed()),
            Metadata::ServerId => Number(logged.map_or(0, |it| it.server_id.into())),
            Metadata::GlobalId => {
                logged.and_then(FileEvent::global_id).map_or(Null, |id| Text(id.as_bytes()))
            }
            Metadata::File => Text(logged.map_or(b"", |it| it.file.as_bytes())),
            Metadata::FileOffset => Number(logged.map_or(0, |it| it.offset.cast_signed())),
            Metadata::RowInEvent => Number(self.file_place.map_or(0, |place| place.row.into())),
            Metadata::Thread => {
                logged.and_then(|it| it.thread).map_or(Null, |id| Number(id.into()))
            }
            Metadata::Query => {
                logged.and_then(|it| it.query.as_ref()).map_or(Null, |it| Text(it.0.as_bytes()))
            }
            Metadata::SourceTime(unit) => {
                let micros = self.source_time_micros;
                let nanos = u32::try_from(micros.rem_euclid(1_000_000) * 1_000).unwrap_or_default();
                time(unit, micros.div_euclid(1_000_000), nanos)
            }
            Metadata::WrittenTime(unit) => {
                time(unit, self.now.as_secs().cast_signed(), self.now.subsec_nanos())
            }
        }
    }

    /// Replaces each metadata field in a control event's tree with its value.
    pub fn resolve(&self, node: &mut Node) {
        match node {
            // Only a row's record names its thread.
            Node::Leaf(schema, Expression::Metadata(Metadata::Thread)) => {
                *node = Node::null(schema.clone())
            }
            Node::Leaf(schema, Expression::Metadata(field)) => {
                let value = match self.get(*field, &mut Vec::new()) {
                    Scalar::Null => Constant::Null,
                    Scalar::Number(number) => number.into(),
                    Scalar::Text(text) => String::from_utf8_lossy(text).into(),
                };
                *node = Node::constant(schema.clone(), value);
            }
            Node::Struct(group) => {
                group.fields.iter_mut().for_each(|(_, field)| self.resolve(field))
            }
            Node::Leaf(..) => {}
        }
    }
}

fn snapshot_name(mark: Option<SnapshotMark>) -> &'static [u8] {
    let Some(mark) = mark else { return b"false" };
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
fn write_sequence(text: &mut Vec<u8>, previous_commit: Option<Position>, position: Position) {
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

/// Replaces `text` with the id that the log gives the transaction, or else with `xid:position`. It is the same
/// in every record of a transaction.
fn write_transaction_id(
    text: &mut Vec<u8>,
    xid: u32,
    commit: Position,
    file_place: Option<&FilePlace>,
) {
    let mut digits = itoa::Buffer::new();
    text.clear();
    if let Some(place) = file_place {
        return text.extend_from_slice(place.event.transaction.as_bytes());
    }
    text.extend_from_slice(digits.format(xid).as_bytes());
    text.push(b':');
    text.extend_from_slice(digits.format(commit.offset).as_bytes());
}
