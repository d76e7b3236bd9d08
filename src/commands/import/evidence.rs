//! The records at the topics' ends that Debezium's offset does not vouch for.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::formats::payload;
use crate::format::{DecodeError, Decoder};
use crate::kafka::{Message, Partition, PartitionReader};
use crate::model::{Fault, Gtid, Halt, HaltCode, Position};

/// The id of a message that was logged outside any transaction.
pub(super) const NO_TRANSACTION: u32 = 0;
pub(super) const TRY_LATER: &str = "let Debezium deliver some more changes, then import again";
const FIRST_WINDOW: i64 = 16;
const WINDOW_MAX: i64 = 1 << 16;

/// Tells one record from every other, whichever of the two producers wrote it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub origin: Origin,
    /// Of the topic and the key, or with no key, the row.
    pub row: u64,
    pub is_tombstone: bool,
}

/// Where a record's `source` block says that its change was logged.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Wal { xid: u32, position: Position },
    Binlog { gtid: Gtid, offset: u64, row: u64 },
}

/// Debezium's offset, of either database.
pub(super) trait Vouches {
    fn place(&self, source: &Value) -> Place;
}

pub(super) enum Place {
    Covered,
    Beyond(Origin),
    Unknown,
}

/// The rows of a COPY share their position, so only this tells them apart.
pub(super) fn row_hash(topic: &str, key: Option<&[u8]>, value: impl FnOnce() -> Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    topic.hash(&mut hasher);
    match key {
        // An offline encoder's schema ids are its own.
        Some([0, _, _, _, _, datum @ ..] | datum) => datum.hash(&mut hasher),
        None => payload(&value())["after"].to_string().hash(&mut hasher),
    }
    hasher.finish()
}

#[derive(Default)]
pub(super) struct Evidence {
    /// How many of each are left, and whether any has been found in the log.
    records: HashMap<Identity, (u32, bool)>,
    /// Whether some records do not say where in the log they are from, or are in unknown topics.
    pub is_incomplete: bool,
}

enum Seen {
    /// The offset vouches for it, and so for all before it.
    Covered,
    Beyond(Identity),
    Tombstone,
    /// It has no bearing: it is another connector's, or from an incremental snapshot.
    Unrelated,
    Sourceless,
}

pub(super) struct Witness<'a> {
    pub reader: &'a PartitionReader,
    pub decoder: Decoder,
    pub offset: &'a dyn Vouches,
    pub topic_prefix: &'a str,
}

impl Witness<'_> {
    pub fn gather(&mut self, partitions: &[Partition]) -> Result<Evidence, Fault> {
        let mut evidence = Evidence::default();
        for partition in partitions {
            let mut last = None;
            for seen in self.read_back(partition)? {
                match seen {
                    Seen::Beyond(identity) => evidence.add(*last.insert(identity)),
                    Seen::Tombstone => last
                        .take()
                        .into_iter()
                        .for_each(|delete| evidence.add(Identity { is_tombstone: true, ..delete })),
                    Seen::Sourceless => evidence.is_incomplete = true,
                    Seen::Covered | Seen::Unrelated => last = None,
                }
            }
        }
        Ok(evidence)
    }

    /// The partition's records, from the last one that ends the search.
    fn read_back(&mut self, partition: &Partition) -> Result<Vec<Seen>, Fault> {
        let (mut windows, mut end, mut size) = (Vec::new(), partition.offsets.end, FIRST_WINDOW);
        while end > partition.offsets.start {
            let (start, mut window) = ((end - size).max(partition.offsets.start), Vec::new());
            self.reader.read(partition, start..end, |record| {
                window.push(self.judge(partition, record)?);
                Ok(())
            })?;
            let bound =
                window.iter().rposition(|seen| matches!(seen, Seen::Covered | Seen::Sourceless));
            windows.push(window.split_off(bound.unwrap_or(0)));
            if bound.is_some() {
                break;
            }
            (end, size) = (start, (size * 4).min(WINDOW_MAX));
        }
        Ok(windows.into_iter().rev().flatten().collect())
    }

    fn judge(&mut self, partition: &Partition, record: &Message<'_>) -> Result<Seen, Fault> {
        if record.value().is_none() {
            return Ok(if record.key().is_some() { Seen::Tombstone } else { Seen::Unrelated });
        }
        let mut json = Vec::new();
        self.decoder.write_as_sent(record.value(), &mut json).map_err(|error| match error {
            DecodeError::Registry(fault) => fault,
            DecodeError::Malformed(reason) => {
                let (topic, index, offset) = (&partition.topic, partition.index, record.offset());
                let cause = format!("the record of topic {topic}, partition {index}, offset {offset} cannot be decoded: {reason}");
                Halt::new(HaltCode::UndecodableRecord, cause, "check the registry's URL").into()
            }
        })?;
        let value: Value = serde_json::from_slice(&json).unwrap_or_default();
        let (envelope, source) = (payload(&value), &payload(&value)["source"]);
        if source["name"].as_str().is_some_and(|name| name != self.topic_prefix)
            || source["snapshot"] == "incremental"
        {
            return Ok(Seen::Unrelated);
        } else if envelope["op"] == "r" && source.is_object() {
            return Ok(Seen::Covered);
        }
        Ok(match self.offset.place(source) {
            Place::Covered => Seen::Covered,
            Place::Unknown => Seen::Sourceless,
            Place::Beyond(origin) => {
                let row = row_hash(&partition.topic, record.key(), || value.clone());
                Seen::Beyond(Identity { origin, row, is_tombstone: false })
            }
        })
    }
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
