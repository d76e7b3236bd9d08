//! Which records an event of one table gives.

use std::sync::Arc;

use super::frame::Frame;
use super::outcomes::Outcomes;
use super::planner::Planner;
use super::program::Program;
use super::record_plan::{Buffers, Output};
use crate::format::debezium::envelope::{RecordKind, TableTemplates};
use crate::format::debezium::event_metadata::Order;
use crate::model::{
    ChangedRows, Event, EventKind, Fault, Halt, OldRow, Records, Row, Table, Value,
};
use crate::transform::Image;

pub(crate) struct TablePlan {
    pub table: Arc<Table>,
    key_columns: Vec<usize>,
    /// The old and the new key, for telling whether they differ.
    keys: Option<(Program, Program)>,
    /// `None` unless an update that changes none of these is left out.
    shown_columns: Option<Vec<bool>>,
    outcomes: [Outcomes; RecordKind::COUNT],
    has_warned: bool,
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
            let plan = |frame: &mut Frame<'_>| planner.plan_record(kind, frame);
            written |= self.outcomes[kind as usize].write(&mut frame, plan, output, records)?;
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
}
