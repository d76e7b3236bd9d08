//! The timestamp and partition that a transform takes from a row.

use std::num::NonZeroI64;

use super::frame::Frame;
use super::function::{Operand, OperandWriter};
use super::program::{Program, Workspace};
use crate::model::{Halt, HaltCode, Stamp};
use crate::transform::Node;

pub(crate) struct RecordTimePlan {
    timestamp_millis: Option<Program>,
    partition: Option<Program>,
}

impl RecordTimePlan {
    /// Both nodes are integers. `None` if there is neither.
    pub fn compile(
        timestamp_millis: Option<Node>,
        partition: Option<Node>,
    ) -> Result<Option<Box<Self>>, Halt> {
        let compile = |node: Option<Node>| {
            node.map(|node| Program::compile::<OperandWriter>(&node, b"", b"")).transpose()
        };
        let plan =
            Self { timestamp_millis: compile(timestamp_millis)?, partition: compile(partition)? };
        Ok((plan.timestamp_millis.is_some() || plan.partition.is_some()).then(|| Box::new(plan)))
    }

    /// For a record of constants, which has no timestamp.
    pub fn into_constant(self) -> Result<Stamp, Halt> {
        let encoded = self.partition.map(Program::into_constant).transpose()?;
        let partition = match encoded.as_deref().map(Operand::read) {
            Some(Operand::Integer(partition)) => partition.try_into().ok(),
            _ => None,
        };
        Ok(Stamp { timestamp_millis: None, partition })
    }

    pub fn read(
        &self,
        frame: &mut Frame<'_>,
        workspace: &mut Workspace,
        out: &mut Vec<u8>,
    ) -> Result<Stamp, Halt> {
        let event = frame.event;
        let mut read = |program: &Option<Program>, what: &str, max: i64| {
            let Some(program) = program else { return Ok(None) };
            program.write(frame, workspace, out)?;
            match Operand::read(out) {
                Operand::Null => Ok(None),
                Operand::Integer(number) if (0..=max).contains(&number) => Ok(Some(number)),
                _ => Err(Halt::new(
                    HaltCode::UnrepresentableValue,
                    format!(
                        "a row of {} has a {what} that no Kafka record can have, {}",
                        event.table.name,
                        event.place()
                    ),
                    format!(
                        "take the {what}'s column out of the outbox's settings until that row has passed"
                    ),
                )),
            }
        };
        let millis = read(&self.timestamp_millis, "timestamp", i64::MAX)?;
        let partition = read(&self.partition, "partition", i32::MAX.into())?;
        Ok(Stamp {
            // To librdkafka 0 means now, so the nearest that it can write is 1.
            timestamp_millis: millis.and_then(|millis| NonZeroI64::new(millis.max(1))),
            partition: partition.and_then(|partition| partition.try_into().ok()),
        })
    }
}
