//! The compiled programs that write one kind of record: its key, value, headers and timestamp.

use std::sync::Arc;

use super::frame::Frame;
use super::program::{Program, Workspace};
use super::record_time::RecordTimePlan;
use crate::model::{Altered, Halt, Header, Record, Records, Stamp};

pub(crate) struct RecordPlan {
    pub topic: Arc<str>,
    pub key: Part,
    pub value: Part,
    pub headers: Vec<(Arc<str>, Part)>,
    pub time: Option<Box<RecordTimePlan>>,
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
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub workspace: Workspace,
}

impl Buffers {
    /// One huge row must not cost its size for ever.
    pub fn release_excess(&mut self) {
        const KEPT_BYTES_MAX: usize = 4 << 20;
        if self.value.capacity().max(self.workspace.largest_bytes()) > KEPT_BYTES_MAX {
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
        buffers: &mut Buffers,
        records: &mut Records,
    ) -> Result<(), Halt> {
        let Buffers { key, value, workspace } = buffers;
        let mut headers = Vec::new();
        for (name, part) in &self.headers {
            let value = part.write(frame, workspace, value)?.map(<[u8]>::to_vec);
            headers.push(Header { name: Arc::clone(name), value });
        }
        let stamp = match &self.time {
            Some(plan) => plan.read(frame, workspace, value)?,
            None => Stamp::default(),
        };
        let key = self.key.write(frame, workspace, key)?;
        let value = self.value.write(frame, workspace, value)?;
        records.push(Record { topic: &self.topic, key, value, headers: &headers, stamp });
        Ok(())
    }

    /// For a record whose template has only constants.
    pub fn write_constant(self, records: &mut Records) -> Result<(), Halt> {
        let header = |(name, part): (_, Part)| Ok(Header { name, value: part.into_constant()? });
        let headers: Vec<_> = self.headers.into_iter().map(header).collect::<Result<_, Halt>>()?;
        let (key, value) = (self.key.into_constant()?, self.value.into_constant()?);
        let (key, value) = (key.as_deref(), value.as_deref());
        let stamp = self.time.map(|plan| plan.into_constant()).transpose()?.unwrap_or_default();
        records.push(Record { topic: &self.topic, key, value, headers: &headers, stamp });
        Ok(())
    }
}

impl Part {
    #[inline]
    fn write<'a>(
        &self,
        frame: &mut Frame<'_>,
        workspace: &mut Workspace,
        out: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, Halt> {
        let program = match self {
            Self::Absent => return Ok(None),
            Self::Present(program) => program,
            Self::Nullable { is_null, program } => {
                is_null.write(frame, workspace, out)?;
                if out == b"true" {
                    return Ok(None);
                }
                program
            }
        };
        program.write(frame, workspace, out)?;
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
