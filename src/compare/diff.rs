//! Groups each key's table row with its records, and finds where they differ.
//!
//! Rows that have no key are grouped by their digest instead, and their copies are counted.

use super::buckets::{Buckets, Folded, take};
use super::digest::Hash;
use super::layout::TopicLayout;
use super::meter::Meter;
use super::owners::Owner;
use super::reading::Place;
use super::report::{Outcome, TopicReport};
use crate::format::{Datum, Kind};
use crate::model::{Fault, Halt, Key, Row, Table};
use crate::runtime::StopHandle;

/// The first byte of a record's entry. That of a row's is its pass.
const PUT: u8 = 0;
const REMOVAL: u8 = 1;

/// Which read a row comes from. A table whose backfill has a condition is read twice, as the rows
/// that fail the condition are in the topic only if they have changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Only = 2,
    All,
    Wanted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Problem {
    Missing,
    Stale,
    Extra,
    /// The key has records in two partitions, or under two encodings, and they disagree.
    Split,
    /// It was dropped, and the topic keeps it. That is no difference.
    Kept,
}

impl Problem {
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Stale => "stale",
            Self::Extra => "extra",
            Self::Split => "split",
            Self::Kept => "kept",
        }
    }
}

pub(crate) struct Difference<'a> {
    /// The layout's index among those that are compared.
    pub topic: usize,
    pub layout: &'a TopicLayout,
    pub problem: Problem,
    /// The records' key. If there is a row, it is for the sample encoder's decoder.
    pub key: Option<Datum<'a>>,
    /// The row's table and its key there, if it has one.
    pub row: Option<(&'a Table, Key)>,
    /// The fields in which a stale row differs.
    pub columns: Vec<String>,
    /// If the table has no row: the records that give the key one.
    pub copies: Vec<LastRecord>,
}

#[derive(Clone, Copy)]
pub(super) struct RecordMeta {
    pub topic: u32,
    pub place: Place,
    /// Whether the record came after the tables began to be read.
    pub is_late: bool,
}

/// Writes rows and records into the buckets. Its buffers are kept from one to the next.
#[derive(Default)]
pub(super) struct Entries {
    group: Vec<u8>,
    entry: Vec<u8>,
    table_key: Vec<u8>,
}

impl Entries {
    /// Every row must be folded before any record.
    pub fn row(
        &mut self,
        buckets: &mut Buckets,
        pass: Pass,
        (topic, index): (u32, u32),
        key: Option<(Datum<'_>, u32)>,
        digest: &[u8],
        (table, row): (&Table, &Row),
    ) -> Result<(), Halt> {
        self.begin(topic, key, digest, pass as u8);
        if key.is_some() {
            row.write_key(&table.key, &mut self.table_key);
            self.entry.extend_from_slice(digest);
            self.entry.extend(index.to_ne_bytes());
            self.entry.extend_from_slice(&self.table_key);
        }
        buckets.push(&self.group, &self.entry)
    }

    /// A record that has a key, which comes with a hash of its fields' names.
    pub fn record(
        &mut self,
        buckets: &mut Buckets,
        meta: RecordMeta,
        key: (Datum<'_>, u32),
        LastRecord { encoding, owner, has_row, .. }: LastRecord,
        digest: &[u8],
    ) -> Result<(), Halt> {
        self.begin(meta.topic, Some(key), &[], if has_row { PUT } else { REMOVAL });
        self.entry.push(meta.is_late.into());
        meta.place.write(&mut self.entry);
        self.entry.extend(key.0.kind.to_bytes());
        self.entry.extend(encoding.to_ne_bytes());
        self.entry.extend(owner.0.to_ne_bytes());
        self.entry.extend_from_slice(if has_row { digest } else { &[] });
        buckets.push(&self.group, &self.entry)
    }

    /// One copy more or fewer of a row that has no key.
    pub fn copy(
        &mut self,
        buckets: &mut Buckets,
        meta: RecordMeta,
        digest: &[u8],
        is_added: bool,
    ) -> Result<(), Halt> {
        self.begin(meta.topic, None, digest, if is_added { PUT } else { REMOVAL });
        self.entry.push(meta.is_late.into());
        buckets.push(&self.group, &self.entry)
    }

    fn begin(&mut self, topic: u32, key: Option<(Datum<'_>, u32)>, digest: &[u8], tag: u8) {
        self.group.clear();
        self.group.extend(topic.to_ne_bytes());
        self.group.push(key.is_some().into());
        self.group.extend(key.map_or(0, |(_, names)| names).to_ne_bytes());
        self.group.extend_from_slice(key.map_or(digest, |(key, _)| key.bytes));
        self.entry.clear();
        self.entry.push(tag);
    }
}

/// The topic's index, and the key's bytes if there is a key.
fn read_group(mut group: &[u8]) -> (usize, Option<&[u8]>) {
    let topic = u32::from_ne_bytes(take(&mut group)) as usize;
    let [has_key, ..]: [u8; 5] = take(&mut group);
    (topic, (has_key == 1).then_some(group))
}

/// All that is known of one key, or of one keyless row.
#[derive(Default)]
struct KeyState {
    rows: i64,
    /// How many of them the topic must have.
    wanted: i64,
    /// The last row's entry.
    row: Vec<u8>,
    /// How many rows the topic folds to.
    copies: i64,
    digest: Vec<Hash>,
    last: Option<(LastRecord, Kind)>,
    /// The last records of the key's other partitions and encodings.
    others: Vec<LastRecord>,
    is_late: bool,
}

/// The last record that one partition has under one encoding of a key.
#[derive(Clone, Copy)]
pub(crate) struct LastRecord {
    pub place: Place,
    /// Its index among the [`Encodings`](super::encodings::Encodings). Compaction goes by it.
    pub encoding: u32,
    pub owner: Owner,
    pub has_row: bool,
}

impl LastRecord {
    fn is_replaced_by(self, later: Self) -> bool {
        (self.place.partition, self.encoding) == (later.place.partition, later.encoding)
    }
}

impl Folded for KeyState {
    fn heap_bytes(&self) -> usize {
        self.row.capacity()
            + self.digest.capacity() * size_of::<Hash>()
            + self.others.capacity() * size_of::<LastRecord>()
    }

    fn clear(&mut self) {
        let Self { rows, wanted, row, copies, digest, last, others, is_late } = self;
        (*rows, *wanted, *copies, *last, *is_late) = Default::default();
        row.clear();
        digest.clear();
        others.clear();
    }
}

impl KeyState {
    fn add(&mut self, placeholders: &[Option<Hash>], has_key: bool, mut entry: &[u8]) {
        let [tag] = take(&mut entry);
        if tag > REMOVAL {
            self.rows += i64::from(tag != Pass::Wanted as u8);
            self.wanted += i64::from(tag != Pass::All as u8);
            return entry.clone_into(&mut self.row);
        }
        self.is_late |= take(&mut entry) == [1];
        if !has_key {
            self.copies += if tag == PUT { 1 } else { -1 };
            return;
        }
        let (place, kind) = (Place::read(&mut entry), Kind::from_bytes(take(&mut entry)));
        let encoding = u32::from_ne_bytes(take(&mut entry));
        let owner = Owner(u32::from_ne_bytes(take(&mut entry)));
        let record = LastRecord { place, encoding, owner, has_row: tag == PUT };
        self.others.retain(|other| !other.is_replaced_by(record));
        match self.last {
            Some((last, _)) if last.is_replaced_by(record) => {}
            Some((last, _)) if place.is_before(last.place) => return self.others.push(record),
            Some((last, _)) => self.others.push(last),
            None => {}
        }
        (self.last, self.copies) = (Some((record, kind)), record.has_row.into());
        let hashes = entry.as_chunks().0;
        if self.digest.len() != hashes.len() {
            return hashes.clone_into(&mut self.digest);
        }
        let own = self.row.as_chunks().0;
        for (slot, (known, hash)) in self.digest.iter_mut().zip(hashes).enumerate() {
            // A placeholder keeps the earlier value, unless it is the row's real value.
            if placeholders.get(slot) != Some(&Some(*hash)) || own.get(slot) == Some(hash) {
                *known = *hash;
            }
        }
    }

    /// Compaction keeps the row of each encoding and partition. And partitions are read in any
    /// order, so a consumer may see another's delete after the row.
    fn is_split(&self) -> bool {
        let Some((last, _)) = self.last else { return false };
        let is_elsewhere = |other: &LastRecord| other.place.partition != last.place.partition;
        self.others.iter().any(|other| other.has_row || (last.has_row && is_elsewhere(other)))
    }

    fn live_copies(&self) -> impl Iterator<Item = &LastRecord> {
        self.last.iter().map(|(last, _)| last).chain(&self.others).filter(|it| it.has_row)
    }

    fn is_kept(&self, layout: &TopicLayout) -> bool {
        let is_listed = |LastRecord { place, owner, .. }: &LastRecord| {
            *owner == Owner::OTHER_TABLE
                || layout.kept.iter().any(|kept| kept.contains(place.partition, place.offset))
        };
        let is_extra =
            self.copies > self.rows || (self.rows == 0 && self.live_copies().next().is_some());
        is_extra && !self.is_late && (layout.keeps_extra_rows || self.live_copies().any(is_listed))
    }

    fn problem(&self, layout: &TopicLayout) -> Option<Problem> {
        if self.is_kept(layout) {
            Some(Problem::Kept)
        } else if self.is_split() {
            Some(Problem::Split)
        } else if self.copies < self.wanted {
            Some(Problem::Missing)
        } else if self.copies > self.rows {
            Some(Problem::Extra)
        } else {
            (!self.row.starts_with(self.digest.as_flattened())).then_some(Problem::Stale)
        }
    }

    fn difference<'a>(
        &self,
        (topic, layout): (usize, &'a TopicLayout),
        problem: Problem,
        key: Option<&'a [u8]>,
    ) -> Difference<'a> {
        let names = &layout.fields.names;
        let mut entry = self.row.get(size_of::<Hash>() * names.len()..).unwrap_or_default();
        let table = layout.tables.get(u32::from_ne_bytes(take(&mut entry)) as usize);
        let table = table.filter(|_| self.rows > 0 && key.is_some());
        let kind = table.map_or(self.last.map(|(_, kind)| kind), |table| table.key_kind);
        let row = table.map(|own| {
            let columns = Vec::from_iter(0..own.table.key.len());
            (&*own.table, Row::from_packed(entry.to_vec().into()).key(&columns))
        });
        let pairs = names.iter().zip(self.digest.iter().zip(self.row.as_chunks().0));
        let columns = pairs.filter(|(_, (sent, own))| sent != own);
        Difference {
            topic,
            layout,
            problem,
            key: kind.zip(key).map(|(kind, bytes)| Datum { kind, bytes }),
            row,
            copies: self.live_copies().filter(|_| self.rows == 0).copied().collect(),
            columns: columns.map(|(name, _)| String::from_utf8_lossy(name).into()).collect(),
        }
    }
}

/// Fills in the counts of `reports`, and gives `found` each difference.
pub(super) fn find_differences(
    buckets: &Buckets,
    layouts: &[TopicLayout],
    reports: &mut [TopicReport],
    (meter, stop): (&Meter, &StopHandle),
    mut found: impl FnMut(Difference<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let add = |group: &[u8], state: &mut KeyState, entry: &[u8]| {
        let (topic, key) = read_group(group);
        if let Some(layout) = layouts.get(topic) {
            state.add(&layout.fields.placeholders, key.is_some(), entry);
        }
    };
    let mut ticks = meter.ticks(stop);
    buckets.fold(&add, &mut |group, state| {
        ticks.tick()?;
        let (topic, key) = read_group(group);
        let outcome = reports.get_mut(topic).map(|report| &mut report.outcome);
        let Some((layout, Outcome::Compared(counts))) = layouts.get(topic).zip(outcome) else {
            return Ok(());
        };
        counts.rows += state.rows.unsigned_abs();
        let wrong =
            (state.wanted - state.copies).max(state.copies - state.rows).max(1).unsigned_abs();
        match state.problem(layout) {
            None => {}
            Some(_) if state.is_late => counts.changing += wrong,
            Some(_) if key.is_some() && state.rows > 1 => {
                counts.sharing_keys += state.rows.unsigned_abs();
            }
            Some(problem) => {
                *match problem {
                    Problem::Missing => &mut counts.missing,
                    Problem::Stale => &mut counts.stale,
                    Problem::Extra => &mut counts.extra,
                    Problem::Split => &mut counts.split,
                    Problem::Kept => &mut counts.kept,
                } += wrong;
                found(state.difference((topic, layout), problem, key))?;
            }
        }
        Ok(())
    })
}
