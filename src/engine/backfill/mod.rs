//! The backfill: existing rows, read beside the stream and merged into it.
//!
//! A chunk is read under a snapshot, and waits until the stream has delivered every transaction
//! that the snapshot sees. At that moment each of its rows is either current, or has been
//! overtaken by a delivered transaction that the snapshot does not see. The drop-set knows which.
//! `docs/contributing/correctness.md` has the whole argument.
//!
//! [`State`] is the only truth. A window is derived from it, and can be thrown away at any time.

mod breaks;
mod drop_set;
mod jobs;
mod keyless;
mod lineage;
mod new_tables;
mod outbox;
mod queue;
mod reads;
mod ready;
mod repairs;
mod tracking;
pub(crate) mod visibility;
mod window;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use super::TableTest;
use super::guard::Guard;
use super::report::Report;
use super::schedule::Throttle;
use super::schema::schemas::Schemas;
use super::status_log::StatusLog;
use super::tracked::Tracked;
use crate::model::{
    Advance, Amendment, DeliveredKeys, Job, NewTableCoverage, Position, Reason, Snapshot,
    SnapshotMark, State, TableName, TableProgress,
};
use new_tables::WriteCounts;
use outbox::Delivered;
use queue::Queue;
use ready::Marks;
use visibility::Visibility;
use window::{Window, Work};

pub(crate) use jobs::first_state;
pub(super) use ready::Ready;

#[derive(Clone, Debug)]
pub(crate) struct BackfillSettings {
    /// Whether a table that is older than the pipeline has its rows read when it is first captured.
    pub existing_rows: bool,
    /// Whether every row that arrives without one of its values is read again.
    pub whole_rows: bool,
    /// Whether a change may be left out for its values, and so for the placeholder of a missing one.
    pub filters_by_values: bool,
    /// Whether a table may be read in the order of its pages. Each update that is left out or
    /// lacks a value meanwhile then costs a read of its row.
    pub reads_by_page: bool,
    pub chunk_rows: usize,
    pub chunk_bytes: usize,
    pub readers: usize,
    pub pending_per_reader: usize,
    pub lag_bytes_max: u64,
    pub rows_per_second_max: Option<u64>,
    /// The most memory that one table's tracked keys or held changes may take.
    pub tracked_bytes_max: usize,
    /// With more keys than this to read again, the whole table is read instead.
    pub reread_keys_max: usize,
}

pub(super) struct Backfill {
    settings: BackfillSettings,
    state: Tracked<State>,
    changed: bool,
    /// Set while the open transaction has added a job, whose notice cannot commit until it ends.
    is_held_back: bool,
    /// The changes from before that, if they have yet to be stored.
    sealed: Vec<Amendment<State>>,
    /// The tables by the ids in their lineages. It may have some that are gone.
    by_id: OnceCell<BTreeSet<(u32, TableName)>>,
    newest_old_table: u32,
    has_discovered: bool,
    /// Whether the State's tables may not be just those of the last discovery.
    has_other_tables: bool,
    windows: BTreeMap<TableName, Window>,
    queue: Queue,
    /// Tables that the last discovery did not find, and where the log stood when one first did not.
    missing_since: BTreeMap<TableName, Position>,
    /// The tables whose rows are events.
    event_tables: BTreeSet<TableName>,
    holds_events: TableTest,
    /// Keyless tables whose topic was lost, and has been given none of their records since.
    emptied: BTreeSet<TableName>,
    /// The tables with a deferrable key, each with the last commit in which a row took a key.
    deferrable: BTreeMap<TableName, Option<Position>>,
    delivered: Delivered,
    /// Whether the stream has the inserts of tables that are not yet published by name.
    has_new_inserts: bool,
    write_counts: BTreeMap<TableName, WriteCounts>,
    epochs: u64,
    turns: u64,
    reads_in_flight: usize,
    /// What the pipeline's share of memory leaves of the settings.
    chunk_bytes: usize,
    chunks_max: usize,
    head: Position,
    throttle: Throttle,
}

impl Backfill {
    pub fn new(
        settings: BackfillSettings,
        mut state: State,
        coverage: NewTableCoverage,
        holds_events: TableTest,
        pages: Vec<DeliveredKeys>,
        mut emptied: BTreeSet<TableName>,
    ) -> Self {
        let mut delivered = Delivered::new(pages);
        let is_loading =
            |name: &_| state.tables.get(name).is_some_and(TableProgress::is_in_first_load);
        let loaded = delivered.tables().filter(|&name| !is_loading(name)).cloned();
        loaded.collect::<Vec<_>>().iter().for_each(|name| delivered.forget(name));
        for (name, progress) in &mut state.tables {
            mem::take(&mut progress.delivered).iter().for_each(|key| delivered.add(name, key));
        }
        let is_refilling = |it: &TableProgress| {
            it.jobs.first().is_some_and(|job| job.covers_changes && job.rows_sent == 0)
        };
        emptied.extend(state.tables.iter().filter(|it| is_refilling(it.1)).map(|it| it.0.clone()));
        // An event whose row is gone would be lost if it were withheld.
        emptied.retain(|name| !holds_events(name));
        let mut backfill = Self {
            throttle: Throttle::new(settings.rows_per_second_max),
            event_tables: state.tables.keys().filter(|name| holds_events(name)).cloned().collect(),
            holds_events,
            emptied,
            deferrable: BTreeMap::new(),
            delivered,
            has_new_inserts: coverage.has_inserts,
            write_counts: BTreeMap::new(),
            chunk_bytes: settings.chunk_bytes,
            chunks_max: settings.readers * settings.pending_per_reader,
            settings,
            state: Tracked::new(state),
            changed: false,
            is_held_back: false,
            sealed: Vec::new(),
            by_id: OnceCell::new(),
            newest_old_table: coverage.newest_old_table,
            has_discovered: false,
            has_other_tables: false,
            windows: BTreeMap::new(),
            queue: Queue::default(),
            missing_since: BTreeMap::new(),
            epochs: 0,
            turns: 0,
            reads_in_flight: 0,
            head: Position::default(),
        };
        backfill.requeue_all();
        backfill
    }

    /// A read costs the server the same queries whatever its size. So with less room there are
    /// first fewer chunks, and only then smaller ones.
    pub fn resize(&mut self, chunks_bytes: usize) {
        let usual_bytes = self.settings.chunk_bytes;
        self.chunks_max = (chunks_bytes / usual_bytes).max(1);
        let before = mem::replace(&mut self.chunk_bytes, chunks_bytes.min(usual_bytes));
        if self.chunk_bytes < before {
            for window in self.windows.values_mut() {
                window.rows_max =
                    (window.rows_max.saturating_mul(self.chunk_bytes) / before).max(1);
            }
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn has_changed(&self) -> bool {
        !self.sealed.is_empty() || (self.changed && !self.is_held_back)
    }

    pub fn take_state(&mut self) -> Vec<Amendment<State>> {
        self.seal_state();
        mem::take(&mut self.sealed)
    }

    fn seal_state(&mut self) {
        if !self.is_held_back && mem::take(&mut self.changed) {
            self.sealed.push(self.state.take_amendment());
        }
    }

    pub fn take_delivered(&mut self) -> Vec<DeliveredKeys> {
        self.delivered.take_changes(!self.is_held_back)
    }

    /// Keeps further changes to the State out of any commit, until the next seal.
    fn hold_back(&mut self) {
        self.seal_state();
        self.is_held_back = true;
    }

    pub fn seal(&mut self) {
        self.changed |= mem::take(&mut self.is_held_back);
    }

    pub fn is_idle(&self) -> bool {
        self.windows.is_empty() && self.queue.is_empty()
    }

    /// Whether the table can be compared with its topic: it has no rows still to come, and no
    /// discovery has missed it.
    pub fn is_settled(&self, table: &TableName) -> bool {
        !self.state.paused
            && self.state.tables.get(table).is_none_or(|progress| {
                let is_loading = |job: &Job| !job.reason.is_requested() || job.plan.is_none();
                !progress.jobs.iter().any(is_loading)
                    && !progress.has_unawaited_writers
                    && self.found_lineage(table).is_some()
            })
    }

    /// Whether a discard would throw any of the table's rows away.
    pub fn has_reads(&self, table: &TableName) -> bool {
        self.windows.get(table).is_some_and(Window::has_reads)
    }

    /// Whether every row of the table is still to be sent.
    pub fn will_send_all(&self, table: &TableName) -> bool {
        self.job(table).is_some_and(|job| {
            job.rows_sent == 0 && job.filter.is_none() && job.partition.is_none()
        })
    }

    pub fn holds_events(&self, table: &TableName) -> bool {
        self.event_tables.contains(table)
    }

    #[cfg(test)]
    pub fn head(&self) -> Position {
        self.head
    }

    pub fn saw_head(&mut self, head: Position) {
        self.head = self.head.max(head);
    }

    pub fn observe(&mut self, latest: &Snapshot) {
        self.windows.values_mut().for_each(|window| window.observe(latest));
    }

    pub fn probe_interval(&self) -> Duration {
        Duration::from_millis(match self.windows.values().any(Window::awaits_visibility) {
            true => 10,
            false if self.windows.is_empty() => 1000,
            false => 100,
        })
    }

    pub fn schema_changed(&mut self, table: &TableName) {
        if let Some(window) = self.windows.get_mut(table) {
            window.schema_changed = true;
        }
    }

    /// Throws the table's reads away, and starts again from the last chunk applied.
    pub fn discard(
        &mut self,
        table: &TableName,
        cause: &'static str,
        visibility: &Visibility,
        status_log: &mut StatusLog,
    ) {
        let Some(old) = self.windows.remove(table) else { return };
        let mut window = self.new_window(table, visibility);
        window.rows_max = old.rows_max;
        window.discards = old.discards;
        if old.has_reads() {
            window.discards += 1;
            status_log.report(Report::Discarded { table: table.clone(), cause });
        }
        if !Guard::DiscardSignal.holds() {
            window.lanes = old.lanes.into_iter().map(|lane| window::Lane::new(lane.work)).collect();
            window.later = old.later;
        }
        self.windows.insert(table.clone(), window);
    }

    /// The next chunk that may leave. Its progress is recorded only by [`applied`](Self::applied).
    pub fn pop(
        &mut self,
        frontier: Position,
        schemas: &Schemas,
        visibility: &Visibility,
        status_log: &mut StatusLog,
    ) -> Option<Ready> {
        loop {
            let (name, window, lane) = self.windows.iter_mut().find_map(|(name, window)| {
                window.ready_lane(frontier).map(|lane| (name, window, lane))
            })?;
            let lane = window.lanes.get_mut(lane)?;
            let (chunk, work) = (lane.waiting.pop_front()?, lane.work.clone());
            if window.schema_changed && schemas.differs(&chunk.table) && Guard::SchemaChange.holds()
            {
                let name = name.clone();
                self.discard(&name, "a schema change", visibility, status_log);
                continue;
            }
            let progress = self.state.tables.get(name)?;
            let is_withheld = progress.is_in_first_load() || self.emptied.contains(name);
            let mut ready = Ready::new(chunk, work, window, progress, is_withheld);
            self.delivered.of(name).into_iter().for_each(|keys| ready.leave_out(keys));
            ready.marks = self.marks(&ready);
            ready.is_healing = match self.job(&ready.table.name).map(|job| &job.reason) {
                Some(Reason::Repair) => true,
                reason => {
                    matches!(ready.work, Work::Reread(_))
                        && !reason.is_some_and(Reason::is_first_load)
                }
            };
            return Some(ready);
        }
    }

    /// Records the progress of a chunk whose rows have been emitted.
    pub fn applied(&mut self, ready: Ready, visibility: &Visibility, status_log: &mut StatusLog) {
        let name = &ready.table.name;
        if !self.state.tables.contains_key(name) {
            return;
        }
        self.changed = true;
        if self.refills(name) {
            self.drop_repeats(name, status_log);
        }
        self.emptied.remove(name);
        for key in &ready.settled {
            let Some(progress) = self.state.table_mut(name) else { break };
            progress.reread.remove(key);
            progress.repairs.remove(key);
        }
        let is_reread = matches!(ready.work, Work::Reread(_));
        if let (Some(job), false) = (self.job(name), is_reread) {
            let is_initial = job.reason == Reason::Initial;
            self.state.head_mut().sent_first_row |= is_initial && ready.rows_taken > 0;
            self.state.advance(Advance {
                table: name.clone(),
                rows: ready.rows_taken,
                range: if let Work::Range(range) = &ready.work {
                    Some(range.clone())
                } else {
                    None
                },
                cursor: ready.resume_after,
            });
        }
        if let Some(window) = self.windows.get_mut(name) {
            window.discards = 0;
            window.reuse_lanes();
            window.observe(visibility.latest());
        }
        self.reread(name, ready.to_reread, status_log);
        // The job waits for one round of rereads only, as a busy table may always have another.
        let rereads_left =
            !is_reread && self.state.tables.get(name).is_some_and(|table| !table.reread.is_empty());
        if ready.work == Work::Whole || (!rereads_left && self.job(name).is_some_and(Job::is_read))
        {
            self.finish_job(name, status_log);
        } else if self.state.tables.get(name).is_some_and(|table| !table.has_work()) {
            self.restart(name);
        }
    }

    fn marks(&self, ready: &Ready) -> Marks {
        let name = &ready.table.name;
        let job = self.job(name).filter(|job| job.reason == Reason::Initial);
        let Some(job) = job.filter(|_| !matches!(ready.work, Work::Reread(_))) else {
            return Marks::INCREMENTAL;
        };
        let first = match (self.state.sent_first_row, job.rows_sent) {
            (false, _) => Some(SnapshotMark::First),
            (true, 0) => Some(SnapshotMark::FirstInTable),
            _ => None,
        };
        let is_last_chunk = ready.resume_after.is_none()
            && job.plan.as_ref().is_none_or(|plan| plan.ranges.len() == 1);
        let last = is_last_chunk.then(|| match self.has_job(&Reason::Initial, Some(name)) {
            true => SnapshotMark::LastInTable,
            false => SnapshotMark::Last,
        });
        Marks { first, middle: SnapshotMark::Middle, last }
    }

    /// Whether a backfill will stand in for the table's changes so far.
    pub fn awaits_first_load(&self, table: &TableName) -> bool {
        self.state.tables.get(table).is_none_or(TableProgress::is_in_first_load)
    }

    fn is_in_first_load(&self, table: &TableName) -> bool {
        self.state.tables.get(table).is_some_and(TableProgress::is_in_first_load)
    }

    /// Whether the job under way will give a lost topic all its rows, as a first load does.
    fn refills(&self, table: &TableName) -> bool {
        self.emptied.contains(table) && self.will_send_all(table)
    }

    fn progress_or_new(&mut self, table: &TableName) -> &mut TableProgress {
        self.state.edit(table).tables.entry(table.clone()).or_default()
    }

    /// The job that is under way.
    fn job(&self, table: &TableName) -> Option<&Job> {
        self.state.tables.get(table)?.jobs.first()
    }

    /// Closes the table's window, and queues the table again if it has work left.
    fn restart(&mut self, table: &TableName) {
        self.windows.remove(table);
        if let Some(progress) = self.state.tables.get(table).filter(|progress| progress.has_work())
        {
            let rank = match progress.jobs.first().filter(|job| job.plan.is_none()) {
                // Work that has begun goes on before any that has not.
                None => 0,
                // A busy table may need one repair after another, so repairs go last, in turn.
                Some(job) if job.reason == Reason::Repair => u64::MAX / 2 + self.epochs,
                Some(job) => job.rows_estimate,
            };
            self.queue.insert(rank, table);
        } else {
            self.queue.remove(table);
        }
    }

    fn requeue_all(&mut self) {
        self.queue = Queue::default();
        for table in self.state.tables.keys().cloned().collect::<Vec<_>>() {
            self.restart(&table);
        }
    }

    fn new_window(&mut self, table: &TableName, visibility: &Visibility) -> Window {
        self.epochs += 1;
        let mut window = Window::new(self.epochs, visibility, self.settings.chunk_rows);
        if let Some(job) = self.job(table) {
            window.follow(job.plan.as_ref(), self.settings.readers);
        }
        window
    }
}
