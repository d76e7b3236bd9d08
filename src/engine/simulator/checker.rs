//! Reads each commit as it lands, with the database's log beside it. It uses none of the engine.
//!
//! A cursor walks the log. A change record must be the next write that the topic is owed, and a
//! commit must leave the cursor between transactions, exactly at its checkpoint. So each change
//! comes once and in order, and no checkpoint is ahead of its records. Only a checkpoint that says
//! that a transaction is split may leave the cursor inside it, after just the changes that it counts.

use std::collections::{BTreeMap, BTreeSet};

use super::broker::{Entry, Record};
use super::coverage::Coverage;
use super::database::{Database, Logged, PARTITIONS, Step, Write};
use super::setup::Setup;
use super::signals::{Ask, Signals, keys_in, next_offset};
use super::topic::Topic;
use super::{Violation, wire};
use crate::engine::Recovered;
use crate::model::{Notice, NoticeStep, Reason, SplitTransaction};

pub(super) struct Checker {
    pub topics: Vec<Topic>,
    transaction: usize,
    step: usize,
    /// The next step of each split transaction, by its name, as a failover can move it in the log.
    parked: BTreeMap<String, usize>,
    /// The positions of changes that were withheld, and have not been forwarded.
    withheld: BTreeSet<u64>,
    truncated: BTreeSet<usize>,
    /// A table that is found empty is done at once, so its topic equals it only when the stream
    /// has delivered what emptied it: from this position on.
    pub found_empty_at: Vec<u64>,
    /// The reason of each backfill that has been announced and has not ended, by table.
    announced: Vec<Vec<Reason>>,
    /// How often each request has been started or refused, and those that the log has carried.
    answered: BTreeMap<usize, usize>,
    logged_signals: Vec<usize>,
    pub coverage: Coverage,
}

impl Checker {
    pub fn new(setup: &Setup, database: &Database) -> Self {
        let backfill = &setup.settings.backfill;
        let topics = database.tables.iter().map(|table| {
            let loading = backfill.existing_rows || table.setup.late;
            Topic::new(
                table.setup,
                &table.visible,
                loading,
                backfill.whole_rows,
                setup.settings.healing.is_some(),
            )
        });
        Self {
            topics: topics.collect(),
            transaction: 0,
            step: 0,
            parked: BTreeMap::new(),
            withheld: BTreeSet::new(),
            truncated: BTreeSet::new(),
            found_empty_at: vec![0; setup.tables.len()],
            announced: vec![Vec::new(); setup.tables.len()],
            answered: BTreeMap::new(),
            logged_signals: Vec::new(),
            coverage: Coverage::default(),
        }
    }

    /// `stored` is what a restart would find once this commit has landed.
    pub fn commit(
        &mut self,
        records: &[Entry],
        stored: &Recovered,
        log: &[Logged],
        signals: &Signals,
    ) -> Result<(), Violation> {
        for (stream_sent, record) in records {
            match *record {
                Record::Change { table, position, old, new } => {
                    self.pass_through(*stream_sent, log)?;
                    if self.topics[table].withholds() {
                        ensure!(self.withheld.remove(&position), "{record:?} was not withheld");
                        self.coverage.count("withheld change forwarded");
                    } else {
                        let write = self.next_owed(u64::MAX, log);
                        ensure!(
                            write.is_some_and(|write| write.position == position),
                            "{record:?} came where {write:?} was due"
                        );
                    }
                    self.topics[table].changed(old, new)?;
                }
                Record::Read { table, tuple } => {
                    self.stand_at(*stream_sent, log)?;
                    let topic = &mut self.topics[table];
                    let again = !topic.setup.is_keyed() && !topic.loading;
                    self.coverage.count_if(again, "keyless table read again");
                    topic.read(tuple)?;
                }
                Record::Gone { table, key } => {
                    self.stand_at(*stream_sent, log)?;
                    let names_it = |ask: &Ask| {
                        matches!(*ask, Ask::Repair { table: own, keys }
                            if own == table && keys_in(keys).any(|own| own == key))
                    };
                    ensure!(signals.asked.iter().any(names_it), "{record:?} was not asked for");
                    self.coverage.count("deleted by a repair");
                    self.topics[table].gone(key)?;
                }
                Record::Ghost { table, key } => {
                    self.stand_at(*stream_sent, log)?;
                    self.coverage.count("ghost deleted");
                    self.topics[table].delete_ghost(key)?;
                }
                Record::Notice(ref notice) => {
                    match stored.checkpoint.split.is_empty() {
                        true => self.stand_at(*stream_sent, log)?,
                        false => self.pass_through(*stream_sent, log)?,
                    }
                    self.notice(notice, signals)?;
                }
            }
        }
        let position = stored.checkpoint.position.unwrap().offset;
        self.pass_through(position, log)?;
        self.park(&stored.checkpoint.split, log)?;
        self.stand_at(position, log)?;
        self.check_signals(stored, signals)?;
        for (name, progress) in &stored.state.tables {
            let table = wire::index(name);
            let announced = &self.announced[table];
            ensure!(
                progress.jobs.iter().map(|job| &job.reason).eq(announced),
                "the backfills of {name} are not the announced ones, {announced:?}"
            );
            let (drift, is_marked) =
                (stored.status.drift.get(name), stored.status.marks.contains_key(name));
            let drifted = drift.is_some();
            // Rows that go on changing with no sign do need a person.
            ensure!(
                drift.is_none_or(|it| !it.cause.contains("still differ"))
                    || self.topics[table].has_silent_changes,
                "healing gave {name} up"
            );
            let topic = &mut self.topics[table];
            if signals.asked.contains(&Ask::Cancel { table }) {
                topic.forget_ghosts();
            }
            self.coverage.count_if(topic.check_repairs(&progress.repairs)?, "repair settled");
            ensure!(
                drifted || !(topic.lacking || (self.truncated.contains(&table) && !is_marked)),
                "{name} has drifted, and the status does not say so"
            );
            let is_discovered = progress.lineage.as_ref().is_some_and(|it| {
                it.filled_columns >= topic.catalog.filled_columns
                    && it.partitions.len() as u32 <= PARTITIONS - topic.catalog.dropped_partitions
            });
            let may_differ = topic.is_dirty
                && (is_marked || drifted || !is_discovered || topic.has_silent_changes);
            if !progress.has_work() && position >= self.found_empty_at[table] && !may_differ {
                ensure!(!topic.loading, "{name} is done without a first load");
                self.coverage.count_if(topic.is_dirty, "healed");
                topic.check_equal()?;
            }
        }
        Ok(())
    }

    fn check_signals(&self, stored: &Recovered, signals: &Signals) -> Result<(), Violation> {
        let read =
            signals.topic[..next_offset(&stored.checkpoint)].iter().chain(&self.logged_signals);
        let requests = read.filter(|&&id| matches!(signals.asked[id], Ask::Backfill { .. }));
        let once: BTreeMap<_, _> = requests.map(|&id| (id, 1)).collect();
        ensure!(once == self.answered, "requests {once:?} were answered as {:?}", self.answered);
        Ok(())
    }

    fn notice(&mut self, notice: &Notice, signals: &Signals) -> Result<(), Violation> {
        let Notice { reason, step } = notice;
        let request_id = |reason: &Reason| match reason {
            Reason::Requested(id) => id.parse::<usize>().ok(),
            _ => None,
        };
        let request = request_id(reason);
        if let (NoticeStep::Aborted { tables, .. }, Some(id)) = (step, request)
            && let [table] = &tables[..]
            && !self.announced[wire::index(table)].contains(reason)
        {
            let waiting = self.announced[wire::index(table)].iter().skip(1).filter_map(request_id);
            let mut asks = waiting.map(|other| &signals.asked[other]);
            let is_merged = asks.any(|ask| *ask == signals.asked[id]);
            ensure!(is_merged, "{notice:?} was dropped with no equal one waiting");
            *self.answered.entry(id).or_default() += 1;
            return Ok(());
        }
        let (name, done) = match step {
            NoticeStep::TableDone { table, .. } => (table, true),
            NoticeStep::Aborted { tables, .. } if !tables.is_empty() => (&tables[0], false),
            NoticeStep::Started { tables } | NoticeStep::Aborted { tables, .. } => {
                tables.iter().for_each(|t| self.announced[wire::index(t)].push(reason.clone()));
                request.into_iter().for_each(|id| *self.answered.entry(id).or_default() += 1);
                return Ok(());
            }
            NoticeStep::Paused | NoticeStep::Resumed | NoticeStep::Completed => {
                self.coverage.count_if(*step == NoticeStep::Paused, "paused");
                return Ok(());
            }
        };
        let table = wire::index(name);
        ensure!(self.announced[table].first() == Some(reason), "{notice:?} was never started");
        self.announced[table].remove(0);
        self.coverage.count_if(done && *reason == Reason::Repair, "repaired");
        let topic = &mut self.topics[table];
        topic.backfill_ended();
        if !done && request.is_none() {
            ensure!(signals.asked.contains(&Ask::Cancel { table }), "{notice:?} was not asked for");
            self.coverage.count("cancelled");
            topic.lacking = true;
        }
        let was_whole =
            request.is_some_and(|id| signals.asked[id] == Ask::Backfill { table, filter: None });
        topic.lacking &= !(done && was_whole && topic.setup.is_keyed());
        Ok(())
    }

    /// Moves the cursor to `position`, which no record may have gone beyond.
    fn stand_at(&mut self, position: u64, log: &[Logged]) -> Result<(), Violation> {
        self.pass_through(position, log)?;
        let is_beyond = log[..self.transaction].last().is_some_and(|last| last.commit >= position);
        ensure!(self.step == 0 && !is_beyond, "records go beyond position {position}");
        Ok(())
    }

    /// If the transaction at the cursor is split, goes to its stored place and sets it aside.
    fn park(&mut self, splits: &[SplitTransaction], log: &[Logged]) -> Result<(), Violation> {
        let Some(logged) = log.get(self.transaction) else { return Ok(()) };
        let is_own = |split: &&SplitTransaction| {
            split.global_id.as_ref().map(|id| id.parse().unwrap()) == logged.gtid
                && (split.global_id.is_some() || split.commit.offset == logged.commit)
        };
        let Some(split) = splits.iter().find(is_own) else { return Ok(()) };
        let is_change = |step: &&Step| {
            matches!(step, Step::Truncate(_) | Step::Write(Write { published: true, .. }))
        };
        let changes = |steps: usize| logged.steps[..steps].iter().filter(is_change).count() as u64;
        self.unpark(logged);
        ensure!(changes(self.step) <= split.changes(), "records go beyond {split:?}");
        while changes(self.step) < split.changes() {
            let lost = self.take_step(logged);
            ensure!(lost.is_none(), "{split:?} was reached without {lost:?}");
        }
        self.parked.insert(name(logged), std::mem::take(&mut self.step));
        Ok(())
    }

    fn unpark(&mut self, logged: &Logged) {
        if self.step == 0 && !self.parked.is_empty() {
            self.step = self.parked.remove(&name(logged)).unwrap_or(0);
        }
    }

    fn pass_through(&mut self, position: u64, log: &[Logged]) -> Result<(), Violation> {
        let lost = self.next_owed(position, log);
        ensure!(lost.is_none(), "position {position} was reached without {lost:?}");
        Ok(())
    }

    /// Walks the transactions that commit before `position`, until a write that needs a record.
    fn next_owed(&mut self, position: u64, log: &[Logged]) -> Option<Write> {
        loop {
            let logged = log.get(self.transaction).filter(|logged| logged.commit < position)?;
            self.unpark(logged);
            if self.step == logged.steps.len() {
                self.logged_signals.extend(logged.steps.iter().filter_map(|step| match step {
                    Step::Signal(id) => Some(id),
                    _ => None,
                }));
                (self.transaction, self.step) = (self.transaction + 1, 0);
            } else if let Some(write) = self.take_step(logged) {
                return Some(write);
            }
        }
    }

    /// Gives the step if it is a write that needs a record.
    fn take_step(&mut self, logged: &Logged) -> Option<Write> {
        self.step += 1;
        match logged.steps[self.step - 1] {
            Step::Signal(_) => {}
            Step::Truncate(table) => {
                self.topics[table].truncated();
                self.truncated.extend((!self.topics[table].is_dirty).then_some(table));
            }
            Step::Unlogged(table, sign) => self.topics[table].unlogged(sign),
            Step::Write(write) => {
                let topic = &mut self.topics[write.table];
                topic.written(&write);
                if write.published && topic.withholds() {
                    self.coverage.count("change withheld");
                    self.withheld.insert(write.position);
                } else if write.published && !topic.leaves_out(&write) {
                    return Some(write);
                }
            }
        }
        None
    }
}

fn name(logged: &Logged) -> String {
    logged.gtid.map_or(logged.commit.to_string(), |gtid| gtid.to_string())
}
