//! Encoded Kafka records on their way to the sink.

use std::fmt;
use std::hash::BuildHasher;
use std::num::NonZeroI64;
use std::sync::Arc;

use super::{Header, Key, SchemaId};

/// One huge record must not cost its size for ever.
const KEPT_BYTES_MAX: usize = 16 << 20;

/// A run of records in one buffer, so that adding one allocates nothing.
#[derive(Default)]
pub(crate) struct Records {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

struct Entry {
    topic: Arc<str>,
    key_bytes: Option<usize>,
    value_bytes: Option<usize>,
    headers: Option<Arc<[Header]>>,
    stamp: Stamp,
    partition_key: Option<Box<[u8]>>,
}

/// A record's timestamp and partition, if a transform has set them. Otherwise the producer chooses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub timestamp_millis: Option<NonZeroI64>,
    pub partition: Option<i32>,
    /// Whether a topic that is created for this record may be compacted.
    pub is_compactable: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub topic: &'a Arc<str>,
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
    pub stamp: Stamp,
    /// The bytes that pick its partition, if they are not its key's.
    pub partition_key: Option<&'a [u8]>,
}

impl Record<'_> {
    /// Of its key, value and headers.
    pub fn size_bytes(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|h| h.name.len() + length(h.value.as_deref()));
        length(self.key) + length(self.value) + headers.sum::<usize>()
    }
}

/// A key that has a row in a topic, and none in its table.
#[derive(Debug)]
pub(crate) struct Ghost {
    pub key: KeyBytes,
    /// The id of the key's schema, if its records have that in a header.
    pub header_id: Option<SchemaId>,
    pub partition: i32,
    /// The [`digest`] of the key's value, which is the same under each of its encodings.
    pub digest: u64,
    /// The key's columns, if they can be worked out from its bytes.
    pub columns: Option<Key>,
}

/// A record's key, exactly as Kafka has it.
pub(crate) struct KeyBytes(pub Vec<u8>);

impl fmt::Debug for KeyBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyBytes(..)")
    }
}

/// A hash by which to recognise a record or a key. It is never stored.
pub(crate) fn digest(key: &[u8], value: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one((key, value))
}

/// The end of a [`Records`] at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RecordsMark {
    bytes: usize,
    entries: usize,
}

impl Records {
    pub fn push(&mut self, record: Record<'_>) {
        self.bytes.extend_from_slice(record.key.unwrap_or_default());
        // A large value must not double the buffer.
        let value = record.value.unwrap_or_default();
        if value.len() > KEPT_BYTES_MAX {
            self.bytes.reserve_exact(value.len() + KEPT_BYTES_MAX);
        }
        self.bytes.extend_from_slice(value);
        // Healed records, among others, all have the same.
        let headers = (!record.headers.is_empty()).then(|| {
            let last = self.entries.last().and_then(|last| last.headers.as_ref());
            last.filter(|it| ***it == *record.headers)
                .map_or_else(|| record.headers.into(), Arc::clone)
        });
        self.entries.push(Entry {
            topic: Arc::clone(record.topic),
            key_bytes: record.key.map(<[u8]>::len),
            value_bytes: record.value.map(<[u8]>::len),
            headers,
            stamp: record.stamp,
            partition_key: record.partition_key.map(Box::from),
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.since(RecordsMark::default())
    }

    pub fn since(&self, mark: RecordsMark) -> impl Iterator<Item = Record<'_>> {
        let mut rest = &self.bytes[mark.bytes..];
        self.entries[mark.entries..].iter().map(move |entry| {
            let mut take = |length: usize| {
                let (taken, left) = rest.split_at(length);
                rest = left;
                taken
            };
            Record {
                topic: &entry.topic,
                key: entry.key_bytes.map(&mut take),
                value: entry.value_bytes.map(&mut take),
                headers: entry.headers.as_deref().unwrap_or_default(),
                stamp: entry.stamp,
                partition_key: entry.partition_key.as_deref(),
            }
        })
    }

    /// The topic of each run of records, so that one may come more than once.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.entries.chunk_by(|a, b| Arc::ptr_eq(&a.topic, &b.topic)).map(|run| &run[0].topic)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Of all keys and values.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn bytes_since(&self, mark: RecordsMark) -> usize {
        self.bytes.len() - mark.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn mark(&self) -> RecordsMark {
        RecordsMark { bytes: self.bytes.len(), entries: self.entries.len() }
    }

    pub fn clear(&mut self) {
        self.truncate(RecordsMark::default());
        self.bytes.shrink_to(KEPT_BYTES_MAX);
    }

    /// Forgets the records added since `mark`.
    pub fn truncate(&mut self, mark: RecordsMark) {
        self.bytes.truncate(mark.bytes);
        self.entries.truncate(mark.entries);
    }

    /// Frees the room beyond `bytes`, and beyond its records.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.bytes.shrink_to(bytes);
        self.entries.shrink_to(bytes / size_of::<Entry>());
    }

    /// Moves the records added since `mark` to the end of `other`.
    pub fn move_tail(&mut self, mark: RecordsMark, other: &mut Records) {
        other.bytes.extend(self.bytes.drain(mark.bytes..));
        other.entries.extend(self.entries.drain(mark.entries..));
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Records({})", self.len())
    }
}
