//! Schedules the backfill's reads, and handles their replies.

use std::time::Duration;

use super::Backfill;
use super::visibility::Visibility;
use super::window::{Lane, Reading, Work};
use crate::engine::guard::Guard;
use crate::engine::status_log::StatusLog;
use crate::model::{
    Chunk, ChunkRows, Job, KeyRange, Plan, Position, ReadId, ReadOutcome, ReadReply, ReadRequest,
    Reason, Scope, TableName,
};

const BUSY_DELAY: Duration = Duration::from_millis(200);
/// Longer than an ordinary statement holds a lock.
const HELD_UP_AFTER: Duration = Duration::from_secs(30);
const DENIED_DELAY: Duration = Duration::from_secs(3);
/// Tables that are locked, or that only have keys to reread, do not count against the readers.
const WINDOWS_PER_READER_MAX: usize = 8;
/// Ranges differ in size, and in how much of them is cached. With one each, a reader would be left
/// to finish alone.
const RANGES_PER_READER: usize = 2;
const KEYS_PER_READ: usize = 256;

impl Backfill {
    pub fn open_windows(
        &mut self,
        now: Duration,
        visibility: &Visibility,
        status_log: &mut StatusLog,
    ) {
        // Any number of tables may be unreadable for good, and must not keep the others waiting.
        let denied = self.windows.keys().filter(|table| status_log.was_blocked(table)).count();
        while !self.state.paused
            && self.windows.len() - denied < self.settings.readers * WINDOWS_PER_READER_MAX
        {
            let Some(table) = self.queue.tables().next() else { return };
            let awake = self.windows.iter().filter(|(_, window)| window.delayed_until <= now);
            let working = awake.filter(|(name, _)| self.job(name).is_some());
            if self.job(table).is_some() && working.count() >= self.settings.readers {
                return;
            }
            let Some(table) = self.queue.pop() else { return };
            let Some(progress) = self.state.tables.get(&table) else { continue };
            if progress.reread.is_empty() && progress.jobs.first().is_some_and(Job::is_read) {
                self.finish_job(&table, status_log);
            } else if progress.has_work() && !self.windows.contains_key(&table) {
                let window = self.new_window(&table, visibility);
                self.windows.insert(table, window);
            }
        }
    }

    pub fn next_read(
        &mut self,
        now: Duration,
        frontier: Position,
        visibility: &Visibility,
    ) -> Option<ReadRequest> {
        let settings = &self.settings;
        let waiting: usize = self.windows.values().map(|window| window.waiting_chunks()).sum();
        // The stream has priority: a chunk read now would only wait for it, with its keys tracked.
        let is_lagging = self.head.bytes_since(frontier) > settings.lag_bytes_max / 2;
        if is_lagging
            || self.reads_in_flight >= settings.readers
            || self.reads_in_flight + waiting >= self.chunks_max
            || self.throttle.next_read_at() > now
        {
            return None;
        }
        let (table, index) = self.lane_next_in_turn(now)?;
        let may_be_by_page = self.may_plan_by_page(&table);
        let progress = self.state.tables.get(&table)?;
        let job = progress.jobs.first();
        let window = self.windows.get_mut(&table)?;
        let lane = window.lanes.get_mut(index)?;
        let rows_max = window.rows_max.min(self.throttle.rows_max());
        let (scope, rows_max) = match &mut lane.work {
            Work::Plan => {
                let job = job?;
                let ranges_max = match settings.readers {
                    1 => 1,
                    readers => readers * RANGES_PER_READER,
                };
                let await_writers = job.await_writers && Guard::AwaitWriters.holds();
                // A first load has its discovery's estimate.
                let estimates_rows =
                    !job.reason.is_first_load() && job.filter.is_none() && job.partition.is_none();
                (Scope::Plan { ranges_max, await_writers, may_be_by_page, estimates_rows }, 0)
            }
            Work::Range(range) => {
                let key_shape = job?.plan.as_ref()?.key_shape.clone();
                (Scope::Range { key_shape, range: range.clone(), rows_max }, rows_max)
            }
            Work::Whole => (Scope::Whole, 0),
            Work::Reread(keys) => {
                let wanted = progress.keys_to_read();
                *keys = wanted.take(rows_max.min(KEYS_PER_READ)).cloned().collect();
                (Scope::Keys(keys.clone()), keys.len())
            }
        };
        self.turns += 1;
        lane.last_turn = self.turns;
        lane.reading = Some(Reading { floor: visibility.latest().clone(), rows_max });
        self.reads_in_flight += 1;
        self.throttle.charge(now, rows_max);
        let job = job.filter(|_| !lane.is_reread());
        Some(ReadRequest {
            table,
            read_id: ReadId { epoch: window.epoch, lane: index },
            filter: job.and_then(|job| job.filter.clone()),
            is_automatic: job.is_some_and(|job| !job.reason.is_requested()),
            partition: job.and_then(|job| job.partition),
            scope,
            bytes_max: self.chunk_bytes,
        })
    }

    /// The lane that has gone longest without a reader.
    fn lane_next_in_turn(&self, now: Duration) -> Option<(TableName, usize)> {
        let windows = self.windows.iter().filter(|(_, window)| window.may_read(now));
        let lanes = windows.flat_map(|(name, window)| {
            window.lanes.iter().enumerate().map(move |(index, lane)| (name, index, lane))
        });
        let has_keys = |name| {
            self.state.tables.get(name).is_some_and(|table| table.keys_to_read().next().is_some())
        };
        let wanting = lanes.filter(|(name, _, lane)| match lane.is_reread() {
            _ if lane.reading.is_some() => false,
            true => lane.waiting.is_empty() && has_keys(*name),
            false => !lane.exhausted,
        });
        let (name, index, _) = wanting.min_by_key(|(_, _, lane)| lane.last_turn)?;
        Some((name.clone(), index))
    }

    /// When the next delayed or throttled read may start.
    pub fn wake_at(&self, now: Duration) -> Option<Duration> {
        let asleep = self.windows.values().map(|window| window.delayed_until);
        asleep.chain([self.throttle.next_read_at()]).filter(|&time| time > now).min()
    }

    pub fn add(
        &mut self,
        reply: ReadReply,
        now: Duration,
        visibility: &Visibility,
        status_log: &mut StatusLog,
    ) {
        let ReadReply { table, read_id, outcome } = reply;
        self.reads_in_flight = self.reads_in_flight.saturating_sub(1);
        let Some(window) = self.windows.get_mut(&table) else { return };
        if read_id.epoch != window.epoch && Guard::Epoch.holds() {
            return;
        }
        self.note_wait(&table, matches!(outcome, ReadOutcome::Busy), now);
        let Some(window) = self.windows.get_mut(&table) else { return };
        let Some(lane) = window.lanes.get_mut(read_id.lane) else { return };
        let rows_asked = lane.reading.take().map_or(0, |reading| reading.rows_max);
        let is_reread = lane.is_reread();
        if matches!(
            outcome,
            ReadOutcome::Chunk(_)
                | ReadOutcome::Planned(_)
                | ReadOutcome::Estimated(..)
                | ReadOutcome::Keyless
        ) {
            status_log.clear_unreadable(&table);
        }
        match outcome {
            ReadOutcome::Chunk(chunk) => {
                if let ChunkRows::Memory(rows) = &chunk.rows {
                    self.throttle.refund(rows_asked.saturating_sub(rows.len()));
                    if let Some(fitting) = ChunkRows::fitting(rows, self.chunk_bytes) {
                        window.rows_max = fitting.min(self.settings.chunk_rows);
                    }
                }
                self.add_chunk(&table, read_id.lane, chunk, status_log);
            }
            ReadOutcome::Planned(plan) => match lane.work {
                Work::Range(KeyRange { partition, .. }) => self.replan(&table, partition, plan),
                _ => self.planned(&table, plan, status_log),
            },
            ReadOutcome::Estimated(plan, rows) => {
                self.edit_job(&table, |job| job.rows_estimate = rows);
                self.planned(&table, plan, status_log);
            }
            ReadOutcome::Keyless => {
                *lane = Lane::new(Work::Whole);
                self.forgo_repair(&table, status_log);
            }
            ReadOutcome::Busy => {
                self.throttle.refund(rows_asked);
                window.delayed_until = now + BUSY_DELAY;
            }
            ReadOutcome::Denied(blocker) => {
                self.throttle.refund(rows_asked);
                window.delayed_until = now + DENIED_DELAY;
                status_log.unreadable(&table, blocker);
            }
            ReadOutcome::KeyChanged if is_reread => {
                self.drop_repairs(&table);
                self.repair(&table, status_log);
            }
            ReadOutcome::KeyChanged => {
                self.set_plan(&table, None);
                self.discard(&table, "a change of key", visibility, status_log);
            }
            ReadOutcome::BadFilter(cause) => self.refuse_job(&table, &cause, status_log),
        }
    }

    /// After a restart, a job that was held up stays so until a read gets through.
    fn note_wait(&mut self, table: &TableName, is_busy: bool, now: Duration) {
        let Some(window) = self.windows.get_mut(table) else { return };
        window.busy_since = is_busy.then(|| window.busy_since.unwrap_or(now));
        if window.busy_since.is_none_or(|since| now - since >= HELD_UP_AFTER)
            && self.job(table).is_some_and(|job| job.is_held_up != is_busy)
        {
            self.edit_job(table, |job| job.is_held_up = is_busy);
        }
    }

    fn add_chunk(
        &mut self,
        table: &TableName,
        lane: usize,
        chunk: Chunk,
        status_log: &mut StatusLog,
    ) {
        let Some(window) = self.windows.get_mut(table) else { return };
        let Some(lane) = window.lanes.get_mut(lane) else { return };
        lane.exhausted = chunk.resume_after.is_none();
        if let Work::Range(range) = &mut lane.work {
            range.after.clone_from(&chunk.resume_after);
            if !Guard::AtomicCursor.holds() {
                let job = self.state.table_mut(table).and_then(|table| table.jobs.first_mut());
                if let (Some(Job { plan: Some(plan), .. }), false) = (job, lane.exhausted) {
                    plan.advance(range, chunk.resume_after.clone());
                    self.changed = true;
                }
            }
        }
        let is_reread = lane.is_reread();
        lane.waiting.push_back(chunk);
        if !Guard::Barrier.holds()
            && !is_reread
            && window.lanes.iter().all(|lane| lane.exhausted || lane.is_reread())
        {
            self.finish_job(table, status_log);
        }
    }

    fn planned(&mut self, table: &TableName, plan: Plan, status_log: &mut StatusLog) {
        let has_rereads =
            self.state.tables.get(table).is_some_and(|table| !table.reread.is_empty());
        if plan.ranges.is_empty() && !has_rereads {
            return self.finish_job(table, status_log);
        }
        if !plan.ranges.is_empty()
            && self.event_tables.contains(table)
            && self.forgo_repair(table, status_log)
        {
            return;
        }
        if let Some(window) = self.windows.get_mut(table) {
            window.follow(Some(&plan), self.settings.readers);
        }
        self.set_plan(table, Some(plan));
    }

    /// Starts one partition again. The others keep their progress.
    fn replan(&mut self, table: &TableName, partition: Option<u32>, mut plan: Plan) {
        let earlier =
            self.job(table).into_iter().flat_map(|job| &job.plan).flat_map(|it| &it.ranges);
        plan.ranges.extend(earlier.filter(|range| range.partition != partition).cloned());
        self.set_plan(table, Some(plan));
        self.restart(table);
    }

    /// Gives up the job if it is a repair, for a table whose rows must not be sent twice.
    fn forgo_repair(&mut self, table: &TableName, status_log: &mut StatusLog) -> bool {
        let is_repair =
            self.job(table).is_some_and(|job| job.reason == Reason::Repair) && !self.refills(table);
        if is_repair {
            let cause =
                "it may have gained rows outside the log, and reading it again would repeat others";
            self.abort_job(table, cause.to_owned(), status_log);
        }
        is_repair
    }

    fn set_plan(&mut self, table: &TableName, plan: Option<Plan>) {
        self.edit_job(table, |job| job.plan = plan);
    }

    pub(super) fn edit_job(&mut self, table: &TableName, edit: impl FnOnce(&mut Job)) {
        if let Some(job) = self.state.table_mut(table).and_then(|table| table.jobs.first_mut()) {
            edit(job);
            self.changed = true;
        }
    }
}
