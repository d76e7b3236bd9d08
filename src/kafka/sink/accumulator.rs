//! Holds the records of many topics back, compressed, and gives them out a few topics at a time.
//!
//! librdkafka sends a request for each partition whenever its queue is emptied, and keeps records
//! uncompressed until then. With a thousand busy topics a full queue has only a few records for
//! each, and the requests cost far more than the records. The same memory holds some ten times as
//! many here. A topic's records keep their order.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::num::NonZeroI64;
use std::sync::Arc;
use std::{io, iter};

use bytes::{Buf, BufMut};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use crate::model::{Halt, Header, Record, Records, Stamp};

/// A few buckets of a full accumulator fit the producer's queue.
const BUCKETS: u64 = 64;
const ZSTD_LEVEL: i32 = 1;
const ABSENT: u32 = u32::MAX;

/// The records of one batch.
pub(crate) struct Compressed {
    blocks: Vec<Block>,
    pub records: usize,
    /// As [`Records::size_bytes`].
    pub size_bytes: usize,
}

/// The records that one batch has for one bucket of topics.
struct Block {
    bucket: u64,
    /// Each with its number of records, in the order in which they are packed.
    topics: Vec<(Arc<str>, usize)>,
    compressed: Box<[u8]>,
    plain_bytes: usize,
}

#[derive(Default)]
pub(super) struct Accumulator {
    topics: HashSet<Arc<str>>,
    buckets: BTreeMap<u64, Vec<Block>>,
    pub plain_bytes: usize,
    pub compressed_bytes: usize,
}

impl Compressed {
    pub(super) fn of(records: &Records) -> Result<Self, Halt> {
        let mut by_topic = HashMap::<_, Vec<_>>::default();
        records.iter().for_each(|record| by_topic.entry(record.topic).or_default().push(record));
        let mut buckets = BTreeMap::<_, Vec<_>>::new();
        for (topic, records) in by_topic {
            let bucket = FixedState::default().hash_one(topic) % BUCKETS;
            buckets.entry(bucket).or_default().push((topic, records));
        }
        let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL).map_err(failed)?;
        let (mut blocks, mut plain) = (Vec::new(), Vec::new());
        for (bucket, topics) in buckets {
            plain.clear();
            topics.iter().flat_map(|it| &it.1).for_each(|&record| pack(record, &mut plain));
            blocks.push(Block {
                bucket,
                topics: Vec::from_iter(topics.iter().map(|it| (Arc::clone(it.0), it.1.len()))),
                compressed: compressor.compress(&plain).map_err(failed)?[..].into(),
                plain_bytes: plain.len(),
            });
        }
        Ok(Self { blocks, records: records.len(), size_bytes: records.size_bytes() })
    }

    pub fn compressed_bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.compressed.len()).sum()
    }
}

impl Accumulator {
    pub fn topics(&self) -> usize {
        self.topics.len()
    }

    pub fn add(&mut self, batch: Compressed) {
        for block in batch.blocks {
            self.topics.extend(block.topics.iter().map(|(topic, _)| Arc::clone(topic)));
            self.plain_bytes += block.plain_bytes;
            self.compressed_bytes += block.compressed.len();
            self.buckets.entry(block.bucket).or_default().push(block);
        }
    }

    /// All the records of some topics. One topic may have most, so they come block by block.
    pub fn take_bucket(&mut self) -> Option<impl Iterator<Item = Result<Records, Halt>> + use<>> {
        let Some((_, blocks)) = self.buckets.pop_first() else {
            self.topics.clear();
            return None;
        };
        for block in &blocks {
            self.plain_bytes -= block.plain_bytes;
            self.compressed_bytes -= block.compressed.len();
        }
        let mut decompressor = zstd::bulk::Decompressor::default();
        Some(blocks.into_iter().map(move |block| {
            let plain = decompressor.decompress(&block.compressed, block.plain_bytes);
            Ok(unpack(&plain.map_err(failed)?, &block.topics))
        }))
    }
}

fn failed(error: io::Error) -> Halt {
    Halt::internal(format!("zstd failed on records in memory: {error}"))
}

fn pack(record: Record<'_>, out: &mut Vec<u8>) {
    let Record { topic: _, key, value, headers, stamp, partition_key } = record;
    let Stamp { timestamp_millis, partition, is_compactable } = stamp;
    out.put_i64_le(timestamp_millis.map_or(0, i64::from));
    out.put_u32_le(partition.map_or(ABSENT, i32::cast_unsigned));
    out.put_u8(is_compactable.into());
    [key, value, partition_key].into_iter().for_each(|part| put(part, out));
    out.put_u32_le(headers.len() as u32);
    for Header { name, value } in headers {
        put(Some(name.as_bytes()), out);
        put(value.as_deref(), out);
    }
}

fn unpack(mut packed: &[u8], topics: &[(Arc<str>, usize)]) -> Records {
    let (mut records, mut headers) = (Records::default(), Vec::<Header>::new());
    for topic in topics.iter().flat_map(|(topic, count)| iter::repeat_n(topic, *count)) {
        let stamp = Stamp {
            timestamp_millis: NonZeroI64::new(packed.get_i64_le()),
            partition: Some(packed.get_u32_le()).filter(|&it| it != ABSENT).map(u32::cast_signed),
            is_compactable: packed.get_u8() != 0,
        };
        let [key, value, partition_key] = [(); 3].map(|()| take(&mut packed));
        let count = packed.get_u32_le() as usize;
        for index in 0..count {
            let (name, value) = (take(&mut packed).unwrap_or_default(), take(&mut packed));
            // Most headers are those of the record before.
            let is_same = |it: &Header| it.name.as_bytes() == name && it.value.as_deref() == value;
            if !headers.get(index).is_some_and(is_same) {
                headers.truncate(index);
                let name = String::from_utf8_lossy(name).into();
                headers.push(Header { name, value: value.map(<[u8]>::to_vec) });
            }
        }
        records.push(Record {
            topic,
            key,
            value,
            headers: &headers[..count],
            stamp,
            partition_key,
        });
    }
    records
}

/// Kafka's own lengths have 31 bits.
fn put(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    out.put_u32_le(bytes.map_or(ABSENT, |bytes| bytes.len() as u32));
    out.put_slice(bytes.unwrap_or_default());
}

fn take<'a>(packed: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = Some(packed.get_u32_le()).filter(|&it| it != ABSENT)?;
    packed.split_off(..length as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Owned = ([Option<Vec<u8>>; 3], Vec<Header>, Stamp);

    fn by_topic(runs: &[Records]) -> BTreeMap<&str, Vec<Owned>> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for it in runs.iter().flat_map(Records::iter) {
            let parts = [it.key, it.value, it.partition_key].map(|it| it.map(<[u8]>::to_vec));
            topics.entry(&**it.topic).or_default().push((parts, it.headers.to_vec(), it.stamp));
        }
        topics
    }

    fn any_bytes(random: &mut fastrand::Rng) -> Option<Vec<u8>> {
        let length = random.choice([None, Some(0), Some(1), Some(1), Some(300)]).unwrap()?;
        Some(vec![random.u8(..2); length])
    }

    fn any_batch(random: &mut fastrand::Rng, topics: usize) -> Records {
        let mut records = Records::default();
        for _ in 0..random.usize(..400) {
            let [key, value, partition_key] = [(); 3].map(|()| any_bytes(random));
            let headers = Vec::from_iter((0..random.usize(..4)).map(|_| Header {
                name: random.choice(["", "id", "größe"]).unwrap().into(),
                value: any_bytes(random),
            }));
            records.push(Record {
                topic: &format!("t{}", random.usize(..topics)).into(),
                key: key.as_deref(),
                value: value.as_deref(),
                headers: &headers,
                stamp: Stamp {
                    timestamp_millis: NonZeroI64::new(random.choice([0, 1, i64::MAX]).unwrap()),
                    partition: random.choice([None, Some(0), Some(i32::MAX)]).unwrap(),
                    is_compactable: random.bool(),
                },
                partition_key: partition_key.as_deref(),
            });
        }
        records
    }

    #[test]
    fn each_topic_gets_its_records_back_whole_and_in_order() {
        for (seed, topics) in (0..).zip([1, 2, 63, 65, 1000]) {
            let (mut random, mut accumulator) =
                (fastrand::Rng::with_seed(seed), Accumulator::default());
            let batches = Vec::from_iter((0..5).map(|_| any_batch(&mut random, topics)));
            batches.iter().for_each(|batch| accumulator.add(Compressed::of(batch).unwrap()));
            assert_eq!(accumulator.topics(), by_topic(&batches).len());
            let all = Vec::from_iter(iter::from_fn(|| accumulator.take_bucket()).flatten());
            let all = Vec::from_iter(all.into_iter().map(Result::unwrap));
            assert!(by_topic(&all) == by_topic(&batches), "seed {seed}");
            let Accumulator { plain_bytes, compressed_bytes, .. } = accumulator;
            assert_eq!((accumulator.topics(), plain_bytes, compressed_bytes), (0, 0, 0));
        }
    }
}
