//! What the engine asks of the source's query side, and what comes back.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::{
    Blocker, ColumnListing, Halt, Key, KeyRange, Lineage, Plan, Position, Row, Snapshot, Table,
    TableName,
};

/// Identifies one read. A discard starts a new epoch, so that replies from before it can be
/// ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReadId {
    pub epoch: u64,
    /// Which of the table's independent runs of reads it belongs to.
    pub lane: usize,
}

#[derive(Clone)]
pub(crate) struct ReadRequest {
    pub table: TableName,
    pub read_id: ReadId,
    pub filter: Option<String>,
    /// Whether the rows are limited to those that the configuration wants backfilled. A request
    /// has its own filter instead.
    pub is_automatic: bool,
    /// The one partition to read.
    pub partition: Option<u32>,
    pub scope: Scope,
    /// Ends a chunk early, if it is below `snapshot.max.chunk.bytes`.
    pub bytes_max: usize,
}

impl ReadRequest {
    /// For a reader that is not the backfill.
    pub fn apart(table: &TableName, scope: Scope, is_automatic: bool) -> Self {
        let (table, read_id) = (table.clone(), ReadId { epoch: 0, lane: 0 });
        Self {
            table,
            read_id,
            filter: None,
            is_automatic,
            partition: None,
            scope,
            bytes_max: usize::MAX,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Scope {
    /// Find the largest key, and divide the table into at most `ranges_max` ranges.
    Plan {
        ranges_max: usize,
        /// First wait for the transactions that are writing to the table: what they wrote before
        /// it was published is in neither the log nor an earlier snapshot.
        await_writers: bool,
        /// Whether ranges may be of pages. Only the stream then has a row that is updated meanwhile.
        may_be_by_page: bool,
        /// Whether to ask the server's statistics how many rows the table has.
        estimates_rows: bool,
    },
    /// The first rows of a range. One of pages may give none, and still have more.
    Range {
        key_shape: String,
        range: KeyRange,
        rows_max: usize,
    },
    Keys(Vec<Key>),
    /// Every row of a keyless table, under one snapshot.
    Whole,
}

#[derive(Debug)]
pub(crate) struct ReadReply {
    pub table: TableName,
    pub read_id: ReadId,
    pub outcome: ReadOutcome,
}

#[derive(Debug)]
pub(crate) enum ReadOutcome {
    /// In answer to a partition's range that has lost its meaning, the ranges of that partition.
    Planned(Plan),
    /// A plan, with the estimate of the table's rows that its request asked for.
    Estimated(Plan, u64),
    /// The answer to a plan, for a table with no key to page by.
    Keyless,
    Chunk(Chunk),
    /// The table is locked or absent, or writers have yet to end. Ask again later.
    Busy,
    /// The key is not the one that the request was made for.
    KeyChanged,
    /// The filter cannot be used, for this reason.
    BadFilter(String),
    /// The user may not read all of the table. Ask again later.
    Denied(Blocker),
}

/// Rows that were read under one snapshot.
#[derive(Debug)]
pub(crate) struct Chunk {
    pub table: Arc<Table>,
    /// The table's [`Lineage::table`].
    pub table_id: u32,
    pub rows: ChunkRows,
    /// The key to go on from; `None` if the scope has no more rows.
    pub resume_after: Option<Key>,
    pub snapshot: Snapshot,
    /// Every transaction that the snapshot sees commits before this position.
    pub high_watermark: Position,
    pub read_at_micros: i64,
}

pub(crate) enum ChunkRows {
    Memory(Vec<Row>),
    /// Kept by the source until they are wanted, as a whole table need not fit in memory.
    Spilled {
        rows: Box<dyn Iterator<Item = Result<Row, Halt>> + Send>,
        /// Too many for one Kafka transaction, and the user chose at-least-once for such a table.
        oversized: bool,
    },
}

impl ChunkRows {
    /// How many rows like these a chunk should have, if there are any. It aims below the byte bound,
    /// as a read that passes it costs its connection.
    pub fn fitting(rows: &[Row], chunk_bytes: usize) -> Option<usize> {
        let row_bytes = rows.iter().map(Row::size_bytes).sum::<usize>().checked_div(rows.len())?;
        Some((chunk_bytes / 4 * 3 / (row_bytes + size_of::<Row>())).max(1))
    }
}

impl fmt::Debug for ChunkRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ChunkRows(..)")
    }
}

/// What the server shows to queries at one moment, and where its log ends.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub snapshot: Snapshot,
    pub head: Position,
}

/// The captured tables, as the catalog had them when the log had grown to `head`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Discovery {
    pub tables: Vec<DiscoveredTable>,
    /// The selected tables that the log does not carry whole, be they among `tables` or not.
    pub uncaptured: BTreeMap<TableName, Blocker>,
    /// If anything is protected, the tables that no earlier discovery of this source has listed so.
    pub listings: Vec<ColumnListing>,
    /// The highest [`Lineage::table`] up to which it has seen every table, captured or not.
    pub newest_table: u32,
    pub head: Position,
    /// Whether it has found just what the last one did, and so leaves the tables out.
    pub is_repeat: bool,
}

impl Discovery {
    pub fn repeat(uncaptured: BTreeMap<TableName, Blocker>, head: Position) -> Self {
        Self { uncaptured, head, is_repeat: true, ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DiscoveredTable {
    pub name: TableName,
    pub lineage: Lineage,
    pub rows_estimate: u64,
    /// Whether the configuration keeps its existing rows from being read unasked.
    pub skips_existing_rows: bool,
    /// Set if the log has carried all its changes only from some time after it was created.
    pub late: Option<PublishedLate>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PublishedLate {
    /// The server's count of its updates and deletes, which can be some seconds behind.
    pub writes: u64,
    /// Whether rows have left it with its files, which those counts do not show.
    pub is_truncated: bool,
    /// Changes when it is truncated.
    pub files: u64,
    /// Whether this very discovery has published it.
    pub is_now: bool,
    /// Whether it is known never to have had a row until then.
    pub was_empty: bool,
    /// Whether the server has restarted since the last discovery, which can reset its counts.
    pub is_count_lost: bool,
}

/// What the log carries of a table that is created while the pipeline is capturing.
#[derive(Clone, Copy, Default)]
pub(crate) struct NewTableCoverage {
    /// The highest [`Lineage::table`] at the first start. Any higher one is a new table.
    pub newest_old_table: u32,
    /// Whether it has the inserts from before a discovery has added the table to the log.
    pub has_inserts: bool,
}
