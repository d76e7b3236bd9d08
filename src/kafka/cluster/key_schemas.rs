//! The Avro schema ids that a topic's keys have been written with.

use std::collections::HashMap;

use super::Cluster;
use crate::kafka::consume::partition::PartitionReader;
use crate::kafka::state::StoredState;
use crate::model::{Fault, HaltCode};

/// How far back from a partition's end the first look for a key goes.
const FIRST_STRETCH: i64 = 8;
/// A partition with no key in so many records has none that matters.
const LAST_STRETCH: i64 = 1 << 21;

/// The id in a key of Confluent's wire format.
#[inline]
pub(crate) fn schema_id(key: Option<&[u8]>) -> Option<u32> {
    let &[0, a, b, c, d] = key?.first_chunk()? else { return None };
    Some(u32::from_be_bytes([a, b, c, d]))
}

pub(crate) struct KeySchemaLookup {
    cluster: Cluster,
    tails: Option<PartitionReader>,
    known: HashMap<String, Vec<u32>>,
}

impl KeySchemaLookup {
    pub fn new(cluster: Cluster, stored: &StoredState) -> Self {
        let markers = stored.topics.iter().filter(|(_, marker)| !marker.key_schemas.is_empty());
        let known = markers.map(|(name, marker)| (name.clone(), marker.key_schemas.clone()));
        Self { cluster, tails: None, known: known.collect() }
    }

    /// The newest last. If none is stored, as after a takeover, the topic's last records tell.
    pub fn of(&mut self, topic: &str) -> Result<Vec<u32>, Fault> {
        if let Some(ids) = self.known.get(topic) {
            return Ok(ids.clone());
        }
        let ids = match self.read(topic) {
            // The account need not be allowed to read what it writes.
            Err(Fault::Halt(halt)) if halt.code() == HaltCode::PermissionDenied => Vec::new(),
            ids => ids?,
        };
        self.known.insert(topic.to_owned(), ids.clone());
        Ok(ids)
    }

    fn read(&mut self, topic: &str) -> Result<Vec<u32>, Fault> {
        if self.cluster.existing(&[topic])?.is_empty() {
            return Ok(Vec::new());
        }
        let tails = match &mut self.tails {
            Some(tails) => tails,
            none => none.insert(self.cluster.partition_reader()?),
        };
        let mut last_used = HashMap::new();
        for partition in tails.partitions(&[topic.to_owned()])? {
            let (mut end, mut stretch, mut has_key) = (partition.offsets.end, FIRST_STRETCH, false);
            while !has_key && end > partition.offsets.start && stretch <= LAST_STRETCH {
                let start = partition.offsets.start.max(end - stretch);
                tails.read(&partition, start..end, |record| {
                    if let Some(id) = schema_id(record.key()) {
                        let time = (record.timestamp_millis(), record.offset());
                        let last = last_used.entry(id).or_insert(time);
                        (*last, has_key) = (time.max(*last), true);
                    }
                    Ok(())
                })?;
                (end, stretch) = (start, stretch * 8);
            }
        }
        let mut ids: Vec<_> = last_used.keys().copied().collect();
        ids.sort_by_key(|id| last_used[id]);
        Ok(ids)
    }
}
