//! Carries out a healer's steps, between source transactions.

use std::sync::Arc;

use super::watch::Watch;
use super::{Covered, Run, Waiting};
use crate::engine::guard::Guard;
use crate::engine::heal_protocol::{Answer, Healer, Pass, PassTable, Step};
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
            Some(Waiting::Step(Step::End(verdict), _)) => {
                self.end_pass(healer, run, verdict, out.wall_millis());
                return self.seal(out);
            }
            Some(Waiting::Step(step, asked)) if self.is_ready(&step, asked) => {
                let Some(waiting) = self.carry_out(&mut run, step, out)? else {
                    self.postpone(&run, healer);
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
                run.rereading = run.tables.keys().map(|it| self.backfill.rows_to_reread(it)).sum();
                self.healing.watches += 1;
                let bytes = self.healing.settings.as_ref().map_or(1, |it| it.watch_bytes);
                run.watch = Some(Watch::new(bytes, self.healing.watches));
                let (position, unseen) =
                    (Some(self.assembler.frontier()), self.visibility.unseen().clone());
                let checkpoint = Checkpoint { position, unseen, ..self.checkpoint().clone() };
                Some(Waiting::Commit(Answer::CaughtUp(Box::new(checkpoint)), commits))
            }
            Step::Delete { table, ghosts } => {
                if let Some(watch) = run.watch.as_ref().filter(|_| !run.is_void) {
                    self.delete_ghosts(&table, &ghosts, watch, out)?;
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

    fn begin(&mut self, run: &mut Run) -> Option<Pass> {
        self.note_returns(Some(&run.topic));
        self.healing.take_marks(self.now, &mut self.status_log);
        let (status, captured) = (self.status_log.status(), &self.backfill.state().tables);
        let absent = status.marks.keys().filter(|table| !captured.contains_key(table));
        let names =
            captured.keys().chain(absent).filter(|it| (self.healing.topic_of)(it) == run.topic);
        let tables: Vec<_> = names.map(|name| self.pass_table(name, &run.topic)).collect();
        if !tables.iter().all(|table| self.backfill.is_settled(&table.name)) {
            return None;
        }
        for PassTable { name, mark, deletes_dropped, .. } in &tables {
            let drift = status.drift.get(name).filter(|_| mark.has(Suspicion::Asked)).cloned();
            run.tables.insert(
                name.clone(),
                Covered { drift, lists_kept: !deletes_dropped, ..Covered::default() },
            );
        }
        let is_deleted = |table: &TableName| {
            (self.healing.deletes_dropped)(table)
                || run.tables.get(table).is_some_and(|it| !it.lists_kept)
        };
        let kept = self
            .status_log
            .audits()
            .filter(|it| it.kept.topic == run.topic && !is_deleted(&it.table));
        let kept = kept.map(|audit| audit.kept.clone()).collect();
        let altered = self.others_altered(&tables);
        run.altered = altered.iter().map(|it| it.name.clone()).collect();
        // A row that was read before the mark would pass for one that the stream has just written.
        for table in tables.iter().filter(|_| Guard::HealDiscards.holds()) {
            self.discard(&table.name, "a comparison");
        }
        Some(Pass {
            topic: run.topic.clone(),
            tables,
            altered,
            kept,
            protection: self.schemas.protection_now(),
        })
    }

    /// None, unless the pass's own tables have only been altered too.
    fn others_altered(&self, own: &[PassTable]) -> Vec<PassTable> {
        if !own.iter().all(|table| table.mark.is_only_altered()) {
            return Vec::new();
        }
        let others = self.status_log.status().marks.iter().filter(|(name, mark)| {
            mark.is_only_altered()
                && own.iter().all(|it| it.name != **name)
                && self.may_compare(name)
        });
        let others = others.map(|(name, _)| self.pass_table(name, &(self.healing.topic_of)(name)));
        let may_be_unchanged = |it: &PassTable| it.is_captured && !it.has_dropped_columns;
        others.filter(may_be_unchanged).collect()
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
        watch: &Watch,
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
            ghosts.iter().filter(|it| !(watch.may_contain(it.digest) && Guard::GhostWatch.holds()))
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
