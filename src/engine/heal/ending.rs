//! What the end of a pass does to its tables' marks, audits and drift.

use std::mem;
use std::time::Duration;

use super::DEBOUNCE;
use super::run::{Covered, Run, RunTopic};
use crate::engine::heal_protocol::{Healer, Outcome, Verdict, Verdicts};
use crate::engine::{Engine, Report};
use crate::model::{Kept, Mark, Suspicion, SweepPace, TableName};

/// A table that is marked again and again is compared for a fifth of the time at most.
const REST_PER_PASS: u32 = 4;
/// A sweep reads for 2% of the time at most.
const REST_PER_SWEEP: u32 = 49;
/// About what a pass costs the database beside its read.
const PASS_OVERHEAD: Duration = Duration::from_millis(100);
/// After so many repairs in a row that leave as many rows wrong, a person has to look.
const SETBACKS_MAX: u32 = 2;
const DELAY_DOUBLINGS_MAX: u32 = 8;

impl Engine {
    pub(super) fn end_pass(
        &mut self,
        healer: Healer,
        mut run: Run,
        mut verdicts: Verdicts,
        now_millis: i64,
    ) {
        self.healing.look_at = [self.now; Healer::ALL.len()];
        if healer == Healer::Sweep {
            let read_for: Duration = verdicts.values().map(|it| it.read_for).sum();
            let rest = (read_for + PASS_OVERHEAD) * REST_PER_SWEEP;
            let rest_millis = Some(u64::try_from(rest.as_millis()).unwrap_or(u64::MAX));
            self.status_log.status_mut().sweep =
                Some(SweepPace { since_millis: now_millis, rest_millis });
        }
        let share = (self.now - run.started) / verdicts.len().max(1) as u32;
        let (tables, rest) = (self.tables_of(&run), DEBOUNCE.max(share * REST_PER_PASS));
        for (place, (topic, tables)) in run.take_topics().into_iter().zip(tables).enumerate() {
            if let Some(verdict) = verdicts.remove(&place) {
                self.end_topic((topic, tables), verdict, rest, (run.started_at_millis, now_millis));
            }
        }
    }

    /// `present` has the topic's tables as they are now.
    fn end_topic(
        &mut self,
        (topic, present): (RunTopic, Vec<TableName>),
        Verdict { outcome, kept, .. }: Verdict,
        rest: Duration,
        times: (i64, i64),
    ) {
        let RunTopic { name, mut tables, is_void, rereading } = topic;
        let outcome = match outcome {
            Outcome::Postponed(reason) => {
                self.status_log.report(Report::Postponed { topic: name, reason });
                return self.postpone(present, !tables.is_empty());
            }
            Outcome::Large => {
                for table in tables.into_keys() {
                    self.healing.paces.entry(table).or_default().is_large = true;
                }
                return;
            }
            // Rows that the stream has only just left incomplete are no sign of a repair that fails.
            Outcome::Mended(rows) => Outcome::Mended(rows.saturating_sub(rereading)),
            other => other,
        };
        if tables.is_empty() {
            tables.extend(present.into_iter().map(|it| (it, Covered::default())));
        }
        for (table, covered) in tables {
            let mark = self.status_log.status().marks.get(&table).cloned().unwrap_or_default();
            let recurs = is_void || mark.has(Suspicion::Deletes) || outcome == Outcome::Mended(0);
            let pace = self.healing.paces.entry(table.clone()).or_default();
            pace.not_before =
                pace.not_before.max(self.now + if recurs { rest } else { Duration::ZERO });
            if is_void {
                continue;
            }
            if let Some(kept) = &kept {
                self.list_kept(&table, kept, &covered);
            }
            self.settle(&table, mark, covered, &outcome, (kept.is_some(), times));
        }
    }

    /// Tries a topic's tables again later, and ever more seldom.
    pub(super) fn postpone(&mut self, tables: Vec<TableName>, has_begun: bool) {
        for table in tables {
            let pace = self.healing.paces.entry(table).or_default();
            // Only a pass that has begun has cost more than a connection.
            pace.setbacks += u32::from(has_begun || pace.setbacks < 3);
            let delay = DEBOUNCE * (1 << (pace.setbacks - 1).min(DELAY_DOUBLINGS_MAX));
            (pace.not_before, pace.mended) = (pace.not_before.max(self.now + delay), None);
        }
    }

    fn list_kept(&mut self, table: &TableName, kept: &Kept, covered: &Covered) {
        let audit = self.status_log.audit_mut(table);
        audit.former_topics.remove(&kept.topic);
        if audit.kept.rows > 0 && audit.kept.topic != kept.topic {
            audit.former_topics.insert(mem::take(&mut audit.kept).topic);
        }
        let newly_kept = kept.rows.saturating_sub(audit.kept.rows);
        audit.kept =
            if covered.lists_kept && kept.rows > 0 { kept.clone() } else { Kept::default() };
        (audit.keeps_extra_rows, audit.has_baseline) = (false, true);
        if newly_kept > 0 && covered.lists_kept {
            self.status_log.report(Report::Kept { table: table.clone(), rows: kept.rows });
        }
    }

    fn settle(
        &mut self,
        table: &TableName,
        mark: Mark,
        covered: Covered,
        outcome: &Outcome,
        (has_listed, (began_millis, now_millis)): (bool, (i64, i64)),
    ) {
        let is_marked = !mark.suspicions.is_empty();
        let is_captured = self.backfill.state().tables.contains_key(table);
        let pace = self.healing.paces.entry(table.clone()).or_default();
        let stalled =
            Outcome::Differs("its rows still differ after they were sent again".to_owned());
        let outcome = match *outcome {
            Outcome::Mended(rows @ 1..) if covered.later.is_empty() => {
                let is_setback = pace.mended.replace(rows).is_some_and(|earlier| rows >= earlier);
                pace.setbacks = if is_setback { pace.setbacks + 1 } else { 0 };
                if pace.setbacks >= SETBACKS_MAX { &stalled } else { outcome }
            }
            _ => {
                (pace.mended, pace.setbacks) = (None, 0);
                outcome
            }
        };
        let mut next =
            Mark { cause: mark.cause.clone(), suspicions: covered.later, ..Mark::default() };
        if *outcome != Outcome::Unneeded || !is_marked || mark.has_dropped_rows() {
            let audit = self.status_log.audit_mut(table);
            audit.absence = mark
                .absence()
                .filter(|_| covered.lists_kept)
                .or(audit.absence.filter(|_| covered.lists_kept));
            audit.keeps_extra_rows |=
                is_captured && covered.lists_kept && !has_listed && mark.has_dropped_rows();
            (audit.compared_at_millis, audit.obstacle) = (Some(now_millis), None);
        }
        match outcome {
            Outcome::Unneeded | Outcome::Large | Outcome::Postponed(_) => {}
            Outcome::Equal => {
                let audit = self.status_log.audit_mut(table);
                audit.equal_at_millis = Some(began_millis);
                audit.is_dismissed &= !mark.has(Suspicion::Asked);
                covered.drift.iter().for_each(|drift| self.status_log.clear_drift(table, drift));
                if is_marked && next.suspicions.is_empty() {
                    self.status_log.report(Report::Equal { table: table.clone() });
                }
            }
            Outcome::Mended(_) | Outcome::Resent => {
                let requests = [Suspicion::Asked, Suspicion::DeleteKept]
                    .into_iter()
                    .filter(|&it| mark.has(it));
                let absence = mark.absence().filter(|_| !covered.lists_kept).map(Suspicion::Absent);
                next.suspicions.extend(requests.chain(absence).chain([Suspicion::Repaired]));
                if !is_marked {
                    next.cause = "a comparison found rows that differ".to_owned();
                }
            }
            Outcome::Differs(reason) | Outcome::Incomparable(reason) => {
                let audit = self.status_log.audit_mut(table);
                audit.obstacle = Some(reason.clone());
                let is_suspect = |it: &Suspicion| {
                    it.removes_rows() || it.changes_any_row() || *it == Suspicion::DeleteKept
                };
                let is_known_wrong = matches!(outcome, Outcome::Differs(_)) && !audit.is_dismissed;
                if is_known_wrong || mark.suspicions.iter().any(is_suspect) {
                    let origin = if is_marked { &mark.cause } else { "it differs from its topic" };
                    // A sweep or a request tells nothing new of how the difference came about.
                    let earlier = self.status_log.status().drift.get(table).map(|it| &it.cause);
                    let is_repeat = !is_marked || mark.has(Suspicion::Asked);
                    let cause = match earlier.filter(|it| is_repeat && it.ends_with(reason)) {
                        Some(earlier) => earlier.clone(),
                        None => format!("{origin}; that cannot be healed, as {reason}"),
                    };
                    self.status_log.drift_again(table, &cause);
                }
            }
        }
        if !next.suspicions.is_empty() {
            self.status_log.edit(table).marks.insert(table.clone(), next);
        } else if is_marked {
            self.status_log.edit(table).marks.remove(table);
        }
    }
}
