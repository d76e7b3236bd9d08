//! New tables, whose first changes the log may not have carried.
//!
//! A log may carry a table's updates and deletes, and even its inserts, only once a discovery has
//! published the table. Its backfill then brings the rows as they are. Changes that were missed
//! before show in the server's count of updates and deletes, which is then above the stream's.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Backfill;
use crate::engine::schema::schemas::Schemas;
use crate::engine::status_log::StatusLog;
use crate::model::{
    Change, ChangedRows, Discovery, Job, Position, PublishedLate, Reason, Suspicion, TableName,
};

/// The longest that the server's counts are behind.
const COUNT_DELAY_MAX: Duration = Duration::from_secs(60);

const MISSED: &str =
    "it was written to before it was published, so some of its changes were missed";
const UNKNOWN: &str =
    "it was written to before it was published, and a restart hides whether changes were missed";

/// A new table's updates and deletes, by the server's count and by the stream's.
#[derive(Default)]
pub(super) struct WriteCounts {
    streamed: u64,
    /// The server's, with a position before which they have all committed.
    counted: Option<(u64, Position)>,
    /// Its files when it was first seen. A later truncate is in the stream.
    files: u64,
    /// When to stop comparing; `None` until a discovery has seen the table.
    until: Option<Duration>,
}

impl Backfill {
    /// Takes note of a table that is captured from now on.
    pub(super) fn admit(&mut self, table: &TableName) {
        if (self.holds_events)(table) {
            self.event_tables.insert(table.clone());
        }
    }

    /// The stream has a change to a table that no discovery has listed yet.
    pub(super) fn streamed_new(&mut self, table: &TableName, status_log: &mut StatusLog) {
        self.hold_back();
        self.admit(table);
        self.write_counts.entry(table.clone()).or_default();
        self.add_jobs(vec![(table.clone(), Job::new(Reason::Added, None, 0))], status_log);
    }

    /// The log has the table from its creation on. A backfill would only withhold its changes, if it
    /// has no key.
    pub fn created(&mut self, table: &TableName, status_log: &mut StatusLog) {
        if !self.state.tables.contains_key(table) {
            self.streamed_new(table, status_log);
        }
        if self.job(table).is_some_and(|job| job.reason == Reason::Added && job.rows_sent == 0) {
            self.hold_back();
            self.finish_job(table, status_log);
        }
    }

    /// The stream has left out rows of a table that has never been sent.
    pub fn skipped(&mut self, table: &TableName, status_log: &mut StatusLog) {
        if (self.holds_events)(table) {
            status_log.drift_again(table, "events were written to it while it could not be read");
        }
        let Some(progress) = self.state.table_mut(table) else { return };
        match progress.jobs.first_mut().filter(|job| !job.reason.is_requested()) {
            Some(job) => {
                self.changed |= job.plan.take().is_some();
                self.restart(table);
            }
            None => self.streamed_new(table, status_log),
        }
    }

    /// A discovery has seen for the first time a table that was created while we were capturing.
    pub(super) fn discovered_new(
        &mut self,
        table: &TableName,
        late: PublishedLate,
        (head, now): (Position, Duration),
    ) {
        if let Some(progress) = self.state.table_mut(table) {
            progress.inserts_only_before = self.has_new_inserts.then_some(head);
            progress.may_have_missed = !self.has_new_inserts && !late.was_empty;
            if progress.may_have_missed && late.is_count_lost {
                self.write_counts.remove(table);
                return;
            }
        }
        let counts = self.write_counts.entry(table.clone()).or_default();
        (counts.until, counts.files) = (Some(now + COUNT_DELAY_MAX), late.files);
        // What was counted before it was published need not wait for the stream.
        counts.counted = late.is_now.then(|| (late.writes + counts.streamed, Position::default()));
    }

    pub(super) fn track_new_table(&mut self, change: &Change, emitted: bool) {
        let (table, name) = (&change.table, &change.table.name);
        // The stream deletes this key itself, so looking it up would give a second delete.
        if let Some(old) = change.rows.old_row().filter(|_| self.has_new_inserts && emitted)
            && self.state.tables.get(name).is_some_and(|it| !it.repairs.is_empty())
            && (change.rows.new_row().is_none() || change.rows.changes_key(&table.key))
        {
            self.changed |= self.progress_or_new(name).repairs.remove(&old.row.key(&table.key));
        }
        let ChangedRows::Insert { new } = &change.rows else {
            return self.write_counts.get_mut(name).into_iter().for_each(|it| it.streamed += 1);
        };
        if !self.has_new_inserts || !emitted || table.key.is_empty() {
            return;
        }
        // The row may be deleted unseen, so it is looked up once the table is published.
        if let Some(progress) = self.state.tables.get(name)
            && progress.is_in_first_load()
            && (progress.lineage.is_none() || progress.inserts_only_before > Some(change.position))
            && progress.repairs.len() < self.settings.reread_keys_max
            && !self.event_tables.contains(name)
        {
            self.changed |= self.progress_or_new(name).repairs.insert(new.key(&table.key));
        }
    }

    /// Reports each new table that has had more updates and deletes than the stream has carried.
    pub(super) fn compare_write_counts(
        &mut self,
        discovery: &Discovery,
        (frontier, now): (Position, Duration),
        schemas: &Schemas,
        status_log: &mut StatusLog,
    ) {
        for (name, _) in self.state.tables.iter().filter(|it| it.1.may_have_missed) {
            if !self.write_counts.contains_key(name) {
                status_log.mark(name, Suspicion::Anything, UNKNOWN);
            }
        }
        let counted = discovery.tables.iter().filter(|it| self.write_counts.contains_key(&it.name));
        let counted = BTreeMap::from_iter(counted.filter_map(|it| Some((&it.name, it.late?))));
        self.write_counts.retain(|name, counts| {
            let Some(until) = counts.until else {
                return self.state.tables.get(name).is_some_and(|it| it.lineage.is_none());
            };
            // An outbox's inserts are its events. A keyless one's first load withholds them.
            let is_keyed = schemas.accepted(name).is_none_or(|shape| !shape.key.is_empty());
            let loses_nothing =
                self.has_new_inserts && is_keyed && self.event_tables.contains(name);
            let late = counted.get(name);
            if !self.has_new_inserts
                && late.is_some_and(|it| it.is_truncated && it.files == counts.files)
            {
                status_log.mark(name, Suspicion::Anything, MISSED);
                return false;
            }
            match counts.counted {
                Some((_, head)) if frontier < head => return true,
                Some((writes, _)) if writes > counts.streamed && !loses_nothing => {
                    status_log.mark(name, Suspicion::Anything, MISSED);
                    return false;
                }
                _ => {}
            }
            counts.counted = late.map(|late| (late.writes, discovery.head));
            now < until
        });
        let doubted = self.state.tables.iter().filter(|it| it.1.may_have_missed).map(|it| it.0);
        let judged = doubted.filter(|&name| !self.write_counts.contains_key(name));
        for name in Vec::from_iter(judged.cloned()) {
            (self.progress_or_new(&name).may_have_missed, self.changed) = (false, true);
        }
    }
}
