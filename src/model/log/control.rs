//! Control events: transaction boundaries, log messages, truncates, schema changes and heartbeats.

use std::sync::Arc;

use crate::model::{FilePlace, LogMessage, Position, SchemaChange, Table, Transaction};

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
    SchemaChange {
        change: &'a SchemaChange,
        /// `None` for a table as a first start finds it.
        logged: Option<(&'a Transaction, &'a FilePlace)>,
    },
    Heartbeat,
}
