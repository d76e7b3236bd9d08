//! Holds the records of many topics back, compressed, and gives them out a few topics at a time.
//!
//! librdkafka sends a request for each partition whenever its queue is emptied, and keeps records
//! uncompressed until then. With a thousand busy topics a full queue has only a few records for
//! each, and the requests cost far more than the records. The same memory holds some ten times as
//! many here. A topic's records keep their order.

use std::io;
use std::num::NonZeroI64;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use foldhash::HashMap;

use crate::model::{Fault, Halt, Header, Record, Records, Stamp};

/// A few buckets of a full accumulator fit the producer's queue.
const BUCKETS: usize = 64;
const ZSTD_LEVEL: i32 = 1;
const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Accumulator {
    /// A topic's number is its place here, and decides its bucket.
    topics: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, usize>,
    buckets: Vec<Vec<Block>>,
    pub plain_bytes: usize,
    pub compressed_bytes: usize,
}

/// The records that one batch had for one bucket.
struct Block {
    compressed: Box<[u8]>,
    plain_bytes: usize,
}

impl Accumulator {
    pub fn topics(&self) -> usize {
        self.topics.len()
    }

    pub fn add(&mut self, records: &Records) -> Result<(), Halt> {
        let mut sorted = vec![Vec::new(); BUCKETS];
        for record in records.iter() {
            let number = self.number(record.topic);
            pack(number, record, &mut sorted[number % BUCKETS]);
        }
        let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL).map_err(failed)?;
        self.buckets.resize_with(BUCKETS, Vec::new);
        for (blocks, plain) in self.buckets.iter_mut().zip(sorted).filter(|it| !it.1.is_empty()) {
            let compressed: Box<[u8]> = compressor.compress(&plain).map_err(failed)?[..].into();
            self.plain_bytes += plain.len();
            self.compressed_bytes += compressed.len();
            blocks.push(Block { compressed, plain_bytes: plain.len() });
        }
        Ok(())
    }

    fn number(&mut self, topic: &Arc<str>) -> usize {
        self.numbers.get(topic).copied().unwrap_or_else(|| {
            self.numbers.insert(Arc::clone(topic), self.topics.len());
            self.topics.push(Arc::clone(topic));
            self.topics.len() - 1
        })
    }

    /// Gives `send` all the records, bucket by bucket, and says whether they are the last of theirs.
    pub fn drain(
        self,
        mut send: impl FnMut(&Records, bool) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut decompressor = zstd::bulk::Decompressor::new().map_err(failed)?;
        for blocks in self.buckets {
            for (later, block) in (0..blocks.len()).rev().zip(blocks) {
                let plain = decompressor.decompress(&block.compressed, block.plain_bytes);
                send(&unpack(&plain.map_err(failed)?, &self.topics), later == 0)?;
            }
        }
        Ok(())
    }
}

fn failed(error: io::Error) -> Halt {
    Halt::internal(format!("zstd failed on records in memory: {error}"))
}

fn pack(topic: usize, record: Record<'_>, out: &mut Vec<u8>) {
    let Record { topic: _, key, value, headers, stamp, partition_key } = record;
    let Stamp { timestamp_millis, partition, is_compactable } = stamp;
    out.put_u32_le(topic as u32);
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

fn unpack(mut packed: &[u8], topics: &[Arc<str>]) -> Records {
    let (mut records, mut headers) = (Records::default(), Vec::<Header>::new());
    while !packed.is_empty() {
        let topic = &topics[packed.get_u32_le() as usize];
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
    use std::collections::BTreeMap;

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
            batches.iter().for_each(|batch| accumulator.add(batch).unwrap());
            assert_eq!(accumulator.topics(), by_topic(&batches).len());
            let mut all = Records::default();
            let keep = |records: &Records, _| {
                records.iter().for_each(|record| all.push(record));
                Ok(())
            };
            accumulator.drain(keep).unwrap();
            assert!(by_topic(&[all]) == by_topic(&batches), "seed {seed}");
        }
    }
}
