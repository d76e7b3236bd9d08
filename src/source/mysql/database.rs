//! MySQL's positions as text, and as Debezium's offsets.

use serde_json::{Value, json};

use super::dialect::MysqlDialect;
use super::gtid::BinlogPosition;
use super::takeover::start_after;
use crate::model::{Checkpoint, Halt, Opaque, Subject};
use crate::source::Database;

impl Database for MysqlDialect {
    fn counts_transactions(&self) -> bool {
        true
    }

    fn log_subject(&self) -> Subject {
        Subject::Binlog
    }

    fn has_log_messages(&self) -> bool {
        false
    }

    fn position_text(&self, checkpoint: &Checkpoint) -> Option<String> {
        let (position, token) = (checkpoint.position?, BinlogPosition::of(checkpoint));
        Some(token.ok().flatten().map_or_else(|| position.to_string(), |it| it.gtids.to_string()))
    }

    fn has_passed(&self, token: &Opaque, global_id: &str) -> bool {
        let both = token.read::<BinlogPosition>().ok().zip(global_id.parse().ok());
        both.is_some_and(|(token, gtid)| token.gtids.contains(gtid))
    }

    fn to_offset(&self, checkpoint: &Checkpoint) -> Option<Value> {
        let mut offset = json!({"gtids": self.position_text(checkpoint)?});
        if let Some(millis) = checkpoint.caught_up_at_millis {
            offset["ts_sec"] = json!(millis / 1000);
        }
        Some(offset)
    }

    fn parse_offset(&self, offset: &Value) -> Result<Checkpoint, Halt> {
        let gtids = offset["gtids"].as_str().and_then(|text| text.parse().ok());
        let missing = || Halt::bad_config("the offset has no gtids", "give a GTID set");
        let mut checkpoint = Checkpoint::default();
        start_after(gtids.ok_or_else(missing)?, &mut checkpoint);
        Ok(checkpoint)
    }
}
