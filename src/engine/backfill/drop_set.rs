//! The keys that the stream has touched while a table's chunks are read and wait.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::guard::Guard;
use crate::engine::schema::evolution::is_same_layout;
use crate::model::{Change, ChangedRows, Row, Snapshot, Table, TransactionId};

/// What an entry costs beside its key and row.
const ENTRY_BYTES: usize = 96;

/// Row locks order the writers of one key, so a snapshot that sees the last of them sees them all.
/// The last one is therefore all that needs to be kept.
#[derive(Default)]
pub(super) struct DropSet {
    touches: HashMap<Box<[u8]>, Touch>,
    size_bytes: usize,
    scratch: Vec<u8>,
}

struct Touch {
    last: TransactionId,
    /// Present if the key's last record lacks a value, or was left out.
    patch: Option<Patch>,
}

/// The latest values that the stream has had for a row, some of them missing.
struct Patch {
    values: Row,
    /// Rows are merged column by column, so only with others of this layout.
    table: Arc<Table>,
    /// A chunk's row can supply the rest only if it was read after this transaction: before it,
    /// the key held other values, or another row altogether.
    base_from: Option<TransactionId>,
    /// The first transaction that went into the values.
    first: TransactionId,
}

/// How a chunk's rows were read.
pub(super) struct Basis<'a> {
    pub table: &'a Table,
    pub snapshot: &'a Snapshot,
    /// Keys are read again without waiting for a new table's early writers. Such a writer may have
    /// set a value before the table was published, and left it out of the update that we saw.
    pub may_miss_writes: bool,
}

impl Patch {
    fn is_completed_by(&self, Basis { table, snapshot, may_miss_writes }: &Basis<'_>) -> bool {
        self.base_from.is_none_or(|id| snapshot.sees(id))
            && (!may_miss_writes || snapshot.sees(self.first))
            && is_same_layout(&self.table, table)
    }
}

/// What is to become of a chunk's row.
pub(super) enum Verdict<'a> {
    /// Nothing has happened to it since it was read.
    Keep,
    /// The topic has a later record that is whole.
    Drop,
    /// The row is the only copy of the values that these lack.
    Merge(&'a Row),
    /// The topic's last record lacks values, and the row is too old to supply them.
    Reread,
}

impl DropSet {
    pub fn len(&self) -> usize {
        self.touches.len()
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// `emitted` is false for a change that the configuration keeps out of the topic.
    pub fn touch(&mut self, id: TransactionId, change: &Change, emitted: bool) {
        let Change { table, rows, .. } = change;
        let key = table.key.as_slice();
        let vacated = match rows {
            ChangedRows::Delete { old } => Some(old),
            ChangedRows::Update { old: Some(old), .. } if rows.changes_key(key) => Some(old),
            _ => None,
        };
        if let (Some(old), true) = (vacated, emitted) {
            old.row.write_key(key, &mut self.scratch);
            self.put(Touch { last: id, patch: None });
        }
        let Some(new) = rows.new_row() else { return };
        new.write_key(key, &mut self.scratch);
        if emitted && !(new.is_partial() && Guard::Merge.holds()) {
            return self.put(Touch { last: id, patch: None });
        }
        let is_new_here = vacated.is_some() || matches!(rows, ChangedRows::Insert { .. });
        let (values, base_from, first) = match self.touches.get(self.scratch.as_slice()) {
            _ if is_new_here => (new.detached(), Some(id), id),
            Some(Touch { patch: Some(earlier), .. }) if is_same_layout(&earlier.table, table) => {
                (new.filled_from(&earlier.values), earlier.base_from, earlier.first)
            }
            earlier => (new.detached(), earlier.map(|touch| touch.last), id),
        };
        let patch = Patch { values, table: table.clone(), base_from, first };
        self.put(Touch { last: id, patch: Some(patch) });
    }

    pub fn judge(&self, key: &[u8], basis: &Basis<'_>) -> Verdict<'_> {
        let unseen = self.touches.get(key).filter(|touch| !basis.snapshot.sees(touch.last));
        match unseen.filter(|_| Guard::DropFilter.holds()).map(|touch| &touch.patch) {
            None => Verdict::Keep,
            Some(None) => Verdict::Drop,
            Some(Some(patch)) if patch.is_completed_by(basis) => Verdict::Merge(&patch.values),
            Some(Some(_)) => Verdict::Reread,
        }
    }

    /// The keys that have changed since `snapshot`, packed.
    pub fn touched_since<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a [u8]> {
        self.touches.iter().filter(|(_, touch)| !snapshot.sees(touch.last)).map(|(key, _)| &**key)
    }

    /// Forgets what every chunk, waiting or yet to be read, has seen.
    pub fn trim(&mut self, floor: &Snapshot) {
        self.touches.retain(|_, touch| !floor.sees(touch.last));
        self.touches.shrink_to(2 * self.touches.len() + 1024);
        self.size_bytes =
            self.touches.iter().map(|(key, touch)| key.len() + touch.size_bytes()).sum();
    }

    /// Sets the touch of the key in `scratch`.
    fn put(&mut self, touch: Touch) {
        self.size_bytes += touch.size_bytes();
        if let Some(earlier) = self.touches.get_mut(self.scratch.as_slice()) {
            self.size_bytes -= earlier.size_bytes();
            *earlier = touch;
        } else {
            self.size_bytes += self.scratch.len();
            self.touches.insert(self.scratch.as_slice().into(), touch);
        }
    }
}

impl Touch {
    fn size_bytes(&self) -> usize {
        ENTRY_BYTES + self.patch.as_ref().map_or(0, |patch| patch.values.size_bytes())
    }
}
