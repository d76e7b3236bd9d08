//! What Debezium's stored offset proves.
//!
//! Connect stores the offset of a record once Kafka has it and every record before it. So the
//! offset is a lower bound: the topics may hold more, and it does not say how many of the records
//! that share its position they hold.

use serde_json::Value;

use crate::model::{Halt, HaltCode, Position};
use crate::source::takeover::{DebeziumOffset, Origin, Place, is_snapshot, require_streaming};

/// The id of a message that was logged outside any transaction.
pub(super) const NO_TRANSACTION: u32 = 0;

pub(crate) struct Offset {
    /// Where the last change, or commit, was logged.
    pub position: Position,
    /// The end of the last transaction that was whole.
    pub last_commit: Option<Position>,
    /// The transaction of the last change; `None` after a snapshot.
    pub xid: Option<u32>,
    /// Whether it was stored for a change or a message, rather than for a transaction's edge.
    pub is_of_row: bool,
}

impl Offset {
    pub fn parse(offset: Option<&Value>) -> Result<Self, Halt> {
        let offset = require_streaming(offset)?;
        let position = |name: &str| offset[name].as_u64().map(Position::new);
        let remedy = "check that it is Debezium's PostgreSQL connector";
        let unknown = || Halt::new(HaltCode::Takeover, "the connector's offset has no lsn", remedy);
        Ok(Self {
            position: position("lsn").ok_or_else(unknown)?,
            last_commit: position("lsn_commit"),
            xid: offset["txId"].as_u64().filter(|_| !is_snapshot(offset)).map(low_half),
            is_of_row: matches!(
                offset["messageType"].as_str(),
                Some("INSERT" | "UPDATE" | "DELETE" | "TRUNCATE" | "MESSAGE")
            ),
        })
    }

    /// Every transaction that commits before this position has been delivered.
    pub fn frontier(&self) -> Position {
        self.position.max(self.last_commit.unwrap_or_default())
    }

    /// Whether the offset covers a record of this transaction and position, which names
    /// `previous_commit` as the end of the transaction before.
    pub fn covers(&self, xid: u32, position: Position, previous_commit: Option<Position>) -> bool {
        if Some(xid) == self.xid {
            return position < self.position;
        }
        // With no commit seen since its snapshot, Debezium names none.
        position < self.frontier()
            && match previous_commit {
                Some(previous_commit) => previous_commit < self.frontier(),
                None => self.xid.is_some(),
            }
    }
}

impl DebeziumOffset for Offset {
    fn place(&self, source: &Value) -> Place {
        let sequence =
            source["sequence"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let (Some(lsn), Some(sequence)) = (source["lsn"].as_u64(), sequence) else {
            return Place::Unknown;
        };
        let xid = source["txId"].as_u64().unwrap_or(NO_TRANSACTION.into());
        let (xid, position) = (low_half(xid), Position::new(lsn));
        let previous_commit =
            sequence[0].as_str().and_then(|lsn| lsn.parse().ok()).map(Position::new);
        let is_covered = match xid {
            NO_TRANSACTION => position <= self.frontier(),
            _ => self.covers(xid, position, previous_commit),
        };
        if is_covered { Place::Covered } else { Place::Beyond(Origin::of((xid, position))) }
    }
}

/// The log has only this half of a transaction's id.
fn low_half(id: u64) -> u32 {
    (id & u64::from(u32::MAX)) as u32
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unfinished_snapshot_or_no_offset_is_refused() {
        assert!(Offset::parse(None).is_err());
        for offset in [
            json!({"lsn": 1, "snapshot": "INITIAL", "snapshot_completed": false}),
            json!({"lsn": 1, "snapshot": true, "last_snapshot_record": false}),
            json!({"lsn": 1, "incremental_snapshot_collections": "[]"}),
            json!({"file": "binlog.000001"}),
        ] {
            assert!(Offset::parse(Some(&offset)).is_err(), "{offset}");
        }
    }

    #[test]
    fn a_transaction_that_wrote_later_but_committed_first_is_covered() {
        let offset = json!({"lsn": 100, "lsn_commit": 300, "txId": 7, "messageType": "INSERT"});
        let offset = Offset::parse(Some(&offset)).unwrap();
        let covers = |xid, at, previous| {
            offset.covers(xid, Position::new(at), Some(Position::new(previous)))
        };
        assert!(covers(8, 250, 200) && covers(7, 99, 300));
        assert!(!covers(7, 100, 300) && !covers(9, 50, 400));
    }
}
