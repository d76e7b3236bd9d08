//! The compiled programs that write one kind of record: its key, value, headers and timestamp.

use std::num::NonZeroI64;
use std::sync::Arc;

use super::frame::{Frame, Workspace};
use super::function::Operand;
use super::program::Program;
use crate::model::{Altered, Event, EventKind, Halt, HaltCode, Header, Record, Records, Stamp};

pub(crate) struct RecordPlan {
    pub topic: Arc<str>,
    pub key: Part,
    pub value: Part,
    pub headers: Vec<(Arc<str>, Part)>,
    pub schema_headers: SchemaHeaders,
    /// Integers, if a transform sets them.
    pub timestamp_millis: Option<Program>,
    pub partition: Option<Program>,
    /// The key as it was before each time that it was widened, with its schema's headers.
    pub former_keys: Vec<(Program, Vec<Header>)>,
    pub is_compactable: bool,
}

/// The headers with the schemas' ids, if the converters put them there: the key's, then the value's.
pub(crate) struct SchemaHeaders {
    pub all: Vec<Header>,
    pub of_key: usize,
}

impl SchemaHeaders {
    /// Those of the parts that are not null, after the record's `own`.
    #[inline]
    fn after<'a>(
        &'a self,
        own: &'a mut Vec<Header>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> &'a [Header] {
        let start = if key.is_some() { 0 } else { self.of_key };
        let headers = &self.all[start..if value.is_some() { self.all.len() } else { self.of_key }];
        if own.is_empty() {
            return headers;
        }
        own.extend_from_slice(headers);
        own
    }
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
    pub output: Output,
    pub workspace: Workspace,
}

#[derive(Default)]
pub(crate) struct Output {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

const KEPT_BYTES_MAX: usize = 4 << 20;

impl Buffers {
    /// A buffer that grew after a huge value would hold that twice.
    #[inline]
    pub fn make_room(&mut self, row_bytes: usize) {
        if row_bytes > KEPT_BYTES_MAX {
            self.output.value = Vec::with_capacity(row_bytes + KEPT_BYTES_MAX);
        }
    }

    /// One huge row must not cost its size for ever.
    pub fn release_excess(&mut self) {
        if self.output.value.capacity().max(self.workspace.largest_bytes()) > KEPT_BYTES_MAX {
            let altered = *self.altered();
            *self = Self::default();
            *self.altered() = altered;
        }
    }

    pub fn altered(&mut self) -> &mut Altered {
        &mut self.workspace.scratch.altered
    }
}

impl RecordPlan {
    #[inline]
    pub fn write(
        &self,
        frame: &mut Frame<'_>,
        Output { key, value }: &mut Output,
        records: &mut Records,
    ) -> Result<(), Halt> {
        let mut headers = Vec::new();
        for (name, part) in &self.headers {
            let value = part.write(frame, value)?.map(<[u8]>::to_vec);
            headers.push(Header { name: Arc::clone(name), value });
        }
        let mut stamp = Stamp { is_compactable: self.is_compactable, ..Stamp::default() };
        if let Some(program) = &self.timestamp_millis {
            program.write(frame, value)?;
            let millis = checked_number(value, "timestamp", i64::MAX, frame.event)?;
            // To librdkafka 0 means now, so the nearest that it can write is 1.
            stamp.timestamp_millis = millis.and_then(|millis| NonZeroI64::new(millis.max(1)));
        }
        if let Some(program) = &self.partition {
            program.write(frame, value)?;
            let partition = checked_number(value, "partition", i32::MAX.into(), frame.event)?;
            stamp.partition = partition.and_then(|partition| partition.try_into().ok());
        }
        let (key, value) = (self.key.write(frame, key)?, self.value.write(frame, value)?);
        let record = Record {
            topic: &self.topic,
            key,
            value,
            headers: self.schema_headers.after(&mut headers, key, value),
            stamp,
            partition_key: None,
        };
        match self.former_keys.is_empty() {
            true => records.push(record),
            false => self.push_widened(record, frame, records),
        }
        Ok(())
    }

    /// A wider key has the same value under another schema, and so other bytes. Compaction goes by
    /// bytes, a sink goes by value, and neither has an order between partitions. So a row stays in
    /// the partition of its first bytes, and when it is healed, a tombstone for those precedes it.
    #[cold]
    fn push_widened(&self, record: Record<'_>, frame: &mut Frame<'_>, records: &mut Records) {
        // A value that a former type cannot hold has never had its bytes.
        let write = |(program, headers): &(Program, Vec<Header>)| {
            let mut key = Vec::new();
            program.write(frame, &mut key).ok().map(|()| (key, headers.clone()))
        };
        let keys = Vec::from_iter(self.former_keys.iter().filter_map(write));
        let record = Record { partition_key: keys.first().map(|(key, _)| &key[..]), ..record };
        let is_healed_row =
            frame.workspace.is_healing && matches!(frame.event.kind, EventKind::Read { .. });
        for (key, headers) in
            keys.iter().filter(|(key, _)| is_healed_row && record.key != Some(key))
        {
            records.push(Record { key: Some(key), value: None, headers, ..record });
        }
        records.push(record);
    }

    /// For a record whose template has only constants.
    pub fn write_constant(self, records: &mut Records) -> Result<(), Halt> {
        let header = |(name, part): (_, Part)| {
            Ok(Header { name, value: part.constant()?.map(<[u8]>::to_vec) })
        };
        let mut headers: Vec<_> =
            self.headers.into_iter().map(header).collect::<Result<_, Halt>>()?;
        let (key, value) = (self.key.constant()?, self.value.constant()?);
        let mut stamp = Stamp::default();
        if let Some(program) = &self.timestamp_millis
            && let Operand::Integer(millis) = Operand::read(program.constant()?)
        {
            stamp.timestamp_millis = NonZeroI64::new(millis.max(1));
        }
        if let Some(program) = &self.partition
            && let Operand::Integer(partition) = Operand::read(program.constant()?)
        {
            stamp.partition = partition.try_into().ok();
        }
        records.push(Record {
            topic: &self.topic,
            key,
            value,
            headers: self.schema_headers.after(&mut headers, key, value),
            stamp,
            partition_key: None,
        });
        Ok(())
    }
}

/// The timestamp or partition that a transform took from a row; `None` for a null.
fn checked_number(
    operand: &[u8],
    what: &str,
    max: i64,
    event: &Event,
) -> Result<Option<i64>, Halt> {
    match Operand::read(operand) {
        Operand::Null => Ok(None),
        Operand::Integer(number) if (0..=max).contains(&number) => Ok(Some(number)),
        _ => {
            let (table, place) = (&event.table.name, event.place());
            Err(Halt::new(
                HaltCode::UnrepresentableValue,
                format!("a row of {table} has a {what} that no Kafka record can have, {place}"),
                format!(
                    "take the {what}'s column out of the outbox's settings until that row has passed"
                ),
            ))
        }
    }
}

impl Part {
    #[inline]
    fn write<'a>(
        &self,
        frame: &mut Frame<'_>,
        out: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, Halt> {
        let program = match self {
            Self::Absent => return Ok(None),
            Self::Present(program) => program,
            Self::Nullable { is_null, program } => {
                is_null.write(frame, out)?;
                if out == b"true" {
                    return Ok(None);
                }
                program
            }
        };
        program.write(frame, out)?;
        Ok(Some(out))
    }

    pub fn constant(&self) -> Result<Option<&[u8]>, Halt> {
        match self {
            Self::Absent => Ok(None),
            Self::Present(program) | Self::Nullable { program, .. } => program.constant().map(Some),
        }
    }
}
