//! Which records an event of one table gives.
//!
//! Each kind of record is planned when it first comes up. Where a transform goes by the row, as in
//! picking a topic, there is a plan for each answer that has been seen.

use std::collections::HashMap;
use std::sync::Arc;

use super::frame::Frame;
use super::planner::{Planner, Questions};
use super::program::{Program, Room};
use super::record_time::StampPlan;
use crate::format::debezium::envelope::RecordKind;
use crate::format::debezium::transaction_metadata::Order;
use crate::model::{
    Altered, ChangedRows, Event, EventKind, Fault, Halt, Header, OldRow, Record, Records, Row,
    Stamp, Table, Value,
};
use crate::runtime::since_epoch;

/// Rows can give answers without end, so past this many a table's plans are made afresh.
const RECORD_PLANS_MAX: usize = 1024;

pub(crate) struct Plan {
    pub table: Arc<Table>,
    key_columns: Vec<usize>,
    /// The old and the new key, for telling whether they differ.
    keys: Option<(Program, Program)>,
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

pub(crate) struct RecordPlan {
    pub topic: Arc<str>,
    pub key: Part,
    pub value: Part,
    pub headers: Vec<(Arc<str>, Part)>,
    pub stamp: Option<Box<StampPlan>>,
}

/// A key, value or header.
pub(crate) enum Part {
    Absent,
    Present(Program),
    Nullable { is_null: Program, program: Program },
}

/// Kept from one event to the next, so that none allocates.
#[derive(Default)]
pub(crate) struct Buffers {
    key: Vec<u8>,
    value: Vec<u8>,
    room: Room,
}

impl Buffers {
    /// One huge row must not cost its size for ever.
    pub fn release_excess(&mut self) {
        const KEPT_BYTES_MAX: usize = 4 << 20;
        if self.value.capacity().max(self.room.largest_bytes()) > KEPT_BYTES_MAX {
            let altered = *self.altered();
            *self = Self::default();
            *self.altered() = altered;
        }
    }

    pub fn altered(&mut self) -> &mut Altered {
        &mut self.room.scratch.altered
    }
}

impl Plan {
    pub fn new(
        table: Arc<Table>,
        key_columns: Vec<usize>,
        keys: Option<(Program, Program)>,
    ) -> Self {
        Self {
            table,
            key_columns,
            keys,
            outcomes: Default::default(),
            record_plans: 0,
            has_warned: false,
        }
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
        buffers: &mut Buffers,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        use RecordKind::*;
        let completed;
        let (old, new, mut kinds): (_, _, &[_]) = match event.kind {
            EventKind::Read { row, .. } => (None, Some(row), &[Read]),
            EventKind::Change { rows, .. } => match rows {
                ChangedRows::Insert { new } => (None, Some(new), &[Create]),
                ChangedRows::Delete { old } => (Some(old), None, &[Delete, Tombstone]),
                ChangedRows::Update { old: None, new } => (None, Some(new), &[BareUpdate]),
                ChangedRows::Update { old: Some(old), new } => {
                    completed = new.is_partial().then(|| new.filled_from(&old.row));
                    (Some(old), Some(completed.as_ref().unwrap_or(new)), &[Update])
                }
            },
        };
        let mut frame = Frame::new(event, old, new, since_epoch());
        if let Some((old, new)) = old.zip(new)
            && self.key_text_differs(old, new)
            && self.key_differs(&mut frame, buffers)?
        {
            kinds = &[MovedOut, MovedOutTombstone, MovedIn];
        }
        let mut written = false;
        for &kind in kinds {
            let is_event = |operation| {
                !kind.is_tombstone() && !planner.config.records.skipped.contains(&operation)
            };
            if let Some(order) =
                order.as_deref_mut().filter(|_| kind.operation().is_some_and(is_event))
            {
                frame.order = order.advance();
            }
            written |= self.push(kind, &mut frame, planner, buffers, records)?;
        }
        Ok(written)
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
    fn key_differs(&self, frame: &mut Frame<'_>, buffers: &mut Buffers) -> Result<bool, Halt> {
        let Some((old, new)) = &self.keys else { return Ok(false) };
        old.write(frame, &mut buffers.room, &mut buffers.key)?;
        new.write(frame, &mut buffers.room, &mut buffers.value)?;
        Ok(buffers.key != buffers.value)
    }

    fn push(
        &mut self,
        kind: RecordKind,
        frame: &mut Frame<'_>,
        planner: &mut Planner,
        buffers: &mut Buffers,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        let mut outcome = &self.outcomes[kind as usize];
        while let Outcome::Depends { question, answers } = outcome {
            question.write(frame, &mut buffers.room, &mut buffers.value)?;
            let Some(next) = answers.get(&buffers.value) else { break };
            outcome = next;
        }
        let record = match outcome {
            Outcome::Planned(record) => record.as_deref(),
            _ => {
                let (questions, record) = planner.plan_record(kind, frame, &mut buffers.room)?;
                self.remember(kind, questions, record)
            }
        };
        let Some(record) = record else { return Ok(false) };
        record.write(frame, buffers, records)?;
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

impl RecordPlan {
    #[inline]
    fn write(
        &self,
        frame: &mut Frame<'_>,
        buffers: &mut Buffers,
        records: &mut Records,
    ) -> Result<(), Halt> {
        let Buffers { key, value, room } = buffers;
        let mut headers = Vec::new();
        for (name, part) in &self.headers {
            let value = part.write(frame, room, value)?.map(<[u8]>::to_vec);
            headers.push(Header { name: Arc::clone(name), value });
        }
        let stamp = match &self.stamp {
            Some(plan) => plan.read(frame, room, value)?,
            None => Stamp::default(),
        };
        let key = self.key.write(frame, room, key)?;
        let value = self.value.write(frame, room, value)?;
        records.push(Record { topic: &self.topic, key, value, headers: &headers, stamp });
        Ok(())
    }

    /// For a record that was drafted from constants.
    pub fn write_constant(self, records: &mut Records) -> Result<(), Halt> {
        let header = |(name, part): (_, Part)| Ok(Header { name, value: part.into_constant()? });
        let headers: Vec<_> = self.headers.into_iter().map(header).collect::<Result<_, Halt>>()?;
        let (key, value) = (self.key.into_constant()?, self.value.into_constant()?);
        let (key, value) = (key.as_deref(), value.as_deref());
        let stamp = self.stamp.map(|plan| plan.into_constant()).transpose()?.unwrap_or_default();
        records.push(Record { topic: &self.topic, key, value, headers: &headers, stamp });
        Ok(())
    }
}

impl Part {
    #[inline]
    fn write<'a>(
        &self,
        frame: &mut Frame<'_>,
        room: &mut Room,
        out: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, Halt> {
        let program = match self {
            Self::Absent => return Ok(None),
            Self::Present(program) => program,
            Self::Nullable { is_null, program } => {
                is_null.write(frame, room, out)?;
                if out == b"true" {
                    return Ok(None);
                }
                program
            }
        };
        program.write(frame, room, out)?;
        Ok(Some(out))
    }

    fn into_constant(self) -> Result<Option<Vec<u8>>, Halt> {
        match self {
            Self::Absent => Ok(None),
            Self::Present(program) | Self::Nullable { program, .. } => {
                program.into_constant().map(Some)
            }
        }
    }
}
