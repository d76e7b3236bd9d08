//! The list of backfills: how they are added, paused, cancelled and finished.

use std::collections::BTreeMap;
use std::mem;

use super::Backfill;
use crate::engine::status_log::StatusLog;
use crate::model::{
    BackfillOutcome, Discovery, Job, LastBackfill, Notice, NoticeStep, Position, Reason, Selector,
    State, TableName, TableProgress,
};

/// A table's progress is stored whole, so requests cannot pile up without limit. Commands refuse them
/// far sooner, so that those of several callers at once still fit.
const JOBS_PER_TABLE_MAX: usize = 64;

/// The State of a first start, with the notice that announces its backfill.
pub(crate) fn first_state(
    discovery: &Discovery,
    p0: Position,
    existing_rows: bool,
) -> (State, Option<Notice>) {
    let tables = discovery.tables.iter().map(|discovered| {
        let job = (existing_rows && !discovered.skips_existing_rows)
            .then(|| Job::new(Reason::Initial, None, discovered.rows_estimate));
        let lineage = Some(discovered.lineage.clone());
        let last_backfill = job.is_none().then_some(LastBackfill::SKIPPED);
        let jobs = Vec::from_iter(job);
        let progress = TableProgress { lineage, jobs, last_backfill, ..Default::default() };
        (discovered.name.clone(), progress)
    });
    let (tables, newest_table) = (tables.collect(), discovery.newest_table);
    let state = State { p0, tables, newest_table, has_whole_history: true, ..State::default() };
    let to_read = state.tables.iter().filter(|(_, table)| table.has_work());
    let step = NoticeStep::Started { tables: to_read.map(|(name, _)| name.clone()).collect() };
    let notice = (!state.is_done()).then_some(Notice { reason: Reason::Initial, step });
    (state, notice)
}

impl Backfill {
    /// Adds jobs that share a reason.
    pub(super) fn add_jobs(&mut self, jobs: Vec<(TableName, Job)>, status_log: &mut StatusLog) {
        let Some((_, first)) = jobs.first() else { return };
        let mut tables: Vec<_> = jobs.iter().map(|(table, _)| table.clone()).collect();
        tables.dedup();
        status_log.notice(&first.reason, NoticeStep::Started { tables });
        self.changed = true;
        for (table, job) in jobs {
            self.has_other_tables |= !self.state.tables.contains_key(&table);
            let jobs = &mut self.progress_or_new(&table).jobs;
            jobs.push(job);
            if jobs.len() == 1 {
                self.restart(&table);
            }
        }
    }

    /// Makes sure that every row of the table is read after this moment.
    pub fn repair(&mut self, table: &TableName, status_log: &mut StatusLog) {
        let Some(progress) = self.state.table_mut(table) else { return };
        progress.reread.clear();
        self.changed = true;
        match progress.jobs.iter_mut().find(|job| is_pending_full_read(job)) {
            Some(job) => job.await_writers = true,
            None => {
                self.add_jobs(vec![(table.clone(), Job::new(Reason::Repair, None, 0))], status_log)
            }
        }
        self.restart(table);
    }

    /// Reads the table again if a cancelled backfill left it with writers that nothing waited for.
    pub fn await_writers_if_owed(&mut self, table: &TableName, status_log: &mut StatusLog) {
        if self.state.tables.get(table).is_some_and(|it| it.has_unawaited_writers) {
            self.repair(table, status_log);
        }
    }

    /// Reads the rows that partitions brought with them. Most are new and empty, and cost nothing.
    pub(super) fn read_partitions(
        &mut self,
        table: &TableName,
        partitions: Vec<u32>,
        status_log: &mut StatusLog,
    ) {
        if partitions.is_empty() {
            return;
        }
        if self.state.tables.get(table).is_some_and(|it| it.jobs.iter().any(is_pending_full_read)) {
            return self.repair(table, status_log);
        }
        let job =
            |id| (table.clone(), Job { partition: Some(id), ..Job::new(Reason::Repair, None, 0) });
        self.add_jobs(partitions.into_iter().map(job).collect(), status_log);
    }

    pub fn request(&mut self, id: &str, selectors: &[Selector], status_log: &mut StatusLog) {
        let reason = Reason::Requested(id.to_owned());
        let mut jobs = Vec::new();
        for (table, selector) in &self.selected(selectors) {
            let refills = selector.filter.is_none() && self.refills(table);
            let Some(progress) = self.state.table_mut(table) else { continue };
            // The drift may be a cancelled backfill, which had yet to wait for its writers.
            let await_writers = status_log.has_drifted(table) || progress.has_unawaited_writers;
            let equal = match refills {
                true => progress.jobs.first_mut(),
                false => progress.waiting_request(selector.filter.as_deref()),
            };
            if let Some(equal) = equal {
                equal.await_writers |= await_writers;
                self.changed = true;
                note_merged(&reason, table, status_log);
            } else if progress.requests() < JOBS_PER_TABLE_MAX {
                let job = Job::new(reason.clone(), selector.filter.clone(), 0);
                jobs.push((table.clone(), Job { await_writers, ..job }));
            } else {
                let cause = format!("{table} has {JOBS_PER_TABLE_MAX} backfills waiting already");
                refuse(&reason, vec![table.clone()], cause, status_log);
            }
        }
        if let Some(cause) = self.unmatched(selectors) {
            refuse(&reason, Vec::new(), cause, status_log);
        }
        self.add_jobs(jobs, status_log);
    }

    /// Drops the requests behind a refill that would send every row a second time.
    pub(super) fn drop_repeats(&mut self, table: &TableName, status_log: &mut StatusLog) {
        let Some(progress) = self.state.table_mut(table) else { return };
        let is_repeat = |job: &mut Job| job.reason.is_requested() && job.filter.is_none();
        for job in progress.jobs.extract_if(1.., is_repeat) {
            note_merged(&job.reason, table, status_log);
        }
    }

    pub fn cancel(&mut self, id: &str, selectors: &[Selector], status_log: &mut StatusLog) {
        if let Some(cause) = self.unmatched(selectors) {
            status_log.refuse_signal(id, cause);
        }
        let tables: Vec<_> = match selectors {
            [] => self.state.tables.keys().cloned().collect(),
            _ => self.selected(selectors).into_keys().collect(),
        };
        for table in tables {
            self.drop_repairs(&table);
            while let Some(job) = self.job(&table) {
                // Or healing would begin it again.
                if !job.reason.is_requested() {
                    status_log.abandon_mark(&table);
                }
                self.abort_job(&table, "its backfill was cancelled".to_owned(), status_log);
            }
        }
    }

    fn matching(&self, selector: &Selector) -> impl Iterator<Item = &TableName> {
        let candidates = match &selector.only {
            Some(table) => self.state.tables.range(table..=table),
            None => self.state.tables.range::<TableName, _>(..),
        };
        candidates.map(|(table, _)| table).filter(|table| (selector.matches)(table))
    }

    /// Each table with the first selector that matches it.
    fn selected<'a>(&self, selectors: &'a [Selector]) -> BTreeMap<TableName, &'a Selector> {
        let mut selected = BTreeMap::new();
        for selector in selectors.iter().rev() {
            selected.extend(self.matching(selector).map(|table| (table.clone(), selector)));
        }
        selected
    }

    fn unmatched(&self, selectors: &[Selector]) -> Option<String> {
        let matches_none = |selector: &&Selector| self.matching(selector).next().is_none();
        let texts: Vec<_> =
            selectors.iter().filter(matches_none).map(|selector| selector.text.as_str()).collect();
        (!texts.is_empty()).then(|| format!("no captured table matches {}", texts.join(", ")))
    }

    pub fn set_paused(&mut self, paused: bool, status_log: &mut StatusLog) {
        if mem::replace(&mut self.state.head_mut().paused, paused) == paused {
            return;
        }
        self.changed = true;
        self.requeue_all();
        let mut reasons = Vec::new();
        for job in self.state.tables.values().flat_map(|table| &table.jobs) {
            if !reasons.contains(&&job.reason) {
                reasons.push(&job.reason);
                let step = if paused { NoticeStep::Paused } else { NoticeStep::Resumed };
                status_log.notice(&job.reason, step);
            }
        }
    }

    pub(super) fn finish_job(&mut self, table: &TableName, status_log: &mut StatusLog) {
        let Some(job) = self.take_job(table) else { return };
        if job.partition.is_none() {
            let outcome = if job.filter.is_some() {
                BackfillOutcome::Filtered
            } else {
                BackfillOutcome::Copied
            };
            self.note_ending(table, outcome, &job);
        }
        let step = NoticeStep::TableDone { table: table.clone(), rows: job.rows_sent };
        status_log.notice(&job.reason, step);
        if !self.has_job(&job.reason, None) {
            status_log.notice(&job.reason, NoticeStep::Completed);
        }
    }

    pub(super) fn abort_job(
        &mut self,
        table: &TableName,
        cause: String,
        status_log: &mut StatusLog,
    ) {
        let warning = format!("{cause}, so its topic may lack rows");
        let refills = self.refills(table);
        let job = self.drop_job(table, cause, status_log);
        if refills || job.is_some_and(|job| !job.reason.is_requested()) {
            status_log.drift(table, warning);
        }
    }

    pub(super) fn drop_job(
        &mut self,
        table: &TableName,
        cause: String,
        status_log: &mut StatusLog,
    ) -> Option<Job> {
        let was_unawaited = self.state.tables.get(table).is_some_and(|it| it.has_unawaited_writers);
        let job = self.take_job(table)?;
        // One that never began has not changed what an earlier one left in the topic.
        if job.rows_sent > 0 || job.reason.is_first_load() {
            self.note_ending(table, BackfillOutcome::Cancelled, &job);
        }
        if let Some(progress) = self.state.table_mut(table).filter(|_| job.plan.is_none()) {
            progress.has_unawaited_writers =
                was_unawaited || (job.await_writers && !job.reason.is_requested());
        }
        status_log.notice(&job.reason, NoticeStep::Aborted { tables: vec![table.clone()], cause });
        Some(job)
    }

    /// Gives up the job under way, because its filter cannot be used.
    pub(super) fn refuse_job(
        &mut self,
        table: &TableName,
        cause: &str,
        status_log: &mut StatusLog,
    ) {
        let cause = format!("the filter for {table} cannot be used: {cause}");
        if let Some(Job { reason: Reason::Requested(id), .. }) = self.job(table) {
            status_log.refuse_signal(id, cause.clone());
        }
        self.abort_job(table, cause, status_log);
    }

    fn note_ending(&mut self, table: &TableName, outcome: BackfillOutcome, job: &Job) {
        if let Some(progress) = self.state.table_mut(table) {
            progress.last_backfill = Some(LastBackfill { outcome, rows: job.rows_sent });
        }
    }

    fn take_job(&mut self, table: &TableName) -> Option<Job> {
        let TableProgress { jobs, inserts_only_before, has_unawaited_writers, .. } =
            self.state.table_mut(table)?;
        let job = (!jobs.is_empty()).then(|| jobs.remove(0))?;
        *has_unawaited_writers &= !job.await_writers;
        *inserts_only_before = None;
        self.delivered.forget(table);
        self.changed = true;
        self.restart(table);
        Some(job)
    }

    /// Whether any table but `except` has a job for this reason.
    pub(super) fn has_job(&self, reason: &Reason, except: Option<&TableName>) -> bool {
        let has_it = |name: &TableName| {
            let mut jobs = self.state.tables.get(name).into_iter().flat_map(|table| &table.jobs);
            Some(name) != except && jobs.any(|job| job.reason == *reason)
        };
        // A table with work has a window, or is queued for one.
        let has_job = self.windows.keys().chain(self.queue.tables()).any(has_it);
        #[cfg(test)]
        assert_eq!(has_job, self.state.tables.keys().any(has_it));
        has_job
    }
}

fn note_merged(reason: &Reason, table: &TableName, status_log: &mut StatusLog) {
    let cause = "an equal backfill is waiting, and stands for it".to_owned();
    status_log.notice(reason, NoticeStep::Aborted { tables: vec![table.clone()], cause });
}

fn refuse(reason: &Reason, tables: Vec<TableName>, cause: String, status_log: &mut StatusLog) {
    if let Reason::Requested(id) = reason {
        status_log.refuse_signal(id, cause.clone());
    }
    status_log.notice(reason, NoticeStep::Aborted { tables, cause });
}

/// Whether the job has not begun, and will read the whole table. A requested one does not count: it
/// may be filtered, or cancelled without a warning.
fn is_pending_full_read(job: &Job) -> bool {
    job.plan.is_none() && job.partition.is_none() && !job.reason.is_requested()
}
