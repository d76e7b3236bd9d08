//! Finds where Debezium's MySQL connector left off.
//!
//! Its offset has the GTIDs of the transactions before the one that it was in. The binlog is read
//! on from those for as long as the topics have each record.

use std::ops::ControlFlow;

use serde_json::Value;

use crate::config::ConnectorConfig;
use crate::format::{Encoder, OfflineDecoder};
use crate::model::{
    Checkpoint, ControlEvent, Event, EventKind, Fault, Halt, HaltCode, Opaque, PartlyDelivered,
    Position, Records, StreamEvent, Transaction,
};
use crate::source::database;
use crate::source::mysql::gtid::{BinlogPosition, Gtid, GtidSet};
use crate::source::takeover::{
    DebeziumOffset, Evidence, Identity, Origin, Place, ResumePoint, payload, require_streaming,
    row_hash,
};

pub(super) struct BinlogOffset(pub GtidSet);

impl BinlogOffset {
    pub fn parse(offset: Option<&Value>) -> Result<Self, Halt> {
        let gtids = require_streaming(offset)?["gtids"].as_str();
        match gtids.and_then(|text| text.parse::<GtidSet>().ok()) {
            // A server's very first transaction is in the offset before it has been delivered.
            Some(gtids) if gtids.count() > 1 => Ok(Self(gtids)),
            _ => Err(Halt::new(
                HaltCode::Takeover,
                "the connector's offset has no GTIDs to go on from",
                "with gtid_mode=ON, let Debezium deliver some changes, then import again",
            )),
        }
    }
}

impl DebeziumOffset for BinlogOffset {
    fn place(&self, source: &Value) -> Place {
        match origin(source) {
            Some((gtid, _)) if self.0.contains(gtid) => Place::Covered,
            Some((_, origin)) => Place::Beyond(origin),
            None => Place::Unknown,
        }
    }
}

fn origin(source: &Value) -> Option<(Gtid, Origin)> {
    let gtid = source["gtid"].as_str()?.parse::<Gtid>().ok()?;
    Some((gtid, Origin::of((gtid, source["pos"].as_u64()?, source["row"].as_u64()?))))
}

pub(super) fn start_after(gtids: GtidSet, checkpoint: &mut Checkpoint) {
    let start = BinlogPosition::new(gtids);
    checkpoint.position = Some(start.position());
    checkpoint.resume_token = Some(Opaque::new(&start));
}

pub(super) struct BinlogWalk {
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
    pub fn new(
        config: &ConnectorConfig,
        offset: &BinlogOffset,
        evidence: Evidence,
        head: Position,
    ) -> Self {
        let (decoder, position) = (OfflineDecoder::default(), Position::count(offset.0.count()));
        Self {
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
    pub fn step(&mut self, event: StreamEvent) -> Result<ControlFlow<()>, Fault> {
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
                from = origin(&payload(&value)["source"]);
            }
            self.evidence.is_incomplete |= from.is_none();
            let row = row_hash(record.topic, record.key, || value);
            self.has_missed = !from.is_some_and(|(_, origin)| {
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

    pub fn finish(self, trusts_offset: bool) -> Result<ResumePoint, Halt> {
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
