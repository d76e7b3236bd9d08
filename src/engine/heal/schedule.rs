//! Picks the topics for each healer's next pass.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Healing, Pace, Run};
use crate::engine::heal_protocol::Healer;
use crate::engine::{Engine, Output, Request};
use crate::model::{Absence, Mark, Suspicion, SweepPace, TableName};

/// How often to look again at marks that wait for a backfill, or for another healer.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A healer takes as many as it can. The limit keeps the stream from waiting while they are listed.
const OFFERED_TABLES_MAX: usize = 4096;
/// A cause that has marked more tables than this may only have put them in doubt.
const FEW_TABLES: usize = 8;
const SWEEP_LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// Leaves a new connector to its backfill and its backlog.
const FIRST_SWEEP_DELAY: Duration = Duration::from_secs(3600);
/// The rest after a sweep that a crash ends.
const BROKEN_SWEEP_REST_MILLIS: u64 = 60_000;

impl Healing {
    pub fn wake_at(&self) -> Option<Duration> {
        self.settings.as_ref()?;
        self.runs
            .iter()
            .zip(self.look_at)
            .filter(|(run, _)| run.is_none())
            .map(|(_, at)| at)
            .min()
            .filter(|&at| at < Duration::MAX)
    }

    fn is_under_way(&self, table: &TableName) -> bool {
        self.runs.iter().flatten().any(|run| run.place_of(&(self.topic_of)(table)).is_some())
    }
}

impl Engine {
    /// At a start: marks the tables whose records were written under other settings.
    pub(in crate::engine) fn mark_reconfigured(&mut self) {
        let Some(settings) = &self.healing.settings else { return };
        let (stored, fingerprint) = (self.status_log.status().settings, settings.fingerprint);
        if stored == Some(fingerprint) {
            return;
        }
        self.status_log.status_mut().settings = Some(fingerprint);
        let has_whole_history = self.backfill.state().has_whole_history;
        let tables = self.backfill.state().tables.keys();
        for table in
            tables.filter(|it| stored.is_some() && (self.schemas.knows(it) || !has_whole_history))
        {
            self.status_log.mark(table, Suspicion::Settings, "the connector's settings changed");
        }
        let dropped = self.status_log.audits().filter_map(|audit| match audit.absence {
            Some(absence @ Absence::Dropped(_)) => Some((audit.table.clone(), absence)),
            _ => None,
        });
        for (table, absence) in
            Vec::from_iter(dropped.filter(|it| (self.healing.deletes_dropped)(&it.0)))
        {
            self.status_log.mark(&table, Suspicion::Absent(absence), "it was dropped");
        }
    }

    pub(in crate::engine) fn start_passes(&mut self, out: &mut impl Output) {
        if self.healing.settings.is_none() {
            return;
        }
        self.healing.take_marks(self.now, &mut self.status_log);
        for healer in Healer::ALL {
            let index = healer as usize;
            if self.healing.runs[index].is_some() || self.healing.look_at[index] > self.now {
                continue;
            }
            let next = match healer {
                Healer::Small => self.next_marked(healer, OFFERED_TABLES_MAX),
                Healer::Large => self.next_marked(healer, 1),
                Healer::Sweep => self.next_swept(out.wall_millis()).map(|table| vec![table]),
            };
            match next {
                Ok(tables) => {
                    let topics = tables.iter().map(|table| (self.healing.topic_of)(table));
                    self.healing.runs[index] = Some(Run::new(topics, self.now, out.wall_millis()));
                    out.request(Request::Heal(healer, Box::new(self.checkpoint().clone())));
                }
                Err(look_at) => self.healing.look_at[index] = look_at,
            }
        }
    }

    /// The marked tables that have waited longest, or else when to look again. Every other pass
    /// goes to those whose cause few share, so that they do not wait for a comparison of all.
    fn next_marked(&mut self, healer: Healer, count: usize) -> Result<Vec<TableName>, Duration> {
        let unpaced = Pace::default();
        let (mut marked, mut sharing) = (Vec::new(), BTreeMap::<_, usize>::new());
        for (table, Mark { cause, .. }) in &self.status_log.status().marks {
            let pace = self.healing.paces.get(table).unwrap_or(&unpaced);
            marked.extend((pace.healer() == healer).then_some((pace.not_before, table, cause)));
            *sharing.entry(cause).or_default() += 1;
        }
        marked.sort();
        let due = marked.iter().take_while(|it| it.0 <= self.now);
        let is_rare = |it: &&(_, _, _)| sharing[it.2] <= FEW_TABLES;
        let may_go_ahead = !self.healing.has_gone_ahead[healer as usize];
        let rare = due.clone().filter(|it| may_go_ahead && is_rare(it));
        let ahead = self.offer(rare.map(|it| it.1), count);
        let has_gone_ahead = !ahead.is_empty();
        let tables = if has_gone_ahead { ahead } else { self.offer(due.map(|it| it.1), count) };
        self.healing.has_gone_ahead[healer as usize] = has_gone_ahead;
        match marked.first() {
            _ if !tables.is_empty() => Ok(tables),
            Some((time, ..)) => Err((self.now + LOOK_INTERVAL).max(*time)),
            None => Err(Duration::MAX),
        }
    }

    fn offer<'a>(&self, due: impl Iterator<Item = &'a TableName>, count: usize) -> Vec<TableName> {
        let ready = due.filter(|table| self.may_compare(table)).enumerate();
        // A pass discards the reads of each table that it is offered, and may get to only the first.
        let ready = ready.filter(|(rank, table)| *rank == 0 || !self.backfill.has_reads(table));
        ready.take(count).map(|it| it.1.clone()).collect()
    }

    /// The table that has gone longest without a comparison, if it is due one.
    fn next_swept(&mut self, now_millis: i64) -> Result<TableName, Duration> {
        let interval =
            self.healing.settings.as_ref().and_then(|it| it.sweep_interval).ok_or(Duration::MAX)?;
        let first = SweepPace { since_millis: now_millis, rest_millis: None };
        let stored = self.status_log.status().sweep;
        let pace = stored.unwrap_or_else(|| *self.status_log.status_mut().sweep.insert(first));
        // A clock that was set back must not put sweeps off.
        let age = |millis: i64| Duration::from_millis(now_millis.abs_diff(millis));
        let rest = pace.rest_millis.map_or(FIRST_SWEEP_DELAY.min(interval), Duration::from_millis);
        let later = self.now + SWEEP_LOOK_INTERVAL.min(interval);
        if age(pace.since_millis) < rest {
            return Err(later.min(self.now + rest - age(pace.since_millis)));
        }
        let status = self.status_log.status();
        let compared_at = |table| self.status_log.audit(table).and_then(|it| it.compared_at_millis);
        let due = self.backfill.state().tables.keys().filter(|&table| {
            compared_at(table).is_none_or(|at| age(at) >= interval)
                && !status.drift.contains_key(table)
                && !status.marks.contains_key(table)
                && self.healing.paces.get(table).is_none_or(|pace| pace.not_before <= self.now)
                && self.may_compare(table)
        });
        let table = due.min_by_key(|table| compared_at(table)).ok_or(later)?.clone();
        self.status_log.status_mut().sweep =
            Some(SweepPace { rest_millis: Some(BROKEN_SWEEP_REST_MILLIS), ..first });
        Ok(table)
    }

    fn may_compare(&self, table: &TableName) -> bool {
        self.backfill.is_settled(table) && !self.healing.is_under_way(table)
    }
}
