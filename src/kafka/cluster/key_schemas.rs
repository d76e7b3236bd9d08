//! The Avro schema ids that a topic's keys have been written with.

use std::collections::HashMap;

use super::Cluster;
use crate::kafka::consume::PartitionReader;
use crate::kafka::state::StoredState;
use crate::model::{Fault, HaltCode};
use crate::runtime::OnDemand;

/// How many offsets before a partition's end the search for a key begins.
const FIRST_RANGE_OFFSETS: i64 = 8;
/// The search gives up on a partition after a range of this size.
const LAST_RANGE_OFFSETS: i64 = 1 << 21;

pub(crate) struct KeySchemaLookup {
    cluster: Cluster,
    reader: OnDemand<PartitionReader>,
    known: HashMap<String, Vec<u32>>,
}

impl KeySchemaLookup {
    pub fn new(cluster: Cluster, stored: &StoredState) -> Self {
        let markers = stored.topics.iter().filter(|(_, marker)| !marker.key_schemas.is_empty());
        let known = markers.map(|(name, marker)| (name.clone(), marker.key_schemas.clone()));
        Self { cluster, reader: OnDemand::default(), known: known.collect() }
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

    fn read(&self, topic: &str) -> Result<Vec<u32>, Fault> {
        if self.cluster.existing(&[topic])?.is_empty() {
            return Ok(Vec::new());
        }
        let reader = self.reader.get_or_make(|| self.cluster.partition_reader())?;
        let mut last_used = HashMap::new();
        for partition in reader.partitions(&[topic.to_owned()])? {
            let (mut end, mut length, mut has_key) =
                (partition.offsets.end, FIRST_RANGE_OFFSETS, false);
            while !has_key && end > partition.offsets.start && length <= LAST_RANGE_OFFSETS {
                let start = partition.offsets.start.max(end - length);
                reader.read(&partition, start..end, |record| {
                    let [key, _] = record.payloads();
                    if let Some((id, _)) = key.split().filter(|_| key.header_id.is_none()) {
                        let time = (record.timestamp_millis(), record.offset());
                        let last = last_used.entry(id.number).or_insert(time);
                        (*last, has_key) = (time.max(*last), true);
                    }
                    Ok(())
                })?;
                (end, length) = (start, length * 8);
            }
        }
        let mut ids: Vec<_> = last_used.keys().copied().collect();
        ids.sort_by_key(|id| last_used[id]);
        Ok(ids)
    }
}
