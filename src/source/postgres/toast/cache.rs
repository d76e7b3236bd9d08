//! Caches the large rows that the stream has carried lately, to save a query when one is updated.

use std::mem;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use crate::model::{Change, ChangedRows, Row, Table, TableName};
use crate::runtime::Scale;

/// A smaller row keeps all its values in line, so the log never leaves one out.
const LARGE_ROW_BYTES: usize = 1000;
/// When a generation is full the one before it is dropped, so up to twice this is kept.
const GENERATION_BYTES: usize = 4 << 20;

/// Every change to a table that has rows here must be shown to it, or they would go stale.
#[derive(Default)]
pub(crate) struct ToastCache {
    tables: HashMap<TableName, Rows>,
    young_bytes: usize,
    old_bytes: usize,
    pub scale: Scale,
    key: Vec<u8>,
}

struct Rows {
    /// The stream announces a table anew after anything that can rewrite its rows.
    table: Arc<Table>,
    young: HashMap<Vec<u8>, Row>,
    old: HashMap<Vec<u8>, Row>,
}

impl ToastCache {
    /// Forgets every row if the scale has fallen well below what they take.
    pub fn trim(&mut self) {
        if self.young_bytes + self.old_bytes > 3 * self.scale.of(GENERATION_BYTES) {
            (self.tables, self.young_bytes, self.old_bytes) = Default::default();
        }
    }

    /// Takes out the row that `change` replaces.
    pub fn take(&mut self, change: &Change) -> Option<Row> {
        if self.tables.is_empty() {
            return None;
        }
        let rows = self.tables.get_mut(&change.table.name)?;
        if !Arc::ptr_eq(&rows.table, &change.table) {
            self.tables.remove(&change.table.name);
            return None;
        }
        let replaced = change.rows.old_row().map(|old| &old.row).or(change.rows.new_row())?;
        replaced.write_key(&change.table.key, &mut self.key);
        rows.young.remove(&self.key).or_else(|| rows.old.remove(&self.key))
    }

    /// Keeps the row that `change` leaves, after [`take`](Self::take). `is_detached` if it has a
    /// buffer of its own already.
    pub fn keep(&mut self, change: &Change, is_detached: bool) {
        let (ChangedRows::Insert { new } | ChangedRows::Update { new, .. }) = &change.rows else {
            return;
        };
        let (table, generation_bytes) = (&change.table, self.scale.of(GENERATION_BYTES));
        if !(LARGE_ROW_BYTES..=generation_bytes).contains(&new.size_bytes())
            || table.key.is_empty()
            || new.is_partial()
        {
            return;
        }
        self.young_bytes += new.size_bytes();
        if self.young_bytes > generation_bytes {
            self.old_bytes =
                mem::replace(&mut self.young_bytes, new.size_bytes()) - new.size_bytes();
            self.tables.retain(|_, rows| {
                rows.old = mem::take(&mut rows.young);
                !rows.old.is_empty()
            });
        }
        let empty = || Rows { table: table.clone(), young: HashMap::new(), old: HashMap::new() };
        new.write_key(&table.key, &mut self.key);
        self.tables
            .entry(table.name.clone())
            .or_insert_with(empty)
            .young
            .insert(self.key.clone(), if is_detached { new.clone() } else { new.detached() });
    }
}
