//! Reads a topic's committed records, and stores the digest of each one's row.

use super::Comparison;
use super::buckets::Buckets;
use super::diff::{Entries, LastRecord, RecordMeta};
use super::digest::Digester;
use super::encodings::Encodings;
use super::layout::TopicLayout;
use super::owners::{Owner, Owners};
use super::reading::{POLL_TIMEOUT, Place, Undecodable, offsets_in};
use crate::format::{DecodeError, Decoder};
use crate::kafka::{Ending, Message, Spans};
use crate::model::{Fault, Halt};

impl Comparison<'_> {
    /// `settled` is what the topic held before its tables were read. Says how many records
    /// were left out as another connector's.
    pub(super) fn read_topic(
        &mut self,
        index: u32,
        layout: &TopicLayout,
        extent: &Spans,
        settled: Option<&Spans>,
        (buckets, encodings): (&mut Buckets, &mut Encodings),
    ) -> Result<u64, Fault> {
        let topic = &layout.topic;
        self.meter.begin(format!("reading {topic}"), offsets_in(extent));
        let mut reader = self.client.read(topic, extent, Ending::Settle)?;
        let mut notes = Notes {
            digester: Digester::new(&layout.fields),
            owners: Owners::new(layout, self.config),
            entries: Entries::default(),
            buckets,
            encodings,
            foreign: 0,
        };
        let (mut undecodable, mut ticks) = (Undecodable::default(), self.meter.ticks(self.stop));
        while !reader.is_done() {
            let Some(record) = reader.poll(POLL_TIMEOUT)? else {
                self.stop.sleep(Default::default())?;
                continue;
            };
            ticks.tick()?;
            let place = Place::of(&record);
            let span = settled.and_then(|spans| spans.get(&place.partition));
            let is_late = span.is_none_or(|span| place.offset >= span.end);
            let meta = RecordMeta { topic: index, place, is_late };
            match notes.add(&record, meta, [&mut self.keys, &mut self.values]) {
                Ok(noted) => noted?,
                Err(error) => undecodable.note(topic, place, error)?,
            }
        }
        undecodable.conclude(topic, Ok(()))?;
        Ok(notes.foreign)
    }
}

struct Notes<'a> {
    digester: Digester<'a>,
    owners: Owners<'a>,
    entries: Entries,
    buckets: &'a mut Buckets,
    encodings: &'a mut Encodings,
    foreign: u64,
}

impl Notes<'_> {
    fn add(
        &mut self,
        record: &Message<'_>,
        meta: RecordMeta,
        [keys, decoder]: [&mut Decoder; 2],
    ) -> Result<Result<(), Halt>, DecodeError> {
        let Self { digester, entries, buckets, .. } = self;
        let value = decoder.open(record.value())?;
        let (has_row, source) = digester.read_sourced(decoder, value, true)?;
        let owner = self.owners.of(decoder, source);
        if owner == Owner::OTHER_CONNECTOR {
            self.foreign += 1;
            return Ok(Ok(()));
        }
        if let Some((bytes, key)) = record.key().zip(keys.open(record.key())?) {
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
