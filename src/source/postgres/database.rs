//! PostgreSQL's positions as Debezium's offsets.

use serde_json::{Value, json};

use super::dialect::PostgresDialect;
use crate::config::ConnectorConfig;
use crate::model::{Checkpoint, Halt, Position, Subject};
use crate::source::Database;

impl Database for PostgresDialect {
    fn tracks_readers(&self) -> bool {
        true
    }

    fn log_subject(&self) -> Subject {
        Subject::Slot
    }

    fn has_log_messages(&self) -> bool {
        true
    }

    fn stream_place(&self, config: &ConnectorConfig) -> String {
        format!(" in slot {}", config.database.log_reader().1)
    }

    fn to_offset(&self, checkpoint: &Checkpoint) -> Option<Value> {
        let position = checkpoint.position?;
        let (lsn, commit) = (position.offset, checkpoint.last_commit.unwrap_or(position).offset);
        let mut offset = json!({"lsn": lsn, "lsn_proc": lsn, "lsn_commit": commit});
        if let Some(millis) = checkpoint.caught_up_at_millis {
            offset["ts_usec"] = json!(millis.saturating_mul(1000));
        }
        Some(offset)
    }

    fn parse_offset(&self, offset: &Value) -> Result<Checkpoint, Halt> {
        let [lsn, last_commit] =
            ["lsn", "lsn_commit"].map(|name| offset[name].as_u64().map(Position::new));
        if lsn.is_none() {
            let remedy = "give it as a whole number";
            return Err(Halt::bad_config("the offset has no lsn", remedy));
        }
        // Every transaction that commits before the later of the two has been delivered.
        Ok(Checkpoint { position: lsn.max(last_commit), last_commit, ..Checkpoint::default() })
    }
}
