//! Describes a record or a batch that Kafka refused as too large.

use crate::kafka::ffi::Rejection;
use crate::model::{Record, digest};

/// A batch that was refused for its size.
#[derive(Clone)]
pub(crate) struct Oversize {
    pub topic: String,
    pub records: usize,
    /// Of their keys and values, before compression.
    pub size_bytes: usize,
    /// The [`digest`] of the first.
    pub digest: u64,
    pub limit: SizeLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SizeLimit {
    /// `max.request.size`, which bounds a record as it is.
    Producer,
    /// `max.message.bytes`, which bounds a batch once it is compressed.
    Topic,
}

impl Oversize {
    pub(super) fn for_producer(Record { topic, key, value, .. }: Record<'_>) -> Self {
        let (key, value) = (key.unwrap_or_default(), value.unwrap_or_default());
        Self {
            topic: topic.to_string(),
            records: 1,
            size_bytes: key.len() + value.len(),
            digest: digest(key, value),
            limit: SizeLimit::Producer,
        }
    }

    pub(super) fn for_topic(rejection: Rejection) -> Option<Self> {
        let (is_too_large, limit) = (rejection.is_too_large(), SizeLimit::Topic);
        let Rejection { topic, records, size_bytes, digest, .. } = rejection;
        is_too_large.then_some(Self { topic, records, size_bytes, digest, limit })
    }
}
