//! Follows the log from Debezium's offset to the first record that no topic has.

use std::ops::ControlFlow;

use super::offset::{NO_TRANSACTION, Offset};
use crate::config::ConnectorConfig;
use crate::format::{Encoder, OfflineDecoder};
use crate::model::{
    ControlEvent, Event, EventKind, Fault, Halt, HaltCode, PartlyDelivered, Position, Record,
    Records, StreamEvent, Transaction,
};
use crate::source::database;
use crate::source::takeover::{
    Evidence, Identity, Origin, ResumePoint, TRY_LATER, payload, row_hash,
};

pub(crate) struct Walk<'a> {
    offset: &'a Offset,
    evidence: Evidence,
    trusts_offset: bool,
    encoder: Encoder,
    decoder: OfflineDecoder,
    /// The end of the log once Debezium had stopped.
    head: Position,
    point: ResumePoint,
    open: Option<Transaction>,
    /// The slot is past the offset, which is harmless only if it still has the offset's transaction.
    is_slot_ahead: bool,
    /// The offset's own record is in no topic, and is assumed to have been delivered.
    took_on_trust: bool,
    /// The walk has come to a record that is in no topic.
    has_missed: bool,
    has_metadata: bool,
}

impl<'a> Walk<'a> {
    pub fn new(
        config: &ConnectorConfig,
        offset: &'a Offset,
        evidence: Evidence,
        (confirmed, head): (Position, Position),
        trusts_offset: bool,
    ) -> Self {
        let (decoder, last_commit) = (OfflineDecoder::default(), offset.last_commit);
        let position = confirmed.max(last_commit.unwrap_or_default());
        Self {
            offset,
            evidence,
            trusts_offset,
            encoder: Encoder::offline(config, database(config), &decoder.offline_schemas),
            decoder,
            head,
            point: ResumePoint { position, last_commit, partly_delivered: None },
            open: None,
            is_slot_ahead: confirmed > offset.frontier(),
            took_on_trust: false,
            has_missed: false,
            has_metadata: config.control_events.transaction_topic.is_some(),
        }
    }

    pub fn start(&self) -> Position {
        self.point.position
    }

    pub fn step(&mut self, event: StreamEvent) -> Result<ControlFlow<()>, Fault> {
        let (mut records, previous_commit) = (Records::default(), self.point.last_commit);
        let is_delivered = match (event, self.open) {
            (StreamEvent::Begin(transaction), _) => {
                self.open = Some(transaction);
                if Some(transaction.xid) == self.offset.xid {
                    // Debezium has begun it, and delivered all of it before the offset's position.
                    self.point.partly_delivered = Some(place(transaction, self.offset.position));
                    self.is_slot_ahead = false;
                }
                !self.is_slot_ahead
            }
            (StreamEvent::Change(change), Some(open))
                if self.is_in_doubt(open, change.position) =>
            {
                let event = Event {
                    table: &change.table,
                    kind: EventKind::Change { xid: open.xid, rows: &change.rows },
                    position: change.position,
                    previous_commit,
                    source_time_micros: open.committed_at_micros,
                    file_place: change.file_place.as_ref(),
                };
                self.encoder.encode(&event, &mut records)?;
                self.follow(open, change.position, &records)?
            }
            (StreamEvent::Message(message), Some(open))
                if self.is_in_doubt(open, message.position) =>
            {
                let (message, transaction) = (&message, Some(&open));
                let control = ControlEvent::Message { message, transaction, previous_commit };
                self.encoder.encode_control(control, &mut records)?;
                self.follow(open, message.position, &records)?
            }
            (StreamEvent::Truncate { position, shape: Some(table), .. }, Some(open))
                if self.is_in_doubt(open, position) =>
            {
                let control = ControlEvent::Truncate {
                    table: &table,
                    transaction: &open,
                    position,
                    previous_commit,
                    file_place: None,
                };
                self.encoder.encode_control(control, &mut records)?;
                self.follow(open, position, &records)?
            }
            (StreamEvent::Message(message), None) => {
                let position = message.position;
                if position > self.offset.frontier() {
                    let (message, transaction) = (&message, None);
                    let control = ControlEvent::Message { message, transaction, previous_commit };
                    self.encoder.encode_control(control, &mut records)?;
                }
                let is_delivered =
                    records.iter().all(|record| self.find(NO_TRANSACTION, position, record));
                if is_delivered {
                    self.point.position = self.point.position.max(position);
                }
                is_delivered
            }
            (StreamEvent::Commit { .. }, Some(open)) if self.lacks_end(open) => false,
            (StreamEvent::Commit { end }, _) => {
                self.open = None;
                self.point =
                    ResumePoint { position: end, last_commit: Some(end), partly_delivered: None };
                true
            }
            (StreamEvent::Keepalive(position), None) => {
                self.point.position = self.point.position.max(position);
                true
            }
            _ => true,
        };
        let goes_on = is_delivered && self.point.position < self.head;
        Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }

    fn is_in_doubt(&self, open: Transaction, position: Position) -> bool {
        open.commit >= self.offset.frontier()
            && (Some(open.xid) != self.offset.xid || position >= self.offset.position)
    }

    /// Whether Debezium stopped after the transaction's last change, but before its END record.
    fn lacks_end(&self, open: Transaction) -> bool {
        self.has_metadata
            && Some(open.xid) == self.offset.xid
            && open.commit >= self.offset.frontier()
            && self.evidence.unexplained() == 0
    }

    /// Moves past those of a change's records that were delivered, and says whether all were.
    fn follow(
        &mut self,
        open: Transaction,
        position: Position,
        records: &Records,
    ) -> Result<bool, Halt> {
        let is_at_offset = Some(open.xid) == self.offset.xid
            && position == self.offset.position
            && self.offset.is_of_row;
        for record in records.iter() {
            let earlier = self.point.partly_delivered.filter(|part| part.position == position);
            let delivered = earlier.unwrap_or(place(open, position));
            if is_at_offset && self.took_on_trust {
                let cause = format!(
                    "several records share Debezium's last position {position}, and the topics do not show which of them it delivered"
                );
                return Err(Halt::new(HaltCode::Takeover, cause, TRY_LATER));
            } else if !self.find(open.xid, position, record) {
                if !is_at_offset || delivered.records > 0 {
                    return Ok(false);
                }
                self.took_on_trust = true;
            }
            self.point.partly_delivered =
                Some(PartlyDelivered { records: delivered.records + 1, ..delivered });
            self.has_missed = false;
        }
        Ok(true)
    }

    fn find(&mut self, xid: u32, position: Position, record: Record<'_>) -> bool {
        let row = row_hash(record.topic, record.key, || self.decoder.decode(record.value));
        let is_tombstone = record.value.is_none();
        let origin = Origin::of((xid, position));
        self.has_missed = !self.evidence.take(&Identity { origin, row, is_tombstone });
        if self.has_missed && !is_tombstone {
            let value = self.decoder.decode(record.value);
            self.evidence.is_incomplete |= !payload(&value)["source"]["lsn"].is_u64();
        }
        !self.has_missed
    }

    pub fn finish(self) -> Result<ResumePoint, Halt> {
        if self.is_slot_ahead {
            let offset = self.offset.position;
            let cause = format!(
                "the slot is past Debezium's offset {offset}, so changes may have been missed"
            );
            let remedy = format!(
                "{TRY_LATER}; if the slot was recreated, also run `rowferry verify --repair` afterwards"
            );
            return Err(Halt::new(HaltCode::SlotAhead, cause, remedy));
        }
        if self.has_missed && self.evidence.is_incomplete && !self.trusts_offset {
            return Err(Halt::new(
                HaltCode::Takeover,
                "a transform removes the records' source block or routes them by content, so the topics do not show \
                 whether Debezium delivered more than its offset says",
                "import with the application's writes paused, or add --trust-offset, which repeats records if Debezium's task did not end cleanly",
            ));
        }
        self.evidence.require_explained().map(|()| self.point)
    }
}

fn place(transaction: Transaction, position: Position) -> PartlyDelivered {
    PartlyDelivered { xid: transaction.xid, commit: transaction.commit, position, records: 0 }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::model::{Change, ChangedRows, Column, ColumnType, Row, Table, TableName, Value};

    const XID: u32 = 7;
    const COPY_AT: Position = Position::new(120);

    /// Walks a COPY of rows 1 to 3, at which Debezium's offset stands.
    fn walk(in_topic: &[u8], confirmed: u64, xid: u32) -> Result<ResumePoint, Halt> {
        let settings = "name=n connector.class=PostgresConnector topic.prefix=p database.hostname=h \
            database.user=u database.dbname=d key.converter=JsonConverter key.converter.schemas.enable=false";
        let config = ConnectorConfig::from_settings(
            settings.split(' ').filter_map(|pair| pair.split_once('=')),
        )
        .unwrap();
        let offset =
            json!({"lsn": COPY_AT.offset, "lsn_commit": 100, "txId": XID, "messageType": "INSERT"});
        let offset = Offset::parse(Some(&offset)).unwrap();
        let mut evidence = Evidence::default();
        for id in in_topic {
            let row =
                row_hash("p.s.t", Some(json!({"id": id}).to_string().as_bytes()), Default::default);
            let origin = Origin::of((XID, COPY_AT));
            evidence.add(Identity { origin, row, is_tombstone: false });
        }
        let id = Column::required("id", ColumnType::builtin("int4", -1));
        let table =
            Arc::new(Table { name: TableName::new("s", "t"), columns: vec![id], key: vec![0] });
        let insert = |id: &[u8]| {
            let mut packed = Vec::new();
            Value::Text(id).pack(&mut packed);
            let rows = ChangedRows::Insert { new: Row::from_packed(packed.into()) };
            StreamEvent::Change(Change {
                table: table.clone(),
                position: COPY_AT,
                rows,
                file_place: None,
            })
        };
        let (commit, end) = (Position::new(190), Position::new(200));
        let begin = StreamEvent::Begin(Transaction { id: 0, xid, commit, committed_at_micros: 0 });
        let mut walk =
            Walk::new(&config, &offset, evidence, (Position::new(confirmed), end), false);
        for event in [begin, insert(b"1"), insert(b"2"), insert(b"3"), StreamEvent::Commit { end }]
        {
            if walk.step(event).map_err(Fault::into_halt)?.is_break() {
                break;
            }
        }
        walk.finish()
    }

    #[test]
    fn the_topics_say_how_much_of_a_copy_was_delivered_whatever_was_repeated() {
        let point = walk(&[1, 1, 2], 100, XID).unwrap();
        assert_eq!((point.position.offset, point.partly_delivered.unwrap().records), (100, 2));
        let point = walk(&[1, 2, 3], 100, XID).unwrap();
        assert_eq!((point.position.offset, point.partly_delivered), (200, None));
    }

    #[test]
    fn a_gap_no_evidence_or_a_slot_that_has_moved_on_is_refused() {
        let code = |outcome: Result<ResumePoint, Halt>| outcome.err().map(|halt| halt.code());
        assert_eq!(code(walk(&[1, 3], 100, XID)), Some(HaltCode::Takeover));
        assert_eq!(code(walk(&[], 100, XID)), Some(HaltCode::Takeover));
        assert_eq!(code(walk(&[1], 150, XID)), None);
        assert_eq!(code(walk(&[], 150, XID + 1)), Some(HaltCode::SlotAhead));
    }
}
