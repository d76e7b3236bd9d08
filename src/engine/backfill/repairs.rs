//! Repairs of single keys, as `verify --repair` asks for: their rows are sent again, and those that
//! are gone deleted.

use std::collections::HashSet;

use super::Backfill;
use super::drop_set::{Basis, DropSet, Verdict};
use crate::engine::guard::Guard;
use crate::engine::status_log::StatusLog;
use crate::model::{Key, Row, TableName, Value};

impl Backfill {
    /// Takes all of the keys or none. The State is one record, so whoever has many sends them in
    /// batches, each when the last is done.
    pub fn request_repairs(
        &mut self,
        id: &str,
        table: &TableName,
        keys: Vec<Key>,
        status_log: &mut StatusLog,
    ) {
        let keys_max = self.settings.reread_keys_max;
        let waiting: usize = self.state.tables.values().map(|table| table.repairs.len()).sum();
        let Some(progress) = self.state.table_mut(table) else {
            return status_log.refuse_signal(id, format!("{table} is not captured"));
        };
        if progress.has_unawaited_writers {
            let cause =
                format!("the backfill of {table} was cancelled before it began; run one first");
            return status_log.refuse_signal(id, cause);
        }
        if waiting + keys.len() > keys_max {
            let cause = format!("more than {keys_max} keys would be waiting for repair");
            return status_log.refuse_signal(id, cause);
        }
        progress.repairs.extend(keys);
        self.changed = true;
        if !self.windows.contains_key(table) {
            self.restart(table);
        }
    }

    pub(super) fn drop_repairs(&mut self, table: &TableName) {
        if self.state.tables.get(table).is_none_or(|progress| progress.repairs.is_empty()) {
            return;
        }
        self.progress_or_new(table).repairs.clear();
        self.changed = true;
        self.restart(table);
    }
}

/// The keys to delete, of those that a read has `settled`. One that it cannot be sure of is taken
/// out of `settled`, and so is read again.
pub(super) fn deletions(
    settled: &mut Vec<Key>,
    is_gone: impl Fn(&Key) -> bool,
    drop_set: &DropSet,
    basis: &Basis<'_>,
) -> Vec<Key> {
    let (mut gone, mut touched) = (Vec::new(), None);
    settled.retain(|key| {
        if !is_gone(key) {
            return true;
        }
        let packed = key.packed();
        if Guard::RepairDelete.holds() {
            let touched = touched.get_or_insert_with(|| {
                drop_set.touched_since(basis.snapshot).map(by_value).collect::<HashSet<_>>()
            });
            match drop_set.judge(&packed, basis) {
                Verdict::Drop => return true,
                Verdict::Keep if !touched.contains(&by_value(&packed)) => {}
                _ => return false,
            }
        }
        gone.push(key.clone());
        true
    });
    gone
}

/// The same for two texts of one number, such as 1.0 and 1.00, which are one key in the topic. That
/// it also joins a few other texts costs only a second read.
fn by_value(packed: &[u8]) -> Row {
    let key = Row::from_packed(packed.to_vec().into());
    let trimmed = key.values().map(|value| match value {
        Value::Text(mut text) => {
            while let [rest @ .., b'0' | b'.' | b' ' | b'-'] = text {
                text = rest;
            }
            Value::Text(text)
        }
        other => other,
    });
    trimmed.collect()
}
