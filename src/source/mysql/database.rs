//! MySQL's positions as text, and as Debezium's offsets.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dialect::MysqlDialect;
use super::offset;
use super::position::{Coordinates, Numbering, ResumeToken};
use crate::model::{Checkpoint, Halt, Opaque, Position, Subject};
use crate::source::{Database, LogReport};

/// The end of the log in both of the terms that a stored position can have.
#[derive(Serialize, Deserialize)]
pub(super) struct Heads {
    pub executed: u64,
    pub end: Coordinates,
}

impl Database for MysqlDialect {
    fn tracks_readers(&self) -> bool {
        false
    }

    fn head(&self, log: &LogReport, checkpoint: &Checkpoint) -> Position {
        let (Ok(Some(token)), Ok(Heads { executed, end })) =
            (ResumeToken::of(checkpoint), log.other_heads.read())
        else {
            return log.head;
        };
        match token.place.numbering() {
            Numbering::Gtids { base } => Position::count(base.wrapping_add(executed)),
            files => files.position_of(&end),
        }
    }

    fn log_subject(&self) -> Subject {
        Subject::Binlog
    }

    fn has_log_messages(&self) -> bool {
        false
    }

    fn position_text(&self, checkpoint: &Checkpoint) -> Option<String> {
        let (position, token) = (checkpoint.position?, ResumeToken::of(checkpoint));
        Some(token.ok().flatten().map_or_else(|| position.to_string(), |it| it.place.to_string()))
    }

    fn has_passed(&self, token: &Opaque, global_id: &str) -> bool {
        token.read::<ResumeToken>().is_ok_and(|token| token.place.has_passed(global_id))
    }

    fn to_offset(&self, checkpoint: &Checkpoint) -> Option<Value> {
        let mut offset = offset::write(&ResumeToken::stored(checkpoint).ok()?.place);
        if let Some(millis) = checkpoint.caught_up_at_millis {
            offset["ts_sec"] = json!(millis / 1000);
        }
        Some(offset)
    }

    fn parse_offset(&self, offset: &Value) -> Result<Checkpoint, Halt> {
        let mut checkpoint = Checkpoint::default();
        ResumeToken::from(offset::read(offset)?).store(&mut checkpoint);
        Ok(checkpoint)
    }
}
