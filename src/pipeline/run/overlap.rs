//! Leaves out what Debezium delivered of the transaction in which it was taken over.
//!
//! This counts records rather than changes, as Debezium can stop between a delete and its tombstone.

use crate::model::{
    ControlEvent, Event, EventKind, PartlyDelivered, Position, Records, RecordsMark, Transaction,
};

pub(super) struct Overlap(pub Option<PartlyDelivered>);

impl Overlap {
    pub fn is_in(&self, transaction: &Transaction) -> bool {
        self.0.is_some_and(|delivered| delivered.commit == transaction.commit)
    }

    /// Removes those of the event's records, which start at `mark`, that are in Kafka already.
    #[inline]
    pub fn trim(&mut self, event: &Event<'_>, records: &mut Records, mark: RecordsMark) {
        if let EventKind::Change { xid, .. } = event.kind {
            self.trim_at(xid, event.position, records, mark);
        }
    }

    /// A truncate that came again would undo the rows that Debezium delivered after it.
    pub fn trim_control(
        &mut self,
        control: ControlEvent<'_>,
        records: &mut Records,
        mark: RecordsMark,
    ) {
        match control {
            ControlEvent::Truncate { transaction, position, .. } => {
                self.trim_at(transaction.xid, position, records, mark)
            }
            ControlEvent::Message { message, transaction: Some(transaction), .. } => {
                self.trim_at(transaction.xid, message.position, records, mark)
            }
            _ => {}
        }
    }

    #[inline]
    fn trim_at(&mut self, xid: u32, position: Position, records: &mut Records, mark: RecordsMark) {
        let Some(delivered) = &mut self.0 else { return };
        if xid != delivered.xid || position > delivered.position {
            return;
        }
        let mut own = Records::default();
        records.move_tail(mark, &mut own);
        for record in own.iter().filter(|_| position == delivered.position) {
            match delivered.records.checked_sub(1) {
                Some(left) => delivered.records = left,
                None => records.push(record),
            }
        }
    }
}
