//! Reads tables through the backfill's reader and the real encoder, and stores each row's digest.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{iter, thread};

use super::Comparison;
use super::allowance::Allowance;
use super::buckets::Buckets;
use super::diff::{Entries, Pass};
use super::digest::Digester;
use super::layout::{SampleEncoder, TopicLayout};
use super::meter::Meter;
use super::report::Outcome;
use crate::config::{ConnectorConfig, Converter};
use crate::engine::is_same_layout;
use crate::format::Extent;
use crate::model::{
    Blocker, Chunk, ChunkRows, EventKind, Fault, Halt, Key, KeyRange, ReadOutcome, ReadRequest,
    Row, Scope, SnapshotMark, Table, TableName,
};
use crate::runtime::{StopHandle, lock};
use crate::source::Source;

const BUSY_DELAY: Duration = Duration::from_millis(200);

/// Why a table was not read to its end.
enum Interruption {
    Because(&'static str),
    Denied(Blocker),
    Fault(Fault),
}

impl<F: Into<Fault>> From<F> for Interruption {
    fn from(fault: F) -> Self {
        Self::Fault(fault.into())
    }
}

const CHANGED: Interruption = Interruption::Because("changed its columns while it was read");

/// One table's read, shared by the threads of its ranges.
struct Scan<'a> {
    config: &'a ConnectorConfig,
    source: &'a dyn Source,
    allowance: &'a Allowance,
    stop: &'a StopHandle,
    meter: &'a Meter,
    layout: &'a TopicLayout,
    table: &'a Arc<Table>,
    /// The topic's place among all, and the table's among the topic's.
    indexes: (u32, u32),
    pass: Pass,
    table_id: OnceLock<u32>,
    buckets: Mutex<&'a mut Buckets>,
}

impl Comparison<'_> {
    /// Whether the server takes all of these as values of the table's key.
    pub fn accepts_keys(&self, table: &TableName, keys: &[Key]) -> Result<bool, Fault> {
        let outcome =
            self.source.read(&ReadRequest::apart(table, Scope::Keys(keys.to_vec()), false))?;
        Ok(!matches!(outcome, ReadOutcome::KeyChanged))
    }
}

/// Reads the tables of topics.
pub(super) struct TableScan<'a> {
    pub config: &'a ConnectorConfig,
    pub source: &'a mut dyn Source,
    pub allowance: &'a Allowance,
    pub stop: &'a StopHandle,
    pub meter: &'a Meter,
}

impl TableScan<'_> {
    /// Gives the outcome if one of the topic's tables cannot be read now.
    pub fn read(
        &mut self,
        (topic, layout): (u32, &TopicLayout),
        buckets: &mut Buckets,
    ) -> Result<Option<Outcome>, Fault> {
        let conditions = &self.config.backfill.conditions;
        let passes =
            (0..).zip(&layout.tables).filter(|(_, own)| !own.is_gone).flat_map(|(index, own)| {
                let passes = match conditions.of(&own.table.name) {
                    None => &[Pass::Only][..],
                    Some(_) => &[Pass::All, Pass::Wanted],
                };
                passes.iter().map(move |&pass| (index, own, pass))
            });
        for (index, own, pass) in passes {
            let name = &own.table.name;
            self.meter.begin(format!("reading {name}"), self.source.rows_estimate(name)?);
            let Self { config, source, allowance, stop, meter } = self;
            let (table, buckets) = (&own.table, Mutex::new(&mut *buckets));
            let (source, indexes) = (&**source, (topic, index));
            let scan = Scan {
                config,
                source,
                allowance,
                stop,
                meter,
                layout,
                table,
                indexes,
                pass,
                table_id: OnceLock::new(),
                buckets,
            };
            let (reason, is_denied) = match scan.run() {
                Ok(()) => continue,
                Err(Interruption::Because(reason)) => (format!("{name} {reason}"), false),
                Err(Interruption::Denied(Blocker { cause, remedy })) => {
                    (format!("{cause}; {remedy}"), true)
                }
                Err(Interruption::Fault(fault)) => return Err(fault),
            };
            return Ok(Some(Outcome::Postponed { reason, is_denied }));
        }
        Ok(None)
    }
}

impl Scan<'_> {
    fn run(&self) -> Result<(), Interruption> {
        let ranges_max = self.config.backfill.readers;
        let note = |outcome| self.note(&mut self.encoder(), outcome).map(drop);
        let plan = match self.read(Scope::Plan {
            ranges_max,
            await_writers: false,
            may_be_by_page: false,
            estimates_rows: false,
        })? {
            ReadOutcome::Planned(plan) => plan,
            ReadOutcome::Keyless => return note(self.read(Scope::Whole)?),
            other => return note(other),
        };
        let (key_shape, readers) = (&plan.key_shape, plan.ranges.len().min(ranges_max));
        let ranges = Mutex::new(plan.ranges.iter().cloned());
        let next = || lock(&ranges).next();
        let read_ranges = || {
            let mut encoder = self.encoder();
            iter::from_fn(next)
                .try_for_each(|it| self.read_range(&mut encoder, key_shape, it, readers))
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..readers).map(|_| scope.spawn(read_ranges)).collect();
            let panicked = |_| Err(Halt::internal("a reader's thread panicked").into());
            threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(panicked))
        })
    }

    fn encoder(&self) -> SampleEncoder {
        // In text, only the envelope's next field tells where the row ends.
        let is_text = matches!(self.config.records.value, Converter::String);
        let is_trimmed = self.layout.fields.in_envelope && !is_text;
        let extent = if is_trimmed { Extent::KeyAndRow } else { Extent::Whole };
        SampleEncoder::new(self.config).writing_only(extent)
    }

    fn read_range(
        &self,
        encoder: &mut SampleEncoder,
        key_shape: &str,
        mut range: KeyRange,
        readers: usize,
    ) -> Result<(), Interruption> {
        let limits = &self.config.backfill;
        let rate = limits.rows_per_second_max.map(|rate| (rate as f64 / readers as f64).max(1.0));
        let rows_limit =
            rate.map_or(limits.chunk_rows, |rate| limits.chunk_rows.min(rate as usize));
        let mut rows_max = rows_limit;
        loop {
            let (key_shape, started) = (key_shape.to_owned(), Instant::now());
            let outcome = self.read(Scope::Range { key_shape, range: range.clone(), rows_max })?;
            let (rows, bytes, resume_after) = self.note(encoder, outcome)?;
            if resume_after.is_none() {
                return Ok(());
            }
            range.after = resume_after;
            // Aims below the byte bound, as a read that passes it costs its connection.
            let row_bytes = (bytes / rows.max(1)).max(1);
            rows_max = (limits.chunk_bytes / 4 * 3 / row_bytes).clamp(1, rows_limit);
            let share = rate.map(|rate| Duration::from_secs_f64(rows as f64 / rate));
            self.stop.sleep(share.unwrap_or_default().saturating_sub(started.elapsed()))?;
        }
    }

    fn read(&self, scope: Scope) -> Result<ReadOutcome, Interruption> {
        let request = ReadRequest::apart(&self.table.name, scope, self.pass == Pass::Wanted);
        let deadline = Instant::now() + self.allowance.lock_wait();
        loop {
            let asked_at = Instant::now();
            match self.source.read(&request)? {
                ReadOutcome::Busy if asked_at < deadline => self.stop.sleep(BUSY_DELAY)?,
                ReadOutcome::Busy => {
                    return Err(Interruption::Because("stays locked, or has been dropped"));
                }
                outcome => return Ok(outcome),
            }
            self.allowance.note_lock_wait(asked_at.elapsed());
        }
    }

    /// Gives the chunk's number of rows, their size, and the key to go on from.
    fn note(
        &self,
        encoder: &mut SampleEncoder,
        outcome: ReadOutcome,
    ) -> Result<(usize, usize, Option<Key>), Interruption> {
        let Chunk { table, table_id, rows, resume_after, .. } = match outcome {
            ReadOutcome::Chunk(chunk) => chunk,
            ReadOutcome::BadFilter(_) => {
                return Err(Interruption::Because("has a snapshot condition that cannot be used"));
            }
            ReadOutcome::Denied(blocker) => return Err(Interruption::Denied(blocker)),
            _ => return Err(CHANGED),
        };
        if *self.table_id.get_or_init(|| table_id) != table_id {
            return Err(Interruption::Because("was replaced while it was read"));
        } else if !is_same_layout(&table, self.table) {
            return Err(CHANGED);
        }
        let rows: Box<dyn Iterator<Item = Result<Row, Halt>>> = match rows {
            ChunkRows::Memory(rows) => Box::new(rows.into_iter().map(Ok)),
            ChunkRows::Spilled { rows, .. } => rows,
        };
        let (mut digester, mut entries) = (Digester::new(&self.layout.fields), Entries::default());
        let (mut count, mut bytes) = (0, 0);
        let key_names = self.layout.tables[self.indexes.1 as usize].key_names;
        let unreadable = |_| Halt::internal("a row's own record cannot be decoded");
        for row in rows {
            let row = row?;
            (count, bytes) = (count + 1, bytes + row.size_bytes());
            let read = EventKind::Read { row: &row, mark: SnapshotMark::Incremental };
            encoder.encode(self.table, read)?;
            let SampleEncoder { records, decoder, .. } = encoder;
            let Some(record) = records.iter().next() else { continue };
            if **record.topic != *self.layout.topic {
                return Err(Interruption::Because("has rows that a transform sends elsewhere"));
            }
            let key = decoder.open(record.key).map_err(unreadable)?.map(|key| (key, key_names));
            let value = decoder.open(record.value).map_err(unreadable)?;
            if digester.read_new(decoder, value).map_err(unreadable)? {
                let (buckets, digest) = (&mut lock(&self.buckets), digester.digest());
                entries.row(buckets, self.pass, self.indexes, key, digest, (&table, &row))?;
            }
        }
        self.meter.advance(count);
        self.allowance.spend(self.indexes.0, bytes)?;
        Ok((count, bytes, resume_after))
    }
}
