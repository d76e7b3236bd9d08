//! Which records an event of one table gives.
//!
//! Each kind of record is planned when it first comes up. Where a transform depends on a row's
//! value, as in picking a topic, that value is a question, and each answer seen has its own plan.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::frame::Frame;
use super::planner::{Planner, Questions};
use super::program::Program;
use super::record_plan::{Buffers, Output, RecordPlan};
use crate::format::debezium::envelope::{RecordKind, TableTemplates};
use crate::format::debezium::event_metadata::Order;
use crate::model::{
    ChangedRows, Event, EventKind, Fault, Halt, OldRow, Records, Row, Table, Value,
};
use crate::transform::Image;

/// Rows can give any number of answers, so past this many a table's plans are made afresh.
const RECORD_PLANS_MAX: usize = 1024;

pub(crate) struct TablePlan {
    pub table: Arc<Table>,
    key_columns: Vec<usize>,
    /// The old and the new key, for telling whether they differ.
    keys: Option<(Program, Program)>,
    /// `None` unless an update that changes none of these is left out.
    shown_columns: Option<Vec<bool>>,
    outcomes: [Outcome; RecordKind::COUNT],
    record_plans: usize,
    has_warned: bool,
}

#[derive(Default)]
enum Outcome {
    #[default]
    Unplanned,
    /// `None` if the configuration removes the record.
    Planned(Option<Box<RecordPlan>>),
    Depends {
        question: Program,
        answers: HashMap<Vec<u8>, Outcome>,
    },
}

impl TablePlan {
    /// A plan that has no records yet.
    pub fn new(table: &Arc<Table>, planner: &mut Planner) -> Result<Self, Halt> {
        let mut templates = planner.templates(table)?;
        let mut compile = |image| templates.key(image)?.as_ref().map(Program::question).transpose();
        // A topic that is taken is reported before a key that cannot be compiled.
        let keys = (compile(Image::Before), compile(Image::After));
        let shown_columns =
            planner.config.records.skips_unchanged.then(|| templates.shown_columns());
        let TableTemplates { topic, key_columns, .. } = templates;
        planner.owners.claim(&topic, &table.name)?;
        let (table, keys) = (Arc::clone(table), keys.0?.zip(keys.1?));
        Ok(Self {
            table,
            key_columns,
            keys,
            shown_columns,
            outcomes: Default::default(),
            record_plans: 0,
            has_warned: false,
        })
    }

    pub fn warn_of_zero_dates(&mut self) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "table {} holds a zero or impossible date, which is replaced as \
                 zero.date.handling.mode says; =halt stops instead",
                self.table.name
            );
        }
    }

    /// Whether it gave any record. After an error, `records` may hold some of them.
    pub fn write(
        &mut self,
        event: &Event<'_>,
        mut order: Option<&mut Order>,
        planner: &mut Planner,
        Buffers { output, workspace }: &mut Buffers,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        use RecordKind::*;
        let completed;
        let (old, new, mut kinds): (_, _, &[_]) = match event.kind {
            EventKind::Read { row, .. } => (None, Some(row), &[Read]),
            EventKind::Change { rows, .. } => match rows {
                ChangedRows::Insert { new } => (None, Some(new), &[Create]),
                ChangedRows::Delete { old } if old.row.size_bytes() == 0 => {
                    (None, None, &[BareDelete, BareTombstone])
                }
                ChangedRows::Delete { old } => (Some(old), None, &[Delete, Tombstone]),
                ChangedRows::Update { old: None, new } => (None, Some(new), &[BareUpdate]),
                ChangedRows::Update { old: Some(old), new } => {
                    completed = new.is_partial().then(|| new.filled_from(&old.row));
                    (Some(old), Some(completed.as_ref().unwrap_or(new)), &[Update])
                }
            },
        };
        if old.zip(new).is_some_and(|(old, new)| self.is_skipped(old, new)) {
            return Ok(false);
        }
        let mut frame = Frame::new(event, old, new, planner.dialect, workspace);
        if let Some((old, new)) = old.zip(new)
            && self.key_text_differs(old, new)
            && self.key_differs(&mut frame, output)?
        {
            kinds = &[OldKeyDelete, OldKeyTombstone, NewKeyCreate];
        }
        let mut written = false;
        for &kind in kinds {
            let is_event = |operation| {
                !kind.is_tombstone() && !planner.config.records.skipped.contains(&operation)
            };
            if let Some(order) =
                order.as_deref_mut().filter(|_| kind.operation().is_some_and(is_event))
            {
                frame.metadata.order = order.advance();
            }
            written |= self.push(kind, &mut frame, planner, output, records)?;
        }
        Ok(written)
    }

    #[inline]
    fn is_skipped(&self, old: &OldRow, new: &Row) -> bool {
        self.shown_columns.as_ref().filter(|_| old.whole).is_some_and(|shown| {
            let mut pairs = old.row.values().zip(new.values()).zip(shown);
            pairs.all(|((old, new), is_shown)| !is_shown || old == new)
        })
    }

    /// A key column that the old row lacks is not known to have changed.
    fn key_text_differs(&self, old: &OldRow, new: &Row) -> bool {
        self.key_columns.iter().any(|&index| match old.row.value(index) {
            Value::Unchanged => false,
            Value::Null if !old.whole => false,
            known => known != new.value(index),
        })
    }

    /// Two texts can give one key, as 1.0 and 1.00 do.
    fn key_differs(&self, frame: &mut Frame<'_>, output: &mut Output) -> Result<bool, Halt> {
        let Some((old, new)) = &self.keys else { return Ok(false) };
        old.write(frame, &mut output.key)?;
        new.write(frame, &mut output.value)?;
        Ok(output.key != output.value)
    }

    fn push(
        &mut self,
        kind: RecordKind,
        frame: &mut Frame<'_>,
        planner: &mut Planner,
        output: &mut Output,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        let mut outcome = &self.outcomes[kind as usize];
        while let Outcome::Depends { question, answers } = outcome {
            question.write(frame, &mut output.value)?;
            let Some(next) = answers.get(&output.value) else { break };
            outcome = next;
        }
        let record = match outcome {
            Outcome::Planned(record) => record.as_deref(),
            _ => {
                let (questions, record) = planner.plan_record(kind, frame)?;
                self.remember(kind, questions, record)
            }
        };
        let Some(record) = record else { return Ok(false) };
        record.write(frame, output, records)?;
        Ok(true)
    }

    #[cold]
    fn remember(
        &mut self,
        kind: RecordKind,
        questions: Questions,
        record: Option<RecordPlan>,
    ) -> Option<&RecordPlan> {
        if self.record_plans == RECORD_PLANS_MAX {
            (self.outcomes, self.record_plans) = Default::default();
        }
        self.record_plans += 1;
        let mut outcome = &mut self.outcomes[kind as usize];
        for (question, answer) in questions {
            if !matches!(outcome, Outcome::Depends { .. }) {
                *outcome = Outcome::Depends { question, answers: HashMap::new() };
            }
            let Outcome::Depends { answers, .. } = outcome else { unreachable!("just set") };
            outcome = answers.entry(answer).or_default();
        }
        *outcome = Outcome::Planned(record.map(Box::new));
        let Outcome::Planned(record) = outcome else { unreachable!("just set") };
        record.as_deref()
    }
}
