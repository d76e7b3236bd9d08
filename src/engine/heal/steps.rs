//! Carries out a healer's steps, between source transactions.

use std::sync::Arc;

use super::run::{Covered, Run, RunTopic, Waiting};
use super::watch::Watch;
use crate::engine::guard::Guard;
use crate::engine::heal_protocol::{Answer, Healer, Pass, PassTable, PassTopic, Step};
use crate::engine::stream::boundary::NO_TRANSACTION;
use crate::engine::{Engine, Output};
use crate::model::{
    Absence, Audit, ChangedRows, Checkpoint, Column, EventKind, Fault, Ghost, OldRow, Position,
    Row, Suspicion, Table, TableName,
};

impl Engine {
    pub(in crate::engine) fn receive_step(&mut self, healer: Healer, step: Step) {
        if let Some(run) = &mut self.healing.runs[healer as usize] {
            run.waiting = Some(Waiting::Step(step, self.healing.discoveries_asked));
        }
    }

    #[inline]
    pub(in crate::engine) fn take_steps(&mut self, out: &mut impl Output) -> Result<(), Fault> {
        for healer in Healer::ALL {
            if self.healing.runs[healer as usize].as_ref().is_some_and(|run| run.waiting.is_some())
            {
                self.take_step(healer, out)?;
            }
        }
        Ok(())
    }

    fn take_step(&mut self, healer: Healer, out: &mut impl Output) -> Result<(), Fault> {
        self.healing.take_marks(self.now, &mut self.status_log);
        let Some(mut run) = self.healing.runs[healer as usize].take() else { return Ok(()) };
        let mut waiting = match run.waiting.take() {
            Some(Waiting::Step(Step::End(verdicts), _)) => {
                self.end_pass(healer, run, verdicts, out.wall_millis());
                return self.seal(out);
            }
            Some(Waiting::Step(step, asked)) if self.is_ready(&step, asked) => {
                let Some(waiting) = self.carry_out(&mut run, step, out)? else {
                    self.healing.look_at[healer as usize] = self.now;
                    out.answer(healer, Answer::Abandoned);
                    return self.seal(out);
                };
                self.seal(out)?;
                Some(waiting)
            }
            other => other,
        };
        if let Some(Waiting::Keys(table, keys)) = &mut waiting {
            while keys.pop_if(|key| !self.backfill.is_rereading(table, key)).is_some() {}
        }
        match waiting {
            Some(Waiting::Keys(_, keys)) if keys.is_empty() => out.answer(healer, Answer::Done),
            Some(Waiting::Commit(answer, commits)) if self.batch.durable_commits() >= commits => {
                out.answer(healer, answer)
            }
            other => run.waiting = other,
        }
        self.healing.runs[healer as usize] = Some(run);
        Ok(())
    }

    fn is_ready(&self, step: &Step, discoveries_asked: u64) -> bool {
        let is_current = |position: Position| {
            // A discovery can mark a table while changes from before the statement are still to come.
            let position = position.max(self.healing.marked_head);
            (self.assembler.frontier() >= position || !Guard::HealCaughtUp.holds())
                && (self.healing.discoveries_answered > discoveries_asked
                    || !Guard::FreshCatalog.holds())
        };
        match step {
            Step::Begin(position) | Step::CatchUp(position) => is_current(*position),
            Step::Delete { .. } => self.batch.has_room_for_chunk(),
            Step::Reread { table, keys } => self.backfill.has_room_to_reread(table, keys.len()),
            Step::ReadAll(_) | Step::End(_) => true,
        }
    }

    /// `None` if the pass cannot go on.
    fn carry_out(
        &mut self,
        run: &mut Run,
        step: Step,
        out: &mut impl Output,
    ) -> Result<Option<Waiting>, Fault> {
        let commits = match Guard::HealCommitted.holds() {
            true => self.batch.commits_with_sealed(),
            false => 0,
        };
        let done = Waiting::Commit(Answer::Done, 0);
        Ok(match step {
            Step::Begin(_) => {
                self.begin(run).map(|pass| Waiting::Commit(Answer::Begun(Box::new(pass)), commits))
            }
            Step::CatchUp(_) => {
                for RunTopic { tables, rereading, .. } in &mut run.topics {
                    *rereading = tables.keys().map(|it| self.backfill.rows_to_reread(it)).sum();
                }
                self.healing.watches += 1;
                let bytes = self.healing.settings.as_ref().map_or(1, |it| it.watch_bytes);
                run.watch = Some(Watch::new(bytes, self.healing.watches));
                let (position, unseen) =
                    (Some(self.assembler.frontier()), self.visibility.unseen().clone());
                let checkpoint = Checkpoint { position, unseen, ..self.checkpoint().clone() };
                Some(Waiting::Commit(Answer::CaughtUp(Box::new(checkpoint)), commits))
            }
            Step::Delete { table, ghosts } => {
                let place = run.place_of(&(self.healing.topic_of)(&table.name));
                let place = place.filter(|&place| !run.topics[place].is_void);
                if let Some((watch, place)) = run.watch.as_ref().zip(place) {
                    self.delete_ghosts(&table, &ghosts, |key| watch.may_contain(place, key), out)?;
                }
                Some(done)
            }
            Step::Reread { table, keys } => {
                self.backfill.reread(&table, keys.iter().cloned(), &mut self.status_log);
                Some(Waiting::Keys(table, keys))
            }
            Step::ReadAll(table) => {
                self.backfill.repair(&table, &mut self.status_log);
                Some(done)
            }
            Step::End(_) => None,
        })
    }

    /// Puts off each topic that has a table whose backfill is under way. `None` if that leaves none.
    fn begin(&mut self, run: &mut Run) -> Option<Pass> {
        self.note_returns(|topic| run.place_of(topic).is_some());
        self.healing.take_marks(self.now, &mut self.status_log);
        let (tables, mut topics) = (self.tables_of(run), Vec::new());
        for (RunTopic { name, .. }, tables) in run.take_topics().into_iter().zip(tables) {
            if !tables.iter().all(|table| self.backfill.is_settled(table)) {
                self.postpone(tables, false);
                continue;
            }
            let tables = Vec::from_iter(tables.iter().map(|table| self.pass_table(table, &name)));
            let covered = tables.iter().map(|it| (it.name.clone(), self.cover(it))).collect();
            run.add(RunTopic { name: name.clone(), tables: covered, ..RunTopic::default() });
            // A row that was read before the mark would pass for one that the stream has just written.
            for table in tables.iter().filter(|_| Guard::HealDiscards.holds()) {
                self.discard(&table.name, "a comparison");
            }
            topics.push(PassTopic { name, tables, kept: Vec::new() });
        }
        for Audit { table, kept, .. } in self.status_log.audits() {
            let Some(place) = run.place_of(&kept.topic) else { continue };
            let is_deleted = (self.healing.deletes_dropped)(table)
                || run.topics[place].tables.get(table).is_some_and(|it| !it.lists_kept);
            topics[place].kept.extend((!is_deleted).then(|| kept.clone()));
        }
        (!topics.is_empty()).then(|| Pass { topics, protection: self.schemas.protection_now() })
    }

    /// The captured or marked tables of each of the pass's topics.
    pub(super) fn tables_of(&self, run: &Run) -> Vec<Vec<TableName>> {
        let (marks, captured) = (&self.status_log.status().marks, &self.backfill.state().tables);
        let absent = marks.keys().filter(|table| !captured.contains_key(table));
        let mut tables = vec![Vec::new(); run.topics.len()];
        for table in captured.keys().chain(absent) {
            if let Some(place) = run.place_of(&(self.healing.topic_of)(table)) {
                tables[place].push(table.clone());
            }
        }
        tables
    }

    fn cover(&self, PassTable { name, mark, deletes_dropped, .. }: &PassTable) -> Covered {
        let drift = self.status_log.status().drift.get(name).filter(|_| mark.has(Suspicion::Asked));
        Covered { drift: drift.cloned(), lists_kept: !deletes_dropped, ..Covered::default() }
    }

    fn pass_table(&self, name: &TableName, topic: &str) -> PassTable {
        let (state, audit) = (self.backfill.state(), self.status_log.audit(name));
        let audited = |fact: fn(&Audit) -> bool| audit.is_some_and(fact);
        let mark = self.status_log.status().marks.get(name).cloned().unwrap_or_default();
        let (is_asked, has_drifted) =
            (mark.has(Suspicion::Asked), self.status_log.has_drifted(name));
        let has_baseline = state.has_whole_history || audited(|it| it.has_baseline);
        PassTable {
            name: name.clone(),
            is_captured: state.tables.contains_key(name),
            accepted: self.schemas.accepted(name).cloned(),
            deletes_dropped: mark.has(Suspicion::DeleteKept)
                || ((self.healing.deletes_dropped)(name)
                    && mark.absence() != Some(Absence::Uncaptured)),
            has_dropped_rows: mark.has_dropped_rows()
                || audit.is_some_and(|it| it.keeps_extra_rows || it.former_topics.contains(topic)),
            has_dropped_columns: audited(|it| it.has_dropped_columns),
            has_unknown_past: !has_baseline || (has_drifted && !is_asked),
            may_lack_rows: !is_asked && (has_drifted || audited(|it| it.is_dismissed)),
            mark,
        }
    }

    fn delete_ghosts(
        &mut self,
        described: &Arc<Table>,
        ghosts: &[Ghost],
        may_be_written: impl Fn(u64) -> bool,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        let table = match self.schemas.accepted(&described.name) {
            Some(accepted) => accepted.clone(),
            None => self.resolve(described)?,
        };
        let key_of = |table: &Table| -> Vec<Column> {
            table.key.iter().filter_map(|&it| table.columns.get(it).cloned()).collect()
        };
        let (old, new) = (key_of(&table), key_of(described));
        let has_same_key = old.len() == new.len()
            && old
                .iter()
                .zip(&new)
                .all(|(old, new)| old.name == new.name && old.kind.is_same_as(&new.kind));
        let micros = out.wall_millis().saturating_mul(1000);
        for ghost in
            ghosts.iter().filter(|it| !(may_be_written(it.digest) && Guard::GhostWatch.holds()))
        {
            let columns = ghost.columns.as_ref().filter(|_| has_same_key);
            let row = columns.map_or_else(|| Row::from_iter([]), |key| table.key_row(key));
            let rows = ChangedRows::Delete { old: OldRow { row, whole: false } };
            let kind = EventKind::Change { xid: NO_TRANSACTION, rows: &rows };
            out.delete_ghost(&self.event_at_frontier(&table, kind, micros), ghost)?;
            self.batch.add_record(2 * ghost.key.0.len() + rows.size_bytes());
        }
        Ok(())
    }
}
