//! Reads a topic's committed records, and stores the digest of each one's row.

use std::sync::atomic::{AtomicBool, Ordering};

use super::allowance::Allowance;
use super::buckets::Buckets;
use super::diff::{Entries, LastRecord, RecordMeta};
use super::digest::Digester;
use super::encodings::Encodings;
use super::layout::TopicLayout;
use super::meter::Meter;
use super::owners::{Owner, Owners};
use super::reading::{POLL_TIMEOUT, Place, Undecodable, offsets_in};
use crate::config::ConnectorConfig;
use crate::format::{DecodeError, Decoder};
use crate::kafka::{Message, Spans, TopicConsumer};
use crate::model::{Fault, Halt};
use crate::runtime::StopHandle;

/// Reads topics, which it can do on a thread of its own while their tables are read.
pub(super) struct TopicScan<'a> {
    pub config: &'a ConnectorConfig,
    pub consumer: TopicConsumer,
    pub allowance: &'a Allowance,
    pub stop: &'a StopHandle,
    /// For the topics' keys and values, whose registries may differ.
    pub decoders: [&'a mut Decoder; 2],
    pub buckets: Buckets,
    pub encodings: Encodings,
    /// By topic: how many records were left out as another connector's.
    pub foreign: Vec<u64>,
}

impl TopicScan<'_> {
    /// `is_late` if these records came after the tables began to be read. It ends early, with
    /// [`Fault::Stopped`], once `is_unwanted` is set.
    pub fn read(
        &mut self,
        (index, layout): (u32, &TopicLayout),
        spans: &Spans,
        is_late: bool,
        (meter, is_unwanted): (&Meter, &AtomicBool),
    ) -> Result<(), Fault> {
        if spans.values().all(|span| span.is_empty()) {
            return Ok(());
        }
        let topic = &layout.topic;
        meter.begin(format!("reading {topic}"), offsets_in(spans));
        let mut reader = self.consumer.read(topic, spans)?;
        let mut notes = Notes {
            digester: Digester::new(&layout.fields),
            owners: Owners::new(layout, self.config),
            entries: Entries::default(),
            buckets: &mut self.buckets,
            encodings: &mut self.encodings,
            foreign: &mut self.foreign[index as usize],
        };
        let (mut undecodable, mut ticks) = (Undecodable::default(), meter.ticks(self.stop));
        while !reader.is_done() {
            if is_unwanted.load(Ordering::Relaxed) {
                return Err(Fault::Stopped);
            }
            let Some(record) = reader.poll(POLL_TIMEOUT)? else {
                self.stop.sleep(Default::default())?;
                continue;
            };
            ticks.tick()?;
            if !is_late {
                self.allowance.spend(index, record.value().map_or(0, <[u8]>::len))?;
            }
            let place = Place::of(&record);
            match notes.add(
                &record,
                RecordMeta { topic: index, place, is_late },
                &mut self.decoders,
            ) {
                Ok(noted) => noted?,
                Err(error) => undecodable.note(topic, place, error)?,
            }
        }
        Ok(undecodable.conclude(topic, Ok(()))?)
    }
}

struct Notes<'a> {
    digester: Digester<'a>,
    owners: Owners<'a>,
    entries: Entries,
    buckets: &'a mut Buckets,
    encodings: &'a mut Encodings,
    foreign: &'a mut u64,
}

impl Notes<'_> {
    fn add(
        &mut self,
        record: &Message<'_>,
        meta: RecordMeta,
        [keys, decoder]: &mut [&mut Decoder; 2],
    ) -> Result<Result<(), Halt>, DecodeError> {
        let Self { digester, entries, buckets, .. } = self;
        let [key, value] = record.payloads();
        let value = decoder.open(value)?;
        let (has_row, source) = digester.read_sourced(decoder, value, true)?;
        let owner = self.owners.of(decoder, source);
        if owner == Owner::OTHER_CONNECTOR {
            *self.foreign += 1;
            return Ok(Ok(()));
        }
        if let Some((bytes, key)) = record.key().zip(keys.open(key)?) {
            let (encoding, names) = self.encodings.of(keys, bytes, key);
            let copy = LastRecord { place: meta.place, encoding, owner, has_row };
            return Ok(entries.record(buckets, meta, (key, names), copy, digester.digest()));
        }
        let mut noted = Ok(());
        if has_row {
            noted = entries.copy(buckets, meta, digester.digest(), true);
        }
        if digester.read_old(decoder, value)? {
            noted = noted.and(entries.copy(buckets, meta, digester.digest(), false));
        }
        Ok(noted)
    }
}
