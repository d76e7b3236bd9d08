//! Writes to the state topic, so that only its tail ever has to be read.
//!
//! Compaction alone cannot keep the topic short: it spares the active segment and recent
//! transaction markers, and a broker's cleaner can lag or be off. So now and then a commit writes
//! every value again, followed by an [`Index`] of their keys. A reader goes back from the end
//! until it has an index, and a value for each of its keys.

use std::collections::BTreeMap;

use super::journal::Journal;
use super::keys::{Index, Owner, StateKey};
use super::parts::{self, PartCounts};
use super::topic::deleted;
use crate::kafka::client::Producer;
use crate::kafka::consume::last_values::LastValues;
use crate::kafka::ffi::Topic;
use crate::model::{Amendable, Amendment, Fault, Stored};

/// About 500 checkpoints.
const BYTES_BETWEEN_INDEXES_MIN: usize = 256 << 10;
/// Keeps the bytes that indexes rewrite to a quarter of the new bytes.
const NEW_BYTES_PER_REWRITTEN: usize = 4;
/// A record's batch header, and its transaction's marker.
const RECORD_OVERHEAD_BYTES: usize = 150;

pub(crate) struct StateWriter {
    log: Log,
    committed: BTreeMap<String, Vec<u8>>,
    /// `None` deletes a key.
    uncommitted: BTreeMap<String, Option<Vec<u8>>>,
    /// By key, of the values that this writer has amended.
    journals: BTreeMap<String, Journal>,
    /// How much more may be written before the next index. The first commit has one.
    allowance_bytes: usize,
}

impl StateWriter {
    pub fn open(producer: &mut Producer, name: &str) -> Result<Self, Fault> {
        Ok(Self {
            // Readers look at the first partition alone, however many are added.
            log: Log { topic: producer.open(name, deleted(name))?, part_counts: PartCounts::new() },
            committed: BTreeMap::new(),
            uncommitted: BTreeMap::new(),
            journals: BTreeMap::new(),
            allowance_bytes: 0,
        })
    }

    /// Commits the fence's token, which no index lists.
    pub fn commit_fence(&mut self, producer: &mut Producer, fence: &Owner) -> Result<(), Fault> {
        self.log.write(producer, &StateKey::Fence.to_string(), Some(&fence.encode()))?;
        producer.commit()
    }

    /// Starts from the values that the topic holds, including any keys of a later release.
    pub fn inherit(&mut self, (values, part_counts): (LastValues, PartCounts)) {
        self.log.part_counts = part_counts;
        let lasting = values.into_iter().filter_map(|(key, value)| {
            let is_transient = StateKey::parse(&key).is_some_and(|key| key.is_transient());
            String::from_utf8(key).ok().zip(value).filter(|_| !is_transient)
        });
        self.committed = lasting.collect();
    }

    pub fn put(
        &mut self,
        producer: &mut Producer,
        key: &StateKey,
        value: Option<&[u8]>,
    ) -> Result<(), Fault> {
        self.write(producer, key.to_string(), value)
    }

    /// Makes the key's value `whole`. The amendments lead there from that of the last call.
    pub fn amend<T: Amendable>(
        &mut self,
        producer: &mut Producer,
        key: &StateKey,
        whole: &T,
        amendments: &[Amendment<T>],
    ) -> Result<(), Fault>
    where
        Amendment<T>: Stored,
    {
        let key = key.to_string();
        let records = self.journals.entry(key.clone()).or_default().write(&key, whole, amendments);
        records.into_iter().try_for_each(|(key, value)| self.write(producer, key, Some(&value)))
    }

    fn write(
        &mut self,
        producer: &mut Producer,
        key: String,
        value: Option<&[u8]>,
    ) -> Result<(), Fault> {
        let size_bytes = self.log.write(producer, &key, value)?;
        // A deletion forces a new index, or a reader would search for a key that compaction removed.
        self.allowance_bytes = value.map_or(0, |_| self.allowance_bytes.saturating_sub(size_bytes));
        self.uncommitted.insert(key, value.map(<[u8]>::to_vec));
        Ok(())
    }

    /// Has the next commit write every value.
    pub fn force_index(&mut self) {
        self.allowance_bytes = 0;
    }

    /// Adds every other value and an index to the open transaction, if they are due.
    pub fn index_if_due(&mut self, producer: &mut Producer) -> Result<(), Fault> {
        if self.allowance_bytes > 0 || self.uncommitted.is_empty() {
            return Ok(());
        }
        // Only now, as a deletion calls for an index.
        let stale = self.journals.iter().flat_map(|(key, it)| it.stale(key, &self.committed));
        for key in Vec::from_iter(stale) {
            self.write(producer, key, None)?;
        }
        let written = self.uncommitted.iter().filter(|(_, value)| value.is_some());
        let mut index = Index { keys: written.map(|(key, _)| key.clone()).collect() };
        let mut size_bytes = 0;
        for (key, value) in &self.committed {
            if !self.uncommitted.contains_key(key) {
                size_bytes += self.log.write(producer, key, Some(value))?;
                index.keys.insert(key.clone());
            }
        }
        let (key, index) = (StateKey::Index.to_string(), index.encode());
        size_bytes += self.log.write(producer, &key, Some(&index))?;
        self.allowance_bytes = BYTES_BETWEEN_INDEXES_MIN.max(size_bytes * NEW_BYTES_PER_REWRITTEN);
        Ok(())
    }

    pub fn has_uncommitted(&self) -> bool {
        !self.uncommitted.is_empty()
    }

    pub fn committed(&mut self) {
        for (key, value) in std::mem::take(&mut self.uncommitted) {
            match value {
                Some(value) => self.committed.insert(key, value),
                None => self.committed.remove(&key),
            };
        }
    }

    pub fn aborted(&mut self) {
        self.uncommitted.clear();
        self.journals.clear();
        // The aborted transaction may have held an index.
        self.force_index();
    }
}

struct Log {
    topic: Topic,
    part_counts: PartCounts,
}

impl Log {
    /// Gives the size of the value's records in the log.
    fn write(
        &mut self,
        producer: &mut Producer,
        key: &str,
        value: Option<&[u8]>,
    ) -> Result<usize, Fault> {
        let mut size_bytes = 0;
        parts::split(key, value, &mut self.part_counts, |key, value| {
            size_bytes += key.len() + value.map_or(0, <[u8]>::len) + RECORD_OVERHEAD_BYTES;
            producer.put(&self.topic, key, value)
        })?;
        Ok(size_bytes)
    }
}
