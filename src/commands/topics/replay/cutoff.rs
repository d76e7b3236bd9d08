//! Where a replay stops.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::commands::topics::bounds::Offsets;
use crate::format::{Change, Datum, DecodeError, Decoder, POSITION_FIELDS};
use crate::kafka::Message;
use crate::model::{Halt, Position};

#[derive(Serialize, Deserialize)]
pub(crate) enum AsOf {
    Now,
    /// Inclusive.
    Offsets(Offsets),
    /// Milliseconds since 1970, inclusive.
    Time(i64),
    Position(Position),
}

/// Finds each partition's first record that is past the [`AsOf`].
pub(super) struct Cutoff<'a> {
    topic: &'a str,
    as_of: &'a AsOf,
    /// By partition: whether records have said where they are from, and the last one's transaction.
    transactions: HashMap<i32, Option<[Option<u64>; 2]>>,
}

impl<'a> Cutoff<'a> {
    pub fn new(topic: &'a str, as_of: &'a AsOf) -> Self {
        Self { topic, as_of, transactions: HashMap::new() }
    }

    pub fn admits(
        &mut self,
        decoder: &Decoder,
        record: &Message<'_>,
        change: &Change<'_>,
    ) -> Result<Result<bool, Halt>, DecodeError> {
        let text = |datum: Option<Datum<'_>>| datum.map(|datum| decoder.to_text(datum)).transpose();
        let number = |text: Option<String>| text?.parse::<u64>().ok();
        let is_tombstone = record.value().is_none();
        Ok(Ok(match (self.as_of, change.source) {
            (AsOf::Now | AsOf::Offsets(_), _) => true,
            // It goes with the delete before it.
            (_, None) if is_tombstone && self.transactions.contains_key(&record.partition()) => {
                true
            }
            (AsOf::Time(millis), None) => record.timestamp_millis() <= Some(*millis),
            (AsOf::Time(millis), Some(source)) => {
                self.transactions.insert(record.partition(), None);
                let [time] = decoder.pick(source, ["ts_ms"])?;
                text(time)?.and_then(|time| time.parse().ok()) <= Some(*millis)
            }
            (AsOf::Position(_), None) if is_tombstone => true,
            (AsOf::Position(_), None) => return Ok(Err(self.no_position())),
            (AsOf::Position(Position { offset: limit, .. }), Some(source)) => {
                let [sequence, xid, position] = decoder.pick(source, POSITION_FIELDS)?;
                let Some(position) = number(text(position)?) else {
                    return Ok(Err(self.no_position()));
                };
                let sequence = text(sequence)?.and_then(|text| serde_json::from_str(&text).ok());
                let previous_commit = sequence.and_then(|[first, _]: [_; 2]| number(first));
                let xid = number(text(xid)?).filter(|&xid| xid != 0 && !change.is("r"));
                let own = Some([previous_commit, xid]);
                let continues = self.transactions.insert(record.partition(), own) == Some(own);
                match xid {
                    // A row that was read is as it was at its position.
                    None => position <= *limit,
                    // No record says where its transaction commits: only that it is after these two.
                    Some(_) => continues || (position < *limit && previous_commit < Some(*limit)),
                }
            }
        }))
    }

    fn no_position(&self) -> Halt {
        let [.., field] = POSITION_FIELDS;
        let cause = format!("the records of topic {} have no source.{field}", self.topic);
        Halt::bad_config(cause, "use --to-offset or --to-time")
    }
}
