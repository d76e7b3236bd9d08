//! What can become a record without being a row.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::model::{FilePlace, Position, Table, Transaction};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ControlEvent<'a> {
    Begin(&'a Transaction),
    End,
    Message {
        message: &'a LogMessage,
        /// `None` for a message that was logged outside any transaction.
        transaction: Option<&'a Transaction>,
        previous_commit: Option<Position>,
    },
    Truncate {
        table: &'a Arc<Table>,
        transaction: &'a Transaction,
        position: Position,
        previous_commit: Option<Position>,
        file_place: Option<&'a FilePlace>,
    },
    Heartbeat,
}

/// What an application wrote into the log with `pg_logical_emit_message`.
pub(crate) struct LogMessage {
    pub prefix: String,
    pub content: Bytes,
    /// Where its log record ends.
    pub position: Position,
}

impl fmt::Debug for LogMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LogMessage({})", self.position)
    }
}
