//! The pipeline's calls to its monitor.

use std::time::Duration;

use super::health::Concerns;
use super::liveness::Phase;
use super::{Counts, LostTopic, Monitor, Record};
use crate::compare::Meter;
use crate::engine::{Commit, Recovered};
use crate::kafka::LostTopics;
use crate::model::{Amendable, Fault, LogUse, Position, State, Status};
use crate::runtime::now_millis;
use crate::source::SpillArea;

impl Monitor {
    /// Each thread that calls a server does this first.
    pub(in crate::pipeline) fn adopt_thread(&self) {
        self.waits.adopt_thread();
    }

    pub(in crate::pipeline) fn position(&self) -> Option<Position> {
        self.lock().liveness.position
    }

    pub(in crate::pipeline) fn starting(&self) {
        let (now, mut record) = (now_millis(), self.lock());
        record.liveness.enter(Phase::Starting, now);
        (record.halt, record.unwatched, record.poller.polled_at) = (None, None, now);
        record.epoch += 1;
    }

    pub(in crate::pipeline) fn streaming(
        &self,
        Recovered { checkpoint, state, status, audits, .. }: &Recovered,
    ) {
        let (now, mut record) = (now_millis(), self.lock());
        let position = checkpoint.position.unwrap_or_default();
        record.is_finished = false;
        record.liveness.resumed(position, checkpoint.caught_up_at_millis, now);
        (record.next_halt, record.backfill_moved_at) = (None, now);
        record.lost_topics.clear();
        record.epoch += 1;
        record.checkpoint.clone_from(checkpoint);
        record.take_up(state, status, audits);
    }

    pub(in crate::pipeline) fn healing_meter(&self) -> Meter {
        self.lock().meter.clone()
    }

    pub(in crate::pipeline) fn finished(&self) {
        let mut record = self.lock();
        (record.is_finished, record.log) = (true, LogUse::default());
    }

    pub(in crate::pipeline) fn retrying(&self, fault: &Fault) {
        let mut record = self.lock();
        record.liveness.retrying(fault.to_string(), now_millis());
        record.totals.retries += 1;
    }

    pub(in crate::pipeline) fn tick(&self, idle_frontier: Option<Position>) {
        let (now, liveness) = (now_millis(), &mut self.lock().liveness);
        liveness.tick(now, || self.blocked(now));
        idle_frontier.into_iter().for_each(|frontier| liveness.idles_at(frontier, now));
    }

    pub(in crate::pipeline) fn probing(&self) {
        self.lock().liveness.probing(now_millis());
    }

    pub(in crate::pipeline) fn probed(&self, head: Position) {
        let (now, mut record) = (now_millis(), self.lock());
        record.liveness.probed(head, now);
        (record.next_halt, record.poller.polled_at) = (None, now);
    }

    pub(in crate::pipeline) fn saw_log(&self, log: LogUse) {
        self.lock().log = log;
        self.raise_alarm();
    }

    pub(in crate::pipeline) fn watch_spill(&self, area: SpillArea) {
        self.lock().spill = Some(area);
    }

    pub(in crate::pipeline) fn saw_status(&self, status: &Status) {
        self.lock().concerns = Concerns::of(status);
    }

    pub(in crate::pipeline) fn saw_topics(&self, lost: &LostTopics) {
        let record = &mut *self.lock();
        record.lost_topics = LostTopic::among(&record.config, record.backfills.tables(), lost);
    }

    pub(in crate::pipeline) fn delivered_part(&self) {
        self.lock().liveness.delivered_part(now_millis());
    }

    /// `state` has had the commit's amendments.
    pub(in crate::pipeline) fn committed(
        &self,
        commit: &Commit,
        state: &State,
        counts: Counts,
        took: Duration,
    ) {
        let Commit { checkpoint, status, audits, .. } = commit;
        let (now, record) = (now_millis(), &mut *self.lock());
        let position = checkpoint.position.unwrap_or_default();
        record.liveness.committed(position, checkpoint.caught_up_at_millis, now);
        record.totals.committed.add(counts);
        record.totals.commit_seconds.observe(took.as_secs_f64());
        record.checkpoint.clone_from(checkpoint);
        record.last_commit = Some(took);
        let Record { backfills, healing, .. } = record;
        for amendment in &commit.state {
            let is_same = |table| backfills.has(table) == state.tables.contains_key(table);
            if !amendment.tables.as_ref().is_some_and(|tables| tables.iter().all(is_same)) {
                healing.shown = None;
            }
            backfills.follow(amendment, state);
            record.backfill_moved_at = now;
        }
        if let Some(amendment) = status {
            healing.status.amend(amendment);
            record.concerns = Concerns::of(&healing.status);
        }
        healing.shown.take_if(|_| status.is_some() || !audits.is_empty());
        healing.audits.extend(audits.iter().map(|audit| (audit.table.clone(), audit.clone())));
    }
}
