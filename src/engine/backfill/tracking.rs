//! Tracks the stream's changes to tables that are being backfilled.

use std::collections::BTreeSet;

use super::Backfill;
use super::visibility::Visibility;
use crate::engine::guard::Guard;
use crate::engine::status_log::StatusLog;
use crate::model::{
    Change, ChangedRows, Key, Reason, Row, Suspicion, Table, TableName, Transaction,
};

/// The drop cap is this many chunks' worth of keys, and doubles with each discard in a row.
const DROP_CAP_CHUNKS: usize = 10;
const DROP_CAP_DOUBLINGS_MAX: u32 = 16;
/// A keyless read cannot be made shorter, so the room for the changes meanwhile has to grow.
const HELD_DOUBLINGS_MAX: u32 = 5;

impl Backfill {
    /// Whether a change to this table is kept from the topic, because a backfill will cover it.
    pub fn withholds(&mut self, table: &Table, status_log: &mut StatusLog) -> bool {
        let Table { name, key, .. } = table;
        if !self.state.tables.contains_key(name) {
            self.streamed_new(name, status_log);
        }
        let refills = key.is_empty() && self.refills(name);
        let withholds = refills || (key.is_empty() && self.is_in_first_load(name));
        if !withholds {
            self.emptied.remove(name);
        } else if refills && self.job(name).is_some_and(|job| !job.covers_changes) {
            self.edit_job(name, |job| job.covers_changes = true);
        }
        if withholds && self.event_tables.contains(name) {
            let cause = "it has no key, so its backfill misses events whose rows are gone";
            status_log.drift_again(name, cause);
        }
        withholds
    }

    pub fn track(
        &mut self,
        transaction: &Transaction,
        change: &Change,
        emitted: bool,
        visibility: &Visibility,
        status_log: &mut StatusLog,
    ) {
        let Table { name, key, .. } = &*change.table;
        if let Some(window) = self.windows.get_mut(name) {
            window.track(transaction, change, emitted);
            let chunks = DROP_CAP_CHUNKS << window.discards.min(DROP_CAP_DOUBLINGS_MAX);
            if window.drop_set.len() > self.settings.chunk_rows.saturating_mul(chunks)
                || window.drop_set.size_bytes() > self.settings.tracked_bytes_max
                || window.held.size_bytes()
                    > self.settings.tracked_bytes_max << window.discards.min(HELD_DOUBLINGS_MAX)
            {
                self.discard(name, "too many changes at once", visibility, status_log);
            }
        }
        if let (ChangedRows::Insert { new }, true) = (&change.rows, emitted && !key.is_empty())
            && self.event_tables.contains(name)
            && self.is_in_first_load(name)
        {
            self.delivered.add(name, &new.key(key));
        }
        self.track_new_table(change, emitted);
        if self.may_have_shared_key(transaction, change) {
            let cause = "two of its rows may have shared a deferrable key for a moment";
            status_log.mark(name, Suspicion::Deletes, cause);
            if status_log.heals() {
                status_log.mark(name, Suspicion::Anything, cause);
            }
        }
        let is_incomplete = |new: &&Row| !key.is_empty() && (!emitted || new.is_partial());
        let Some(new) = change.rows.new_row().filter(is_incomplete) else {
            return;
        };
        // A row can move to a key or a page that the cursor has passed, or will never reach.
        let escapes = || {
            (change.rows.changes_key(key) && self.may_be_unread(name, key, &change.rows))
                || (matches!(change.rows, ChangedRows::Update { .. })
                    && self.may_be_read_by_page(name)
                    && Guard::MovedRow.holds())
        };
        // The value that a consumer carries over may be stale, and a pass judges no key that has just changed.
        let is_doubted =
            || status_log.status().marks.contains_key(name) && Guard::DoubtedValue.holds();
        // A whole old row gives the filter the values that the new one lacks.
        let may_be_misjudged = self.settings.filters_by_values
            && new.is_partial()
            && !change.rows.old_row().is_some_and(|old| old.whole);
        let is_owed = emitted || may_be_misjudged;
        if ((is_owed && self.settings.whole_rows) || (emitted && is_doubted()) || escapes())
            && Guard::Reread.holds()
        {
            self.reread(name, [new.key(key)], status_log);
        }
    }

    /// Whether a row leaves a deferrable key in a transaction in which another has taken one. If
    /// that is the same key, this change's delete removes the other row from the topic.
    #[inline]
    fn may_have_shared_key(&mut self, transaction: &Transaction, change: &Change) -> bool {
        let Some(taken_in) = self.deferrable.get_mut(&change.table.name) else { return false };
        let (rows, earlier) = (&change.rows, *taken_in);
        let moves = rows.changes_key(&change.table.key);
        if moves || matches!(rows, ChangedRows::Insert { .. }) {
            *taken_in = Some(transaction.commit);
        }
        (moves || rows.new_row().is_none()) && earlier == Some(transaction.commit)
    }

    /// Whether the row that a change replaced may still have been waiting to be read.
    fn may_be_unread(&self, table: &TableName, key: &[usize], rows: &ChangedRows) -> bool {
        let (Some(progress), Some(old)) = (self.state.tables.get(table), rows.old_row()) else {
            return false;
        };
        let is_in = |keys: &BTreeSet<Key>| keys.contains(&old.row.key(key));
        !progress.jobs.is_empty() || is_in(&progress.reread) || is_in(&progress.repairs)
    }

    /// An outbox's updates give no records, so they could not stand for its rows.
    pub(super) fn may_plan_by_page(&self, table: &TableName) -> bool {
        self.settings.reads_by_page && !self.event_tables.contains(table)
    }

    /// A plan that has yet to arrive may have been made already.
    fn may_be_read_by_page(&self, table: &TableName) -> bool {
        self.job(table).is_some_and(|job| match &job.plan {
            Some(plan) => plan.ranges.iter().any(|range| range.file.is_some()),
            None => self.may_plan_by_page(table),
        })
    }

    pub fn has_room_to_reread(&self, table: &TableName, keys: usize) -> bool {
        let waiting = self.state.tables.get(table).map_or(0, |it| it.reread.len());
        waiting == 0 || waiting + keys <= self.settings.reread_keys_max / 4 * 3
    }

    /// At most. A repair reads any number.
    pub fn rows_to_reread(&self, table: &TableName) -> u64 {
        self.state.tables.get(table).map_or(0, |it| {
            match it.jobs.iter().any(|job| job.reason == Reason::Repair) {
                true => u32::MAX.into(),
                false => it.reread.len() as u64,
            }
        })
    }

    pub fn is_rereading(&self, table: &TableName, key: &Key) -> bool {
        self.state.tables.get(table).is_some_and(|it| it.reread.contains(key))
    }

    pub fn reread(
        &mut self,
        table: &TableName,
        keys: impl IntoIterator<Item = Key>,
        status_log: &mut StatusLog,
    ) {
        let Some(progress) = self.state.tables.get(table) else { return };
        let keys: Vec<_> = keys.into_iter().filter(|key| !progress.reread.contains(key)).collect();
        if progress.reread.len() + keys.len() > self.settings.reread_keys_max {
            self.hold_back();
            self.repair(table, status_log);
        } else if !keys.is_empty() {
            self.progress_or_new(table).reread.extend(keys);
            self.changed = true;
            if !self.windows.contains_key(table) {
                self.restart(table);
            }
        }
    }
}
