//! Control events: transaction boundaries, log messages, truncates and heartbeats.

use std::sync::Arc;

use crate::model::{FilePlace, LogMessage, Position, Table, Transaction};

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
