//! A chunk on its way out of the window: the rows that survive, and the progress they stand for.

use std::collections::HashMap;
use std::iter::Peekable;
use std::sync::Arc;

use super::drop_set::{Basis, DropSet, Verdict};
use super::keyless::net_removals;
use super::outbox::Keys;
use super::repairs::deletions;
use super::window::{Window, Work};
use crate::engine::guard::Guard;
use crate::model::{
    Change, Chunk, ChunkRows, Halt, Key, Row, SnapshotMark, Table, TableProgress, Transaction,
};

type Rows = Peekable<Box<dyn Iterator<Item = Result<Row, Halt>> + Send>>;

pub(in crate::engine) struct Ready {
    pub table: Arc<Table>,
    pub table_id: u32,
    pub read_at_micros: i64,
    /// A keyless table's withheld changes that its rows do not reflect. They follow the rows.
    pub later_changes: Vec<(Transaction, Change)>,
    /// Keys to delete, ahead of the rows.
    pub gone: Vec<Key>,
    /// Whether its rows mend a topic that has been loaded before.
    pub is_healing: bool,
    rows: Rows,
    spill: Option<Spill>,
    pub(super) marks: Marks,
    pub(super) rows_taken: u64,
    pub(super) work: Work,
    pub(super) resume_after: Option<Key>,
    /// Keys that this chunk has settled, and keys that it leaves to be read again.
    pub(super) settled: Vec<Key>,
    pub(super) to_reread: Vec<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Spill {
    Atomic,
    Oversized,
}

#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub first: Option<SnapshotMark>,
    pub middle: SnapshotMark,
    pub last: Option<SnapshotMark>,
}

impl Marks {
    pub const INCREMENTAL: Self =
        Self { first: None, middle: SnapshotMark::Incremental, last: None };
}

impl Ready {
    /// `is_withheld` says that a keyless table's changes have been kept from its topic.
    pub(super) fn new(
        chunk: Chunk,
        work: Work,
        window: &mut Window,
        progress: &TableProgress,
        is_withheld: bool,
    ) -> Self {
        let mut gone = Vec::new();
        let Chunk { table, table_id, rows, resume_after, snapshot, read_at_micros, .. } = chunk;
        let (mut settled, mut to_reread, mut later_changes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut rows, spill): (Box<dyn Iterator<Item = _> + Send>, _) = match rows {
            ChunkRows::Memory(mut rows) => {
                let may_miss_writes = matches!(work, Work::Reread(_));
                let basis = Basis { table: &table, snapshot: &snapshot, may_miss_writes };
                if let Work::Reread(asked) = &work {
                    // A read that was cut short says nothing of the keys that it did not reach.
                    let found: Vec<_> = rows.iter().map(|row| row.key(&table.key)).collect();
                    settled = if resume_after.is_some() { found.clone() } else { asked.clone() };
                    let judge = |key: &Key| window.drop_set.judge(&key.packed(), &basis);
                    settled.retain(|key| !matches!(judge(key), Verdict::Reread));
                    let is_gone =
                        |key: &Key| progress.repairs.contains(key) && !found.contains(key);
                    gone = deletions(&mut settled, is_gone, &window.drop_set, &basis);
                }
                to_reread = filter(&mut rows, &window.drop_set, &basis);
                (Box::new(rows.into_iter().map(Ok)), None)
            }
            ChunkRows::Spilled { rows, oversized } => {
                (rows, Some(if oversized { Spill::Oversized } else { Spill::Atomic }))
            }
        };
        if work == Work::Whole && Guard::HeldChanges.holds() {
            let changes = window.held.take_after(&snapshot);
            if is_withheld {
                later_changes = changes;
            } else {
                rows = Box::new(without(rows, net_removals(changes)));
            }
        }
        Self {
            table,
            table_id,
            read_at_micros,
            later_changes,
            gone,
            is_healing: false,
            rows: rows.peekable(),
            spill,
            marks: Marks::INCREMENTAL,
            rows_taken: 0,
            work,
            resume_after,
            settled,
            to_reread,
        }
    }

    /// Leaves out the rows with these keys.
    pub(super) fn leave_out(&mut self, keys: &Keys) {
        if !self.is_spilled() {
            let is_kept = |row: &Result<Row, Halt>| {
                !row.as_ref().is_ok_and(|row| keys.contains(&row.key(&self.table.key)))
            };
            let kept: Vec<_> = self.rows.by_ref().filter(is_kept).collect();
            self.rows =
                (Box::new(kept.into_iter()) as Box<dyn Iterator<Item = _> + Send>).peekable();
        }
    }

    /// Whether the rows may be too many to hold in memory.
    pub fn is_spilled(&self) -> bool {
        self.spill.is_some()
    }

    /// Whether the rows may commit in parts, ahead of the progress that they stand for.
    pub fn is_oversized(&self) -> bool {
        self.spill == Some(Spill::Oversized)
    }

    pub fn next_row(&mut self) -> Result<Option<(Row, SnapshotMark)>, Halt> {
        let Some(row) = self.rows.next().transpose()? else { return Ok(None) };
        let first = self.marks.first.take();
        let last = self.marks.last.filter(|_| self.rows.peek().is_none());
        self.rows_taken += 1;
        Ok(Some((row, last.or(first).unwrap_or(self.marks.middle))))
    }
}

/// Keeps in `rows` those that are to be sent, and gives the keys that must be read again.
fn filter(rows: &mut Vec<Row>, drop_set: &DropSet, basis: &Basis<'_>) -> Vec<Key> {
    let mut reread = Vec::new();
    if drop_set.len() == 0 {
        return reread;
    }
    let mut key = Vec::new();
    rows.retain_mut(|row| {
        row.write_key(&basis.table.key, &mut key);
        match drop_set.judge(&key, basis) {
            Verdict::Keep => return true,
            Verdict::Merge(latest) => {
                *row = latest.filled_from(row);
                return true;
            }
            Verdict::Reread => reread.push(row.key(&basis.table.key)),
            Verdict::Drop => {}
        }
        false
    });
    reread
}

/// Leaves out rows whose delete is in the topic already.
fn without(
    rows: impl Iterator<Item = Result<Row, Halt>>,
    mut removals: HashMap<Row, i64>,
) -> impl Iterator<Item = Result<Row, Halt>> {
    rows.filter(move |row| match row.as_ref().ok().and_then(|row| removals.get_mut(row)) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    })
}
