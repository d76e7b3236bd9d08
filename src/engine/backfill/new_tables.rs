//! New tables, whose first changes the log may not have carried.
//!
//! PostgreSQL sends a table's updates and deletes only once it is published by name, and its inserts
//! too unless a publication of all tables is read. Its backfill brings the rows as they then are.
//! That there was more shows in the server's count of updates and deletes, which then passes ours.

use std::time::Duration;

use super::{Backfill, is_first_load};
use crate::engine::schema::schemas::Shapes;
use crate::engine::status_log::Journal;
use crate::model::{
    Change, ChangedRows, Discovery, Job, Position, PublishedLate, Reason, TableName,
};

/// The longest that the server's counts are behind.
const COUNT_DELAY_MAX: Duration = Duration::from_secs(60);

const MISSED: &str =
    "it was written to before it was published, so some of its changes were missed";
const UNKNOWN: &str =
    "it was written to before it was published, and a restart hides whether changes were missed";

/// A new table's updates and deletes, by the server's count and by the stream's.
#[derive(Default)]
pub(super) struct Tally {
    streamed: u64,
    /// The server's, with a position before which they have all committed.
    counted: Option<(u64, Position)>,
    /// Its files when it was first seen. A later truncate is in the stream.
    files: u64,
    /// When to stop comparing; `None` until a survey has seen the table.
    until: Option<Duration>,
}

impl Backfill {
    /// Takes note of a table that is captured from now on.
    pub(super) fn admit(&mut self, table: &TableName) {
        if (self.holds_events)(table) {
            self.event_tables.insert(table.clone());
        }
    }

    /// The stream has come upon a table before any survey has.
    pub(super) fn met(&mut self, table: &TableName, journal: &mut Journal) {
        self.hold_back();
        self.admit(table);
        self.tallies.entry(table.clone()).or_default();
        self.add_jobs(vec![(table.clone(), Job::new(Reason::Added, None, 0))], journal);
    }

    /// The log has the table from its creation on. A backfill would only withhold its changes, if it
    /// has no key.
    pub fn created(&mut self, table: &TableName, journal: &mut Journal) {
        if !self.state.tables.contains_key(table) {
            self.met(table, journal);
        }
        if self.job(table).is_some_and(|job| job.reason == Reason::Added && job.rows_sent == 0) {
            self.hold_back();
            self.finish_job(table, journal);
        }
    }

    /// The stream has left out rows of a table that has never been sent.
    pub fn passed_over(&mut self, table: &TableName, journal: &mut Journal) {
        if (self.holds_events)(table) {
            journal.drift_again(table, "events were written to it while it could not be read");
        }
        let Some(progress) = self.state.tables.get_mut(table) else { return };
        match progress.jobs.first_mut().filter(|job| !job.reason.is_requested()) {
            Some(job) => {
                self.changed |= job.plan.take().is_some();
                self.restart(table);
            }
            None => self.met(table, journal),
        }
    }

    /// A survey has seen for the first time a table that was created while we were capturing.
    pub(super) fn sighted(
        &mut self,
        table: &TableName,
        late: PublishedLate,
        (head, now): (Position, Duration),
    ) {
        if let Some(progress) = self.state.tables.get_mut(table) {
            progress.inserts_only_before = self.catches_all.then_some(head);
            progress.may_have_missed = !self.catches_all && !late.was_empty;
            if progress.may_have_missed && late.is_count_lost {
                self.tallies.remove(table);
                return;
            }
        }
        let tally = self.tallies.entry(table.clone()).or_default();
        (tally.until, tally.files) = (Some(now + COUNT_DELAY_MAX), late.files);
        // What was counted before it was published need not wait for the stream.
        tally.counted = late.is_now.then(|| (late.writes + tally.streamed, Position::default()));
    }

    pub(super) fn track_newcomer(&mut self, change: &Change, emitted: bool) {
        let (table, name) = (&change.table, &change.table.name);
        // The stream deletes this key itself, so looking it up would give a second delete.
        if let Some(old) = change.rows.old_row().filter(|_| self.catches_all && emitted)
            && let Some(progress) = self.state.tables.get_mut(name)
            && !progress.repairs.is_empty()
            && (change.rows.new_row().is_none() || change.rows.changes_key(&table.key))
        {
            self.changed |= progress.repairs.remove(&old.row.key(&table.key));
        }
        let ChangedRows::Insert { new } = &change.rows else {
            return self.tallies.get_mut(name).into_iter().for_each(|tally| tally.streamed += 1);
        };
        if !self.catches_all || !emitted || table.key.is_empty() {
            return;
        }
        // The row may be deleted unseen, so it is looked up once the table is published.
        if let Some(progress) = self.state.tables.get_mut(name)
            && is_first_load(&progress.jobs)
            && (progress.lineage.is_none() || progress.inserts_only_before > Some(change.position))
            && progress.repairs.len() < self.settings.mend_keys_max
            && !self.event_tables.contains(name)
        {
            self.changed |= progress.repairs.insert(new.key(&table.key));
        }
    }

    /// Reports each new table that has had more updates and deletes than the stream has carried.
    pub(super) fn compare_tallies(
        &mut self,
        discovery: &Discovery,
        (frontier, now): (Position, Duration),
        shapes: &Shapes,
        journal: &mut Journal,
    ) {
        for (name, _) in self.state.tables.iter().filter(|it| it.1.may_have_missed) {
            if !self.tallies.contains_key(name) {
                journal.drift(name, UNKNOWN);
            }
        }
        self.tallies.retain(|name, tally| {
            let Some(until) = tally.until else {
                return self.state.tables.get(name).is_some_and(|it| it.lineage.is_none());
            };
            // An outbox's inserts are its events. A keyless one's first load withholds them.
            let is_keyed = shapes.accepted(name).is_none_or(|shape| !shape.key.is_empty());
            let loses_nothing = self.catches_all && is_keyed && self.event_tables.contains(name);
            let late = discovery.tables.iter().find(|it| it.name == *name).and_then(|it| it.late);
            if !self.catches_all
                && late.is_some_and(|it| it.is_truncated && it.files == tally.files)
            {
                journal.drift(name, MISSED);
                return false;
            }
            match tally.counted {
                Some((_, head)) if frontier < head => return true,
                Some((writes, _)) if writes > tally.streamed && !loses_nothing => {
                    journal.drift(name, MISSED);
                    return false;
                }
                _ => {}
            }
            tally.counted = late.map(|late| (late.writes, discovery.head));
            now < until
        });
        for (name, progress) in self.state.tables.iter_mut().filter(|it| it.1.may_have_missed) {
            progress.may_have_missed = self.tallies.contains_key(name);
            self.changed |= !progress.may_have_missed;
        }
    }
}
