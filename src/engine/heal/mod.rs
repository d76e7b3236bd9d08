//! Healing: makes a topic equal its tables again, after rows have changed without being logged.
//!
//! Whatever may have done so *marks* the table, in the same commit. A *healer*, which runs outside
//! the engine, then compares the topic with its tables in a *pass*, which many small topics share.
//! Stale and missing rows go through the backfill's window. A *ghost*, a key whose row is gone, is
//! deleted by its bytes, unless it has had a record meanwhile. A mark is cleared only by a pass that
//! began after it and found nothing to mend. A *sweep* is a pass that no mark called for.
//!
//! Nothing of a pass is stored, so after a crash the marks call for another.
//! `docs/contributing/correctness.md` has the rules.

mod ending;
mod requests;
mod run;
mod schedule;
mod steps;
mod watch;

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use super::guard::Guard;
use super::heal_protocol::{ByHealer, Healer, Step};
use super::status_log::StatusLog;
use super::{Output, TableTest, TopicOf};
use crate::model::{Position, Suspicion, TableName};
use run::{Run, Waiting};

/// Lets a migration's other statements come first.
const DEBOUNCE: Duration = Duration::from_secs(1);
/// A table that is created again within this time has been replaced, and not dropped.
const REPLACEMENT_GRACE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub(crate) struct HealSettings {
    /// How often each table is swept; `None` for never.
    pub sweep_interval: Option<Duration>,
    /// A hash of the settings that shape records.
    pub fingerprint: u32,
    /// Whether the user has asked for truncates to be skipped.
    pub keeps_truncated: bool,
    pub watch_bytes: usize,
}

pub(super) struct Healing {
    settings: Option<HealSettings>,
    topic_of: TopicOf,
    deletes_dropped: TableTest,
    runs: ByHealer<Option<Run>>,
    paces: BTreeMap<TableName, Pace>,
    /// When to look for a pass to start.
    look_at: ByHealer<Duration>,
    /// Whether its last pass took tables out of turn.
    has_gone_ahead: ByHealer<bool>,
    /// Where the log ended at the last discovery that marked a table.
    marked_head: Position,
    discoveries_asked: u64,
    discoveries_answered: u64,
    watches: u64,
}

/// When one table may have its next pass.
#[derive(Default)]
struct Pace {
    not_before: Duration,
    /// Until when a table of its name would replace it, if it has left.
    grace_until: Duration,
    /// How many rows its last pass mended, and how many passes in a row got no further.
    mended: Option<u64>,
    setbacks: u32,
    is_large: bool,
}

impl Pace {
    fn healer(&self) -> Healer {
        if self.is_large { Healer::Large } else { Healer::Small }
    }
}

impl Healing {
    pub fn new(
        settings: Option<HealSettings>,
        topic_of: TopicOf,
        deletes_dropped: TableTest,
        status_log: &mut StatusLog,
    ) -> Self {
        for (table, mark) in status_log.status().marks.clone() {
            if settings.is_some() {
                status_log.marked.extend(mark.suspicions.iter().map(|&it| (table.clone(), it)));
            } else if status_log.abandon_mark(&table).is_some() {
                status_log.drift(&table, mark.cause);
            }
        }
        Self {
            settings,
            topic_of,
            deletes_dropped,
            runs: Default::default(),
            paces: BTreeMap::new(),
            look_at: Default::default(),
            has_gone_ahead: Default::default(),
            marked_head: Position::default(),
            discoveries_asked: 0,
            discoveries_answered: 0,
            watches: 0,
        }
    }

    /// Tells the passes under way of the new marks, and gives each marked table a time.
    pub fn take_marks(&mut self, now: Duration, status_log: &mut StatusLog) {
        for (table, suspicion) in mem::take(&mut status_log.marked) {
            for run in self.runs.iter_mut().flatten() {
                let Some(topic) = run.topic_mut(&(self.topic_of)(&table)) else { continue };
                let Some(covered) = topic.tables.get_mut(&table) else { continue };
                covered.later.extend(Guard::LaterMark.holds().then_some(suspicion));
                topic.is_void |= suspicion.voids_deletes() && Guard::VoidDeletes.holds();
            }
            let pace = self
                .paces
                .entry(table)
                .or_insert_with(|| Pace { not_before: now + DEBOUNCE, ..Pace::default() });
            (pace.mended, pace.setbacks) = (None, 0);
            pace.not_before = match suspicion {
                Suspicion::Absent(_) => {
                    pace.grace_until = now + REPLACEMENT_GRACE;
                    pace.grace_until
                }
                Suspicion::Deletes | Suspicion::Cascaded => pace.not_before,
                // These do not recur by themselves, so they need not wait out a rest.
                Suspicion::Asked | Suspicion::DeleteKept => now,
                _ if pace.not_before < now => now + DEBOUNCE,
                _ => pace.not_before,
            };
            let look_at = &mut self.look_at[pace.healer() as usize];
            *look_at = pace.not_before.min(*look_at);
        }
    }

    /// Notes the keys of the records that were emitted last, if a pass watches their topic.
    #[inline]
    pub fn emitted(&mut self, out: &impl Output) {
        self.runs.iter_mut().flatten().for_each(|run| run.watch_last_keys(out));
    }

    pub fn discovery_asked(&mut self) {
        self.discoveries_asked += 1;
    }

    pub fn discovery_answered(&mut self, head: Position, has_marked: bool) {
        self.discoveries_answered = self.discoveries_asked;
        if has_marked {
            self.marked_head = self.marked_head.max(head);
        }
    }

    /// Whether a step waits for a discovery that has yet to be asked for.
    pub fn wants_discovery(&self) -> bool {
        self.runs.iter().flatten().any(|run| {
            matches!(run.waiting, Some(Waiting::Step(Step::Begin(_) | Step::CatchUp(_), asked)) if asked == self.discoveries_asked && Guard::FreshCatalog.holds())
        })
    }
}
