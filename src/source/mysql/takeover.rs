//! Finds where Debezium's MySQL or MariaDB connector left off.
//!
//! Its offset has the place before the transaction that it was in. The binlog is read on from there
//! for as long as the topics have each record.

use std::ops::ControlFlow;

use serde_json::Value;

use super::gtid::{BinlogPosition, Gtid};
use super::position::{self, ResumeToken};
use super::{Mysql, offset};
use crate::config::ConnectorConfig;
use crate::format::{Encoder, OfflineDecoder};
use crate::model::{
    Checkpoint, ControlEvent, Event, EventKind, Fault, Halt, HaltCode, PartlyDelivered, Position,
    Records, StreamEvent, Transaction,
};
use crate::runtime::Scale;
use crate::source::takeover::{
    DebeziumOffset, Evidence, Identity, Origin, Place, ResumePoint, TRY_LATER, Takeover, payload,
    read_ahead, require_streaming, row_hash,
};
use crate::source::{Source, database};

impl Mysql {
    pub(super) fn take_over_at(
        mut self: Box<Self>,
        takeover: &Takeover<'_>,
        checkpoint: &mut Checkpoint,
    ) -> Result<(), Fault> {
        self.check_capture()?;
        let offset = BinlogOffset(self.place_of(require_streaming(takeover.offset)?)?);
        let evidence = (takeover.read_topics)(&offset)?;
        ResumeToken::from(offset.0.clone()).store(checkpoint);
        self.resume(checkpoint)?;
        let mut walk = BinlogWalk::new(takeover.config, offset, evidence, self.head()?);
        let start = |deliver| self.start(checkpoint, Vec::new(), deliver, Scale::default());
        let running = read_ahead(start, |event| walk.step(event))?;
        walk.finish(takeover.trusts_offset)?.apply(checkpoint);
        checkpoint.resume_token = checkpoint.position.and_then(|at| running.resume_token(at));
        Ok(())
    }

    fn place_of(&self, offset: &Value) -> Result<position::Place, Fault> {
        // A server's very first transaction is in the offset before it has been delivered.
        if let Some(gtids) = offset::gtids(offset).filter(|gtids| gtids.count() > 1)
            && self.ask(async |client| Ok(client.has_gtids().await?))?
        {
            return Ok(position::Place::Gtids(BinlogPosition::new(gtids)));
        }
        let boundary = offset::coordinates(offset).map(|at| self.boundary_at(&at)).transpose()?;
        let cause = "the server's binlog does not have the place that the connector's offset names";
        Ok(position::Place::File(
            boundary.flatten().ok_or_else(|| Halt::new(HaltCode::Takeover, cause, TRY_LATER))?,
        ))
    }
}

struct BinlogOffset(position::Place);

impl BinlogOffset {
    /// Where a record's `source` block says that it is from, and whether the offset covers that.
    fn origin(&self, source: &Value) -> Option<(Origin, bool)> {
        let row = source["row"].as_u64()?;
        Some(match &self.0 {
            position::Place::Gtids(place) => {
                let gtid = source["gtid"].as_str()?.parse::<Gtid>().ok()?;
                (Origin::of((gtid, source["pos"].as_u64()?, row)), place.gtids.contains(gtid))
            }
            position::Place::File(place) => {
                let at = offset::coordinates(source)?.packed();
                (Origin::of((at, row)), at < place.at.packed())
            }
        })
    }
}

impl DebeziumOffset for BinlogOffset {
    fn place(&self, source: &Value) -> Place {
        match self.origin(source) {
            Some((_, true)) => Place::Covered,
            Some((origin, false)) => Place::Beyond(origin),
            None => Place::Unknown,
        }
    }
}

struct BinlogWalk {
    offset: BinlogOffset,
    evidence: Evidence,
    encoder: Encoder,
    decoder: OfflineDecoder,
    /// The end of the log once Debezium had stopped.
    head: Position,
    /// It moves only with records that were found, so that what else the log has after the last
    /// of them, such as a TRUNCATE, is still there for the pipeline.
    point: ResumePoint,
    open: Option<Transaction>,
    has_missed: bool,
}

impl BinlogWalk {
    fn new(
        config: &ConnectorConfig,
        offset: BinlogOffset,
        evidence: Evidence,
        head: Position,
    ) -> Self {
        let (decoder, position) = (OfflineDecoder::default(), offset.0.position());
        Self {
            offset,
            evidence,
            encoder: Encoder::offline(config, database(config), &decoder.offline_schemas),
            decoder,
            head,
            point: ResumePoint { position, last_commit: None, partly_delivered: None },
            open: None,
            has_missed: false,
        }
    }

    /// Breaks off at the first record that no topic has, or at the end of the log.
    fn step(&mut self, event: StreamEvent) -> Result<ControlFlow<()>, Fault> {
        let (mut records, mut reached) = (Records::default(), Position::default());
        match (event, self.open) {
            (StreamEvent::Begin(transaction), _) => self.open = Some(transaction),
            (StreamEvent::Change(change), Some(open)) => {
                let event = Event {
                    table: &change.table,
                    kind: EventKind::Change { xid: open.xid, rows: &change.rows },
                    position: change.position,
                    previous_commit: None,
                    source_time_micros: open.committed_at_micros,
                    file_place: change.file_place.as_ref(),
                };
                self.encoder.encode(&event, &mut records)?;
                self.follow(open, change.position, &records);
            }
            (
                StreamEvent::Truncate { position, shape: Some(table), file_place, .. },
                Some(open),
            ) => {
                let control = ControlEvent::Truncate {
                    table: &table,
                    transaction: &open,
                    position,
                    previous_commit: None,
                    file_place: file_place.as_ref(),
                };
                self.encoder.encode_control(control, &mut records)?;
                self.follow(open, position, &records);
            }
            (StreamEvent::Commit { end }, _) => {
                if self.point.partly_delivered.take().is_some() {
                    self.point.position = end;
                }
                (self.open, reached) = (None, end);
            }
            (StreamEvent::Keepalive(position), None) => reached = position,
            _ => {}
        }
        let is_over = self.has_missed || reached >= self.head;
        Ok(if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// Moves past those of a change's records that were delivered.
    fn follow(&mut self, open: Transaction, position: Position, records: &Records) {
        let mut from = None;
        for record in records.iter() {
            let (value, is_tombstone) = (self.decoder.decode(record.value), record.value.is_none());
            if !is_tombstone {
                from = self.offset.origin(&payload(&value)["source"]);
            }
            self.evidence.is_incomplete |= from.is_none();
            let row = row_hash(record.topic, record.key, || value);
            self.has_missed = !from.is_some_and(|(origin, _)| {
                self.evidence.take(&Identity { origin, row, is_tombstone })
            });
            if self.has_missed {
                return;
            }
            let earlier = self.point.partly_delivered.filter(|part| part.position == position);
            let records = earlier.map_or(0, |part| part.records) + 1;
            self.point.position = open.commit;
            self.point.partly_delivered =
                Some(PartlyDelivered { xid: open.xid, commit: open.commit, position, records });
        }
    }

    fn finish(self, trusts_offset: bool) -> Result<ResumePoint, Halt> {
        if self.has_missed && self.evidence.is_incomplete && !trusts_offset {
            return Err(Halt::new(
                HaltCode::Takeover,
                "a transform removes the records' source block or routes them by content, so the topics do not show \
                 how much Debezium delivered of the transaction that its offset is in",
                "set heartbeat.interval.ms on Debezium's connector and import with the application's writes paused, \
                 or add --trust-offset, which repeats that transaction",
            ));
        }
        self.evidence.require_explained().map(|()| self.point)
    }
}
