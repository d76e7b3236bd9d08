//! What every source needs to find where Debezium left off.
//!
//! Debezium's offset is only a lower bound. So a source reads its log on from there, encodes each
//! change as we would send it, and looks for the records in the [`Evidence`]: the records at the
//! topics' ends that the offset does not cover.
//!
//! A place inside a transaction counts records rather than changes, as Debezium can stop between
//! a delete and its tombstone.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};

use serde_json::Value;

use super::{Deliver, SourceEvent};
use crate::config::ConnectorConfig;
use crate::model::{
    Checkpoint, Fault, Halt, HaltCode, PartlyDelivered, Payload, Position, StreamEvent,
};

pub(super) const TRY_LATER: &str = "let Debezium deliver some more changes, then import again";

/// What a source is given once Debezium has stopped.
pub(crate) struct Takeover<'a> {
    /// With the converters that Debezium used.
    pub config: &'a ConnectorConfig,
    pub offset: Option<&'a Value>,
    /// Whether to go by the offset alone where the topics do not show what was delivered.
    pub trusts_offset: bool,
    /// Reads the topics back from their ends, as far as the first record that the offset covers.
    pub read_topics: &'a dyn Fn(&dyn DebeziumOffset) -> Result<Evidence, Fault>,
}

pub(crate) trait DebeziumOffset {
    /// Where a record with this `source` block stands.
    fn place(&self, source: &Value) -> Place;
}

pub(crate) enum Place {
    Covered,
    Beyond(Origin),
    Unknown,
}

/// A hash of where a record's `source` block says that its change was logged.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Origin(u64);

impl Origin {
    pub(super) fn of(coordinates: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        coordinates.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// Tells one record from every other, whichever of the two producers wrote it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub origin: Origin,
    /// Of the topic and the key, or with no key, the row.
    pub row: u64,
    pub is_tombstone: bool,
}

/// A decoded value, without the schema that the JSON converter may have put around it.
pub(crate) fn payload(value: &Value) -> &Value {
    let is_wrapped =
        value.as_object().is_some_and(|fields| fields.len() == 2 && fields.contains_key("schema"));
    value.get("payload").filter(|_| is_wrapped).unwrap_or(value)
}

/// The rows of a bulk load can share their position, so only this tells them apart.
pub(crate) fn row_hash<'a>(
    topic: &str,
    key: impl Into<Payload<'a>>,
    value: impl FnOnce() -> Value,
) -> u64 {
    let mut hasher = DefaultHasher::new();
    topic.hash(&mut hasher);
    // An offline encoder's schema ids are its own.
    match key.into().without_id() {
        Some(datum) => datum.hash(&mut hasher),
        None => payload(&value())["after"].to_string().hash(&mut hasher),
    }
    hasher.finish()
}

#[derive(Default)]
pub(crate) struct Evidence {
    /// How many of each are left, and whether any has been found in the log.
    records: HashMap<Identity, (u32, bool)>,
    /// Whether some records do not say where in the log they are from, or are in unknown topics.
    pub is_incomplete: bool,
}

impl Evidence {
    pub fn add(&mut self, identity: Identity) {
        self.records.entry(identity).or_default().0 += 1;
    }

    /// Whether a topic has this record.
    pub fn take(&mut self, identity: &Identity) -> bool {
        let Some((left @ 1.., is_found)) = self.records.get_mut(identity) else { return false };
        (*left, *is_found) = (*left - 1, true);
        true
    }

    /// How many have not been found in the log. Debezium's own repeats do not count.
    pub fn unexplained(&self) -> usize {
        self.records.values().filter(|(_, is_found)| !is_found).count()
    }

    pub fn require_explained(&self) -> Result<(), Halt> {
        match self.unexplained() {
            0 => Ok(()),
            count => Err(Halt::new(
                HaltCode::Takeover,
                format!(
                    "the topics hold {count} records that do not follow on from Debezium's offset: its task ended with gaps in \
                     what it had sent, or this configuration gives other keys than Debezium's"
                ),
                format!(
                    "{TRY_LATER}; if that does not help, compare `rowferry preview` with `rowferry tail`"
                ),
            )),
        }
    }
}

/// Where Debezium left off.
pub(super) struct ResumePoint {
    pub position: Position,
    pub last_commit: Option<Position>,
    pub partly_delivered: Option<PartlyDelivered>,
}

impl ResumePoint {
    pub fn apply(self, checkpoint: &mut Checkpoint) {
        checkpoint.position = Some(self.position);
        checkpoint.last_commit = self.last_commit;
        checkpoint.partly_delivered = self.partly_delivered;
    }
}

/// Gives `each` the events of the stream that `start` begins, until it breaks off. Returns the
/// stream, which is still running.
pub(super) fn read_ahead<R>(
    start: impl FnOnce(Deliver) -> Result<R, Fault>,
    mut each: impl FnMut(StreamEvent) -> Result<ControlFlow<()>, Fault>,
) -> Result<R, Fault> {
    let (sender, inbox) = mpsc::channel();
    let running = start(Arc::new(move |event| drop(sender.send(event))))?;
    for event in inbox {
        match event {
            SourceEvent::Stream(events, _lease) => {
                for event in events {
                    if each(event)?.is_break() {
                        return Ok(running);
                    }
                }
            }
            SourceEvent::Failed(fault) => return Err(fault),
            _ => {}
        }
    }
    Err(Halt::internal("the stream ended without a word").into())
}

/// Debezium's offset, unless it has none or a snapshot is under way.
pub(super) fn require_streaming(offset: Option<&Value>) -> Result<&Value, Halt> {
    let (cause, remedy) = match offset {
        Some(offset) if !is_mid_snapshot(offset) => return Ok(offset),
        Some(_) => {
            ("Debezium is in the middle of a snapshot", "let Debezium finish it, then import again")
        }
        None => (
            "Connect has stored no offset for the connector",
            "let Debezium deliver a change and store its offset, then import again",
        ),
    };
    Err(Halt::new(HaltCode::Takeover, cause, remedy))
}

pub(crate) fn is_mid_snapshot(offset: &Value) -> bool {
    let is_complete =
        offset["snapshot_completed"] == true || offset["last_snapshot_record"] == true;
    (is_snapshot(offset) && !is_complete)
        || offset.get("incremental_snapshot_collections").is_some()
}

pub(super) fn is_snapshot(offset: &Value) -> bool {
    !matches!(offset["snapshot"], Value::Null | Value::Bool(false))
}
