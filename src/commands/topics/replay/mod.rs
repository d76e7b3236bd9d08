//! `replay`: rebuilds a table from its topic, as of an offset, a time or a log position.

mod coverage;
mod cutoff;
mod gaps;
mod placeholders;
mod republish;

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use cutoff::AsOf;
pub(crate) use republish::{Bound, Republish};

use super::TopicAccess;
use crate::commands::session::Session;
use crate::compare::Meter;
use crate::compare::buckets::{Buckets, Folded, take};
use crate::compare::reading::{
    OUTPUT_BUFFER_BYTES, POLL_TIMEOUT, Place, Undecodable, offsets_in, unwritable,
};
use crate::format::{Change, Datum, DecodeError, Decoder, Kind};
use crate::kafka::{Ending, Message, StoredState};
use crate::model::{Fault, Halt};
use coverage::Coverage;
use cutoff::Cutoff;
use gaps::{Compaction, Uncompacted};
use placeholders::Placeholders;

/// The first byte of an entry.
const PUT: u8 = 0;
/// A row that may hold the placeholder of an unchanged value.
const PUT_WITH_PLACEHOLDER: u8 = 1;
const REMOVAL: u8 = 2;

const PLACEHOLDER_DEFAULT: &str = "__debezium_unavailable_value";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Replay {
    pub topic: String,
    pub as_of: AsOf,
    /// Whether to go on with a warning where records may have been removed.
    pub allows_gaps: bool,
    /// The connector's `unavailable.value.placeholder`, if it is given apart from the connector.
    pub placeholder: Option<String>,
}

/// The records so far, grouped by key. A row that has none is its own key.
struct History {
    decoder: Decoder,
    placeholders: Placeholders,
    buckets: Buckets,
    coverage: Coverage,
    truncated_at: Option<Place>,
    group: Vec<u8>,
    entry: Vec<u8>,
}

/// What one key's records fold to.
#[derive(Default)]
struct Latest {
    copies: i64,
    last: Option<(Place, Kind)>,
    /// A record of the key in another partition, which no later one has followed for certain.
    rival: Option<Place>,
    row: Vec<u8>,
}

impl Folded for Latest {
    fn heap_bytes(&self) -> usize {
        self.row.capacity()
    }

    fn clear(&mut self) {
        (self.copies, self.last) = (0, None);
        self.row.clear();
    }
}

impl Replay {
    /// Prints one row a line, in no order. It prints nothing if the topic has lost records, and
    /// warns if it was never given them. `stored` is the connector's, from before the read.
    pub(super) fn run(
        &self,
        access: &TopicAccess<'_>,
        stored: Option<&StoredState>,
        session: &Session<'_>,
    ) -> Result<(), Halt> {
        let (mut undecodable, meter) = (Undecodable::default(), &session.meter);
        let outcome = self.read(access, session, &mut undecodable).and_then(|history| {
            let (topic, writer) = (&self.topic, access.connector.zip(stored));
            for doubt in history.coverage.doubts(topic, writer, self.is_past()) {
                let doubt = access.connector.map_or(doubt.clone(), |it| it.invocation.word(&doubt));
                tracing::warn!("topic {topic} may not hold the whole table: {doubt}");
            }
            let output = session.terminal.rows();
            let mut output = io::BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, output);
            meter.begin("writing rows", 0);
            history.print(&self.topic, meter, &mut undecodable, &mut output)?;
            output.flush().map_err(unwritable)
        });
        undecodable.conclude(&self.topic, outcome)
    }

    fn is_past(&self) -> bool {
        !matches!(self.as_of, AsOf::Now)
    }

    fn read(
        &self,
        access: &TopicAccess<'_>,
        Session { stop, meter, .. }: &Session<'_>,
        undecodable: &mut Undecodable,
    ) -> Result<History, Fault> {
        let (topic, client) = (&self.topic, access.client(stop)?);
        let extent = client.extent(topic)?;
        gaps::report(gaps::by_retention(topic, &extent, |_| 0), self.allows_gaps)?;
        let mut spans = extent.clone();
        if let AsOf::Offsets(offsets) = &self.as_of {
            offsets.end(topic, &extent, &mut spans)?;
        }
        let is_past = self.is_past();
        let uncompacted = if is_past { Uncompacted::of(&client, topic, &extent)? } else { None };
        let mut compaction = Compaction::new(uncompacted.as_ref(), &extent, &self.as_of);
        let ending = if is_past { Ending::Settle } else { Ending::Stop };
        let mut reader = client.read(topic, &spans, ending)?;
        meter.begin(format!("reading {topic}"), offsets_in(&spans));

        let own = access.connector.map(|it| String::from_utf8_lossy(&it.records.placeholder));
        let placeholder = self.placeholder.as_deref().or(own.as_deref());
        let mut history =
            History::new(access.decoder(stop), placeholder.unwrap_or(PLACEHOLDER_DEFAULT));
        let mut cutoff = Cutoff::new(topic, &self.as_of);
        while !reader.is_done() {
            stop.sleep(Duration::ZERO)?;
            let Some(record) = reader.poll(POLL_TIMEOUT)? else { continue };
            let place = Place::of(&record);
            let is_within = match history.add(&record, &mut cutoff) {
                Ok(is_within) => is_within?,
                Err(error) => undecodable.note(topic, place, error).map(|()| true)?,
            };
            compaction.note(place, record.key().filter(|_| is_within));
            meter.advance(1);
            drop(record);
            if !is_within {
                reader.leave(place.partition);
            }
        }
        gaps::report(compaction.loss(topic, &spans, &self.as_of), self.allows_gaps)?;
        Ok(history)
    }
}

impl History {
    fn new(decoder: Decoder, placeholder: &str) -> Self {
        Self {
            decoder,
            placeholders: Placeholders::new(placeholder),
            buckets: Buckets::new(),
            coverage: Coverage::default(),
            truncated_at: None,
            group: Vec::new(),
            entry: Vec::new(),
        }
    }

    /// Says whether the record is before the cutoff, and adds it if so.
    fn add(
        &mut self,
        record: &Message<'_>,
        cutoff: &mut Cutoff<'_>,
    ) -> Result<Result<bool, Halt>, DecodeError> {
        let [key, value] = record.payloads();
        let (key, value) = (self.decoder.open(key)?, self.decoder.open(value)?);
        let (change, place) = (Change::read(&self.decoder, value)?, Place::of(record));
        match cutoff.admits(&self.decoder, record, &change)? {
            Ok(true) => {}
            refusal => return Ok(refusal),
        }
        self.coverage.note(&self.decoder, &change)?;
        if change.is("t") {
            let later = self.truncated_at.filter(|known| place.is_before(*known));
            self.truncated_at = later.or(Some(place));
        } else if let Some(key) = key {
            self.group.clear();
            self.group.push(true.into());
            self.group.extend_from_slice(key.bytes);
            let tag = match change.after {
                None => REMOVAL,
                Some(row) if !change.is("r") && self.placeholders.may_be_in(row) => {
                    PUT_WITH_PLACEHOLDER
                }
                Some(_) => PUT,
            };
            return Ok(self.push(tag, place, change.after).map(|()| true));
        } else {
            for (tag, row) in [(REMOVAL, change.before), (PUT, change.after)] {
                let Some(row) = row else { continue };
                self.group_by_content(row)?;
                if let Err(halt) = self.push(tag, place, Some(row).filter(|_| tag == PUT)) {
                    return Ok(Err(halt));
                }
            }
        }
        Ok(Ok(true))
    }

    /// Nulls are left out, so that a row is the same before and after a column is added.
    fn group_by_content(&mut self, row: Datum<'_>) -> Result<(), DecodeError> {
        self.group.clear();
        self.group.push(false.into());
        self.decoder.fields(row, |name, value| {
            for part in value.iter().flat_map(|value| [name, value.bytes]) {
                self.group.extend_from_slice(part);
                self.group.extend(part.len().to_ne_bytes());
            }
            ControlFlow::Continue(())
        })
    }

    fn push(&mut self, tag: u8, place: Place, row: Option<Datum<'_>>) -> Result<(), Halt> {
        self.entry.clear();
        self.entry.push(tag);
        place.write(&mut self.entry);
        if let Some(row) = row {
            self.entry.extend(row.kind.to_bytes());
            self.entry.extend_from_slice(row.bytes);
        }
        self.buckets.push(&self.group, &self.entry)
    }

    fn fold(&self, group: &[u8], latest: &mut Latest, mut entry: &[u8]) {
        let ([tag], place) = (take(&mut entry), Place::read(&mut entry));
        let has_key = group.first() == Some(&1);
        let newer = [self.truncated_at, latest.last.map(|(last, _)| last).filter(|_| has_key)];
        if newer.into_iter().flatten().any(|newer| place.is_before(newer)) {
            return;
        }
        let last = latest.last.map(|(last, _)| last).filter(|_| has_key);
        let mut rivals = [last, latest.rival].into_iter().flatten();
        latest.rival = rivals.find(|other| !other.is_before(place));
        let earlier = latest.last.filter(|_| latest.copies > 0 && tag == PUT_WITH_PLACEHOLDER);
        latest.copies = match (has_key, tag) {
            (true, _) => (tag != REMOVAL).into(),
            (false, REMOVAL) => latest.copies - 1,
            (false, _) => latest.copies + 1,
        };
        if !has_key && tag == REMOVAL {
            return;
        }
        let row = Datum { kind: Kind::from_bytes(take(&mut entry)), bytes: entry };
        let filled = earlier.and_then(|(_, kind)| {
            self.placeholders.fill(&self.decoder, row, Datum { kind, bytes: &latest.row })
        });
        let kind = filled.as_ref().map_or(row.kind, |(kind, _)| *kind);
        filled.as_ref().map_or(row.bytes, |(_, bytes)| bytes).clone_into(&mut latest.row);
        latest.last = Some((place, kind));
    }

    fn print(
        &self,
        topic: &str,
        meter: &Meter,
        undecodable: &mut Undecodable,
        output: &mut impl Write,
    ) -> Result<(), Fault> {
        let (mut line, mut undecided) = (Vec::new(), 0_u64);
        let add = |group: &[u8], latest: &mut Latest, entry: &[u8]| self.fold(group, latest, entry);
        self.buckets.fold(&add, &mut |_, &Latest { copies, last, rival, ref row }| {
            undecided += u64::from(rival.is_some());
            let Some((place, kind)) = last.filter(|_| copies > 0) else { return Ok(()) };
            line.clear();
            if let Err(error) = self.decoder.write_json(Datum { kind, bytes: row }, &mut line) {
                return undecodable.note(topic, place, error);
            }
            line.push(b'\n');
            meter.advance(1);
            (0..copies).try_for_each(|_| output.write_all(&line)).map_err(unwritable)
        })?;
        if undecided > 0 {
            tracing::warn!(
                "{undecided} keys of topic {topic} end with records of the same millisecond in two \
                 partitions, as under PartitionRouting, so their rows may be out of date"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_undecided_while_its_last_records_tie_in_two_partitions() {
        let history = History::new(Decoder::default(), "");
        let mut latest = Latest::default();
        for (partition, offset, millis, is_undecided) in
            [(0, 0, 5, false), (1, 0, 5, true), (1, 1, 5, true), (2, 0, 4, true), (1, 2, 6, false)]
        {
            let place = [
                &i32::to_ne_bytes(partition)[..],
                &i64::to_ne_bytes(offset),
                &i64::to_ne_bytes(millis),
            ];
            let entry = [&[PUT][..], &place.concat(), &Kind::Text.to_bytes()].concat();
            history.fold(&[1], &mut latest, &entry);
            assert_eq!(latest.rival.is_some(), is_undecided, "{partition}:{offset}");
        }
    }
}
