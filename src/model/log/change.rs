//! The events of the source's log, and the row events that become records.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::model::{
    Blocker, Position, Row, SchemaChange, Signal, Table, TableName, TransactionId, Unlogged,
};

/// One step of the log, in commit order.
#[derive(Debug)]
pub(crate) enum StreamEvent {
    Begin(Transaction),
    Change(Change),
    Truncate {
        table: TableName,
        position: Position,
        /// `None` unless a record of it is wanted.
        shape: Option<Arc<Table>>,
        file_place: Option<FilePlace>,
    },
    Unlogged(Box<Unlogged>),
    /// It comes before any change of its transaction.
    SchemaChange(Box<SchemaChange>, FilePlace),
    /// The table with this id, captured or not, is being written to under this name.
    Named {
        table: u32,
        name: TableName,
    },
    /// The first table is a partition, whose rows are sent under the name of the second.
    Moved(Box<(TableName, TableName)>),
    /// A table was renamed from the first name to the second.
    Renamed(Box<(TableName, TableName)>),
    /// The transaction has rows of this table, which the user may not read.
    Denied(Box<(TableName, Blocker)>),
    /// Part of the open transaction, or with none open, a step of the log by itself.
    Message(LogMessage),
    /// A row of the signal table. It takes effect with its transaction.
    Signal(Signal),
    Commit {
        end: Position,
    },
    /// Every transaction before this position has been sent, unless one is open.
    Keepalive(Position),
}

impl StreamEvent {
    /// The memory that it takes.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Change(change) => change.size_bytes(),
                Self::SchemaChange(change, _) => change.size_bytes(),
                Self::Message(message) => message.content.len(),
                _ => 0,
            }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transaction {
    /// Its id in snapshots.
    pub id: TransactionId,
    /// The number that the server shows its users.
    pub xid: u32,
    /// Where its commit record starts.
    pub commit: Position,
    pub committed_at_micros: i64,
}

impl Transaction {
    /// Where ids are positions, those before its own that no other transaction has are its too.
    pub fn ids(&self) -> Range<TransactionId> {
        let first = if self.commit.is_private() { self.commit.offset } else { self.id };
        first.min(self.id)..self.id + 1
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub table: Arc<Table>,
    /// Where the change was logged. Many rows can share it, and it does not rise from one
    /// transaction to the next, so it is never resumed from.
    pub position: Position,
    pub rows: ChangedRows,
    pub file_place: Option<FilePlace>,
}

impl Change {
    /// Of what each of its records holds.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        let query = self.file_place.as_ref().and_then(|place| place.event.query.as_ref());
        self.rows.size_bytes() + query.map_or(0, |query| query.0.len())
    }
}

/// Where a change is in a log whose positions are private, and so name no file or offset.
#[derive(Clone, Debug)]
pub(crate) struct FilePlace {
    pub event: Arc<FileEvent>,
    /// Counts the event's changes from zero.
    pub row: u32,
}

#[derive(Debug)]
pub(crate) struct FileEvent {
    /// Of the server that first ran the transaction.
    pub server_id: u32,
    pub transaction: Arc<str>,
    /// What the database calls that id, if it is the same on every replica.
    pub global_id_name: Option<&'static str>,
    pub file: Arc<str>,
    /// Where the event starts in the file.
    pub offset: u64,
    pub thread: Option<u32>,
    /// The statement that changed the rows, if it is logged and wanted.
    pub query: Option<QueryText>,
}

#[derive(Clone)]
pub(crate) struct QueryText(pub Arc<str>);

/// It holds row values.
impl fmt::Debug for QueryText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("QueryText(..)")
    }
}

impl FileEvent {
    pub fn global_id(&self) -> Option<&Arc<str>> {
        self.global_id_name.map(|_| &self.transaction)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum ChangedRows {
    Insert { new: Row },
    Update { old: Option<OldRow>, new: Row },
    Delete { old: OldRow },
}

impl ChangedRows {
    pub fn old_row(&self) -> Option<&OldRow> {
        match self {
            Self::Insert { .. } => None,
            Self::Update { old, .. } => old.as_ref(),
            Self::Delete { old } => Some(old),
        }
    }

    pub fn new_row(&self) -> Option<&Row> {
        match self {
            Self::Insert { new } | Self::Update { new, .. } => Some(new),
            Self::Delete { .. } => None,
        }
    }

    /// Whether this is an update that moves the row to another key.
    pub fn changes_key(&self, key: &[usize]) -> bool {
        let Self::Update { old: Some(old), new } = self else { return false };
        key.iter().any(|&column| old.row.value(column) != new.value(column))
    }

    /// A copy that does not keep the socket buffer alive.
    pub fn detached(&self) -> Self {
        let detach = |old: &OldRow| OldRow { row: old.row.detached(), whole: old.whole };
        match self {
            Self::Insert { new } => Self::Insert { new: new.detached() },
            Self::Update { old, new } => {
                Self::Update { old: old.as_ref().map(detach), new: new.detached() }
            }
            Self::Delete { old } => Self::Delete { old: detach(old) },
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.old_row().map_or(0, |old| old.row.size_bytes())
            + self.new_row().map_or(0, Row::size_bytes)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct OldRow {
    pub row: Row,
    /// False when the log has only the replica identity's columns; the others then read as null.
    pub whole: bool,
}

/// A logical decoding message, which an application wrote into the log.
pub(crate) struct LogMessage {
    pub prefix: String,
    pub content: Bytes,
    /// Where its log record ends.
    pub position: Position,
}

impl fmt::Debug for LogMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LogMessage({})", self.position)
    }
}

/// One row event, ready to become records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    /// The same allocation for as long as the table keeps its schema, so a plan can be cached by
    /// it. No column that it calls required is null in a new row or a whole old row.
    pub table: &'a Arc<Table>,
    pub kind: EventKind<'a>,
    /// The change's own position, or the frontier at which a backfilled row left the window.
    pub position: Position,
    /// The end of the last transaction before this event.
    pub previous_commit: Option<Position>,
    /// The commit's time, or the time at which a backfilled row was read.
    pub source_time_micros: i64,
    pub file_place: Option<&'a FilePlace>,
}

impl Event<'_> {
    /// Where it comes from, as the end of an error's cause.
    pub fn place(&self) -> String {
        match self.file_place {
            Some(FilePlace { event, .. }) => {
                let FileEvent { file, offset, global_id_name, transaction, .. } = &**event;
                let id = global_id_name.map(|name| format!(" ({name} {transaction})"));
                format!("at log position {file}:{offset}{}", id.unwrap_or_default())
            }
            None if self.position.is_private() => "in a row that was read".to_owned(),
            None => format!("at log position {}", self.position),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum EventKind<'a> {
    /// From the log. An update may change the key.
    Change { xid: u32, rows: &'a ChangedRows },
    /// From a backfill.
    Read { row: &'a Row, mark: SnapshotMark },
}

/// Where a backfilled row stands in its backfill: Debezium's `source.snapshot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SnapshotMark {
    First,
    FirstInTable,
    Middle,
    LastInTable,
    Last,
    /// Read on request, or for a table that appeared later.
    Incremental,
}
