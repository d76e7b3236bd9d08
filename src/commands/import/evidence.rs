//! Reads the records at the topics' ends that Debezium's offset does not cover.

use serde_json::Value;

use crate::format::{DecodeError, Decoder};
use crate::kafka::{Message, Partition, PartitionReader};
use crate::model::{Fault, Halt, HaltCode};
use crate::source::takeover::{DebeziumOffset, Evidence, Identity, Place, payload, row_hash};

const FIRST_WINDOW: i64 = 16;
const WINDOW_MAX: i64 = 1 << 16;

enum Seen {
    /// The offset covers it, and so all before it.
    Covered,
    Beyond(Identity),
    Tombstone,
    /// It has no bearing: it is another connector's, or from an incremental snapshot.
    Unrelated,
    Sourceless,
}

pub(super) struct EvidenceReader<'a> {
    pub reader: &'a PartitionReader,
    pub decoder: Decoder,
    pub offset: &'a dyn DebeziumOffset,
    pub topic_prefix: &'a str,
}

impl EvidenceReader<'_> {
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
                window.push(self.classify(partition, record)?);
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

    fn classify(&mut self, partition: &Partition, record: &Message<'_>) -> Result<Seen, Fault> {
        if record.value().is_none() {
            return Ok(if record.key().is_some() { Seen::Tombstone } else { Seen::Unrelated });
        }
        let ([key, value], mut json) = (record.payloads(), Vec::new());
        self.decoder.write_as_sent(value, &mut json).map_err(|error| match error {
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
                let row = row_hash(&partition.topic, key, || value.clone());
                Seen::Beyond(Identity { origin, row, is_tombstone: false })
            }
        })
    }
}
