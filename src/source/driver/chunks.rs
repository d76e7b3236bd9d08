//! Makes a chunk out of the rows that a backfill's query has returned.

use std::sync::Arc;

use crate::model::{Chunk, ChunkRows, Key, Position, ReadOutcome, Row, Scope, Snapshot, Table};

/// Whether the table's key is no longer the one that the read was planned for.
pub(crate) fn has_key_changed(scope: &Scope, table: &Table, key_shape: &str) -> bool {
    match scope {
        Scope::Plan { .. } => false,
        Scope::Range { key_shape: planned, .. } => planned != key_shape,
        Scope::Keys(keys) => keys.iter().any(|key| key.0.len() != table.key.len()),
        Scope::Whole => !table.key.is_empty(),
    }
}

/// The `LIMIT` for a chunk of `rows_max` rows. The extra row tells a full chunk from the last one.
pub(crate) fn limit(rows_max: usize) -> usize {
    rows_max + 1
}

/// The key after which the next chunk begins, if there is to be one.
pub(crate) fn cursor(rows: &[Row], is_last: bool, table: &Table) -> Option<Key> {
    rows.last().filter(|_| !is_last).map(|row| row.key(&table.key))
}

/// What a read's transaction sees.
pub(crate) struct View {
    pub snapshot: Snapshot,
    /// All that it sees has committed by this position.
    pub high: Position,
    pub taken_at_micros: i64,
}

impl View {
    pub fn chunk(
        self,
        table: &Arc<Table>,
        table_id: u32,
        rows: ChunkRows,
        resume_after: Option<Key>,
    ) -> ReadOutcome {
        ReadOutcome::Chunk(Chunk {
            table: table.clone(),
            table_id,
            rows,
            resume_after,
            snapshot: self.snapshot,
            high_watermark: self.high,
            read_at_micros: self.taken_at_micros,
        })
    }
}
