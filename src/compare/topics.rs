//! Reads a topic's committed records, and stores the digest of each one's row.

use super::Comparison;
use super::buckets::Buckets;
use super::diff::{Entries, RecordMeta};
use super::digest::Digester;
use super::layout::TopicLayout;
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
        buckets: &mut Buckets,
    ) -> Result<u64, Fault> {
        let topic = &layout.topic;
        self.meter.begin(format!("reading {topic}"), offsets_in(extent));
        let mut reader = self.client.read(topic, extent, Ending::Settle)?;
        let (mut digester, mut entries) = (Digester::new(&layout.fields), Entries::default());
        let mut undecodable = Undecodable::default();
        // Only routing can bring two connectors to one topic.
        let is_routed = layout.names.iter().any(|name| self.config.table_topic(name) != *topic);
        let mut foreign = 0;
        while !reader.is_done() {
            let Some(record) = reader.poll(POLL_TIMEOUT)? else {
                self.stop.sleep(Default::default())?;
                continue;
            };
            self.meter.advance(1);
            if is_routed && layout.fields.in_envelope && self.is_foreign(&record) {
                foreign += 1;
                continue;
            }
            let place = Place::of(&record);
            let span = settled.and_then(|spans| spans.get(&place.partition));
            let is_late = span.is_none_or(|span| place.offset >= span.end);
            let encoding = crc32fast::hash(record.key().unwrap_or_default());
            let meta = RecordMeta { topic: index, place, encoding, is_late };
            let decoders = [&mut self.keys, &mut self.values];
            match note(&record, meta, decoders, &mut digester, &mut entries, buckets) {
                Ok(noted) => noted?,
                Err(error) => undecodable.note(topic, place, error)?,
            }
        }
        undecodable.conclude(topic, Ok(()))?;
        Ok(foreign)
    }

    /// Whether its `source` names another connector, whose keys a repair must not delete.
    fn is_foreign(&mut self, record: &Message<'_>) -> bool {
        let value = self.values.open(record.value()).ok().flatten();
        let field = |datum, name| self.values.pick(datum, [name]).ok().and_then(|[field]| field);
        let name = value.and_then(|value| field(field(value, "source")?, "name"));
        let name = name.and_then(|name| self.values.to_text(name).ok());
        name.is_some_and(|name| name != self.config.topic_prefix)
    }
}

fn note(
    record: &Message<'_>,
    meta: RecordMeta,
    [keys, decoder]: [&mut Decoder; 2],
    digester: &mut Digester<'_>,
    entries: &mut Entries,
    buckets: &mut Buckets,
) -> Result<Result<(), Halt>, DecodeError> {
    let (key, value) = (keys.open(record.key())?, decoder.open(record.value())?);
    let has_row = digester.read_new(decoder, value)?;
    if let Some(key) = key {
        return Ok(entries.record(buckets, meta, key, has_row.then(|| digester.digest())));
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
