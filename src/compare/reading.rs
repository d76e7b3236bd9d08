//! Shared by all that read a whole topic: the order of records, undecodable ones, and output.

use std::io;
use std::time::Duration;

use super::buckets::take;
use crate::format::DecodeError;
use crate::kafka::{Message, Spans};
use crate::model::{Fault, Halt, HaltCode};

pub(crate) const POLL_TIMEOUT: Duration = Duration::from_millis(100);
pub(crate) const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

/// A record's partition, offset and timestamp, which order it among those of its topic.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub partition: i32,
    pub offset: i64,
    millis: i64,
}

impl Place {
    pub fn of(record: &Message<'_>) -> Self {
        let millis = record.timestamp_millis().unwrap_or_default();
        Self { partition: record.partition(), offset: record.offset(), millis }
    }

    /// A key is in two partitions once their number has been raised, and then only time can tell.
    pub fn is_before(self, other: Self) -> bool {
        match self.partition == other.partition {
            true => self.offset < other.offset,
            false => self.millis < other.millis,
        }
    }

    pub fn write(self, entry: &mut Vec<u8>) {
        entry.extend(self.partition.to_ne_bytes());
        entry.extend(self.offset.to_ne_bytes());
        entry.extend(self.millis.to_ne_bytes());
    }

    pub fn read(entry: &mut &[u8]) -> Self {
        let partition = i32::from_ne_bytes(take(entry));
        let offset = i64::from_ne_bytes(take(entry));
        Self { partition, offset, millis: i64::from_ne_bytes(take(entry)) }
    }
}

/// Counts the records that cannot be decoded. They are left out, and make the outcome an error.
#[derive(Default)]
pub(crate) struct Undecodable(pub u64);

impl Undecodable {
    /// Logs and counts a malformed record. A registry's failure would hit every record, and is
    /// returned.
    pub fn note(&mut self, topic: &str, place: Place, error: DecodeError) -> Result<(), Fault> {
        let Place { partition, offset, .. } = place;
        let what = format!(
            "cannot decode the record at topic {topic}, partition {partition}, offset {offset}"
        );
        match error {
            DecodeError::Malformed(why) => {
                self.0 += 1;
                tracing::error!("{what}: {why}");
                Ok(())
            }
            DecodeError::Registry(Fault::Halt(halt)) => {
                let cause = format!("{what}: {}", halt.cause());
                Err(Halt::new(halt.code(), cause, halt.remedy()).into())
            }
            DecodeError::Registry(fault) => Err(fault),
        }
    }

    /// The outcome of a command that prints. A stop, or a closed pipe, is no error.
    pub fn conclude(&self, topic: &str, outcome: Result<(), Fault>) -> Result<(), Halt> {
        match outcome {
            Ok(()) | Err(Fault::Stopped) if self.0 == 0 => Ok(()),
            Ok(()) | Err(Fault::Stopped) => Err(Halt::new(
                HaltCode::UndecodableRecord,
                format!("{} of the records in topic {topic} cannot be decoded", self.0),
                "check that the schema registry is the one that they were written with, and that \
                 nothing else writes to the topic",
            )),
            Err(fault) => Err(fault.into_halt()),
        }
    }
}

pub(crate) fn unwritable(error: io::Error) -> Fault {
    // The reader has closed the pipe, as `head` does.
    if error.kind() == io::ErrorKind::BrokenPipe {
        return Fault::Stopped;
    }
    let cause = format!("the output cannot be written: {error}");
    Halt::new(HaltCode::Disk, cause, "send it somewhere that has room").into()
}

pub(crate) fn offsets_in(spans: &Spans) -> u64 {
    spans.values().map(|span| u64::try_from(span.end - span.start).unwrap_or(0)).sum()
}
