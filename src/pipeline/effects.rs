//! Carries out what the engine asks for.

use std::mem;
use std::sync::mpsc::{Receiver, SyncSender};

use super::committer::Parcel;
use super::freshness::{Freshness, now_millis};
use super::monitor::{Counts, Monitor};
use super::overlap::Overlap;
use super::waymarks::Waymarks;
use crate::engine::{Commit, Output, Report, Request};
use crate::format::Encoder;
use crate::model::{Aside, Event, EventKind, Fault, Notice, NoticeStep, Records, RecordsMark};
use crate::source::Running;

pub(super) struct Effects<'a> {
    source: &'a mut dyn Running,
    encoder: Encoder,
    records: Records,
    sealed: RecordsMark,
    parcels: SyncSender<Parcel>,
    spares: Receiver<Records>,
    monitor: &'a Monitor,
    /// The streamed and backfilled rows since the last commit: all, and those that are sealed.
    rows: [u64; 2],
    sealed_rows: [u64; 2],
    /// Whether a backfill has begun whose end has not been logged.
    pub is_backfilling: bool,
    pub freshness: Freshness,
    pub waymarks: Waymarks,
    pub overlap: Overlap,
}

impl<'a> Effects<'a> {
    pub fn new(
        source: &'a mut dyn Running,
        encoder: Encoder,
        parcels: SyncSender<Parcel>,
        spares: Receiver<Records>,
        monitor: &'a Monitor,
    ) -> Self {
        let (records, sealed) = Default::default();
        Self {
            source,
            encoder,
            records,
            sealed,
            parcels,
            spares,
            monitor,
            rows: [0; 2],
            sealed_rows: [0; 2],
            is_backfilling: false,
            freshness: Freshness::default(),
            waymarks: Waymarks::default(),
            overlap: Overlap(None),
        }
    }

    /// Hands over the records before `end`. It waits while the committer is behind.
    fn ship(&mut self, end: RecordsMark, commit: Option<(Commit, Counts)>) -> Result<(), Fault> {
        let mut rest = self.spares.try_recv().unwrap_or_default();
        self.records.move_tail(end, &mut rest);
        self.sealed = RecordsMark::default();
        let records = mem::replace(&mut self.records, rest);
        // The committer hangs up only on a fault of its own, which is the one that gets reported.
        self.parcels.send(Parcel { records, commit }).map_err(|_| Fault::Stopped)
    }
}

impl Output for Effects<'_> {
    fn emit(&mut self, event: &Event<'_>) -> Result<bool, Fault> {
        let is_change = matches!(event.kind, EventKind::Change { .. });
        if is_change {
            self.freshness.open_micros = Some(event.source_time_micros);
            self.waymarks.saw_change();
        }
        let mark = self.records.mark();
        let is_emitted = self.encoder.encode(event, &mut self.records)?;
        self.overlap.trim(event, &mut self.records, mark);
        self.rows[usize::from(!is_change)] += u64::from(is_emitted);
        Ok(is_emitted)
    }

    fn emit_aside(&mut self, aside: Aside<'_>) -> Result<bool, Fault> {
        let mark = self.records.mark();
        let is_emitted = self.encoder.encode_aside(aside, &mut self.records)?;
        self.overlap.trim_aside(aside, &mut self.records, mark);
        if matches!(aside, Aside::Begin(transaction) if self.overlap.is_in(transaction)) {
            // Debezium has sent its BEGIN.
            self.encoder.begin_transaction(&mut Records::default())?;
        }
        Ok(is_emitted)
    }

    fn notify(&mut self, notice: &Notice) -> Result<(), Fault> {
        self.encoder.encode_notice(notice, &mut self.records)?;
        match &notice.step {
            NoticeStep::Started { tables } => {
                self.is_backfilling = true;
                match tables.as_slice() {
                    [table] => tracing::info!("backfilling {table}"),
                    tables => tracing::info!("backfilling {} tables", tables.len()),
                }
            }
            NoticeStep::TableDone { table, rows } => {
                tracing::info!("backfilled {table}: {rows} rows")
            }
            NoticeStep::Paused => tracing::info!("backfill paused"),
            NoticeStep::Resumed => tracing::info!("backfill resumed"),
            NoticeStep::Aborted { tables, cause } => {
                tables
                    .iter()
                    .for_each(|table| tracing::info!("backfill of {table} aborted: {cause}"));
            }
            NoticeStep::Completed => {}
        }
        Ok(())
    }

    fn seal(&mut self) {
        (self.sealed, self.sealed_rows) = (self.records.mark(), self.rows);
        self.freshness.seal();
        self.waymarks.seal();
    }

    fn release(&mut self) -> Result<(), Fault> {
        self.ship(self.records.mark(), None)
    }

    fn commit(&mut self, mut commit: Commit) -> Result<(), Fault> {
        self.source.stamp(&mut commit.checkpoint);
        self.waymarks.stamp(&mut commit.checkpoint);
        self.overlap.settle(&mut commit.checkpoint);
        self.freshness.stamp(&mut commit.checkpoint, now_millis());
        let [streamed_rows, backfilled_rows] = mem::take(&mut self.sealed_rows);
        self.rows = [self.rows[0] - streamed_rows, self.rows[1] - backfilled_rows];
        let altered = self.encoder.take_altered();
        let counts = Counts { streamed_rows, backfilled_rows, altered, ..Counts::default() };
        self.ship(self.sealed, Some((commit, counts)))
    }

    fn request(&mut self, request: Request) {
        match request {
            Request::Read(request) => self.source.read(request),
            Request::Probe => {
                self.monitor.probing();
                self.source.probe();
            }
            Request::Survey => self.source.survey(),
        }
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Drift { table, cause } => tracing::warn!("drift in table {table}: {cause}"),
            Report::Discarded { table, cause } => {
                tracing::info!("reading the waiting rows of {table} again, after {cause}")
            }
            Report::SchemaChanged { table, description } => {
                tracing::info!("table {table} changed: {description}")
            }
            Report::SignalRefused { id, cause } => {
                tracing::error!("signal {id:?} was refused: {cause}")
            }
        }
    }
}
