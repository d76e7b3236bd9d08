//! The contract between rowferry and a database.
//!
//! To add a database:
//!
//! 1. Declare its settings in `config/source/`, and give it a folder here.
//! 2. Implement [`Database`] and its [`Dialect`], with that trait's `TypeRules`: offsets and
//!    column types, which need no connection.
//! 3. Implement [`Source`], the connected database. Its `start` hands a stream and a
//!    [`Backend`](super::driver::running::Backend) to the driver.
//! 4. Name it in `source/mod.rs`, and give it its fields in `format/debezium/source_block.rs`.
//!
//! A method with a default is for a database that holds something for its readers, as PostgreSQL
//! holds a slot. One that only keeps its log by age can leave the default.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::log_report::LogReport;
use super::takeover::Takeover;
use super::{Deliver, Running};
use crate::config::ConnectorConfig;
use crate::format::Dialect;
use crate::model::{
    Blocker, Checkpoint, ColumnListing, Discovery, Fault, Finding, Halt, NewTableCoverage, Opaque,
    Position, Probe, ReadOutcome, ReadRequest, Row, SchemaChange, SchemaPage, State, Subject,
    Table, TableName, TransactionSet,
};
use crate::runtime::Scale;

/// What is known of a kind of database without a connection, as it may be down.
pub(crate) trait Database: Dialect {
    /// Whether the server knows how far we have read.
    fn tracks_readers(&self) -> bool;

    /// The end of the log, as a position that can be compared with the checkpoint's.
    fn head(&self, log: &LogReport, _: &Checkpoint) -> Position {
        log.head
    }

    /// The subject under which `check` lists what it finds about the log.
    fn log_subject(&self) -> Subject;

    /// Whether applications can write messages into the log, which get a topic of their own.
    fn has_log_messages(&self) -> bool;

    /// What follows the position in the line that announces the stream.
    fn stream_place(&self, _: &ConnectorConfig) -> String {
        String::new()
    }

    /// The position as the database's own tools write it.
    fn position_text(&self, checkpoint: &Checkpoint) -> Option<String> {
        checkpoint.position.map(|position| position.to_string())
    }

    /// Whether the transaction with this global id lies before the resume token.
    fn has_passed(&self, _token: &Opaque, _global_id: &str) -> bool {
        false
    }

    /// The checkpoint as Debezium's offset; `None` if it has no position.
    fn to_offset(&self, checkpoint: &Checkpoint) -> Option<Value>;

    /// A checkpoint that has only the place of Debezium's offset.
    fn parse_offset(&self, offset: &Value) -> Result<Checkpoint, Halt>;
}

/// A connected database that does not stream yet. Every call blocks.
///
/// Connecting needs only a login. So `status`, `preview` and `verify` work for a user who may not
/// replicate, and open no replication connection.
pub(crate) trait Source: Sync {
    // Reports, which change nothing.

    /// The end of the log.
    fn head(&mut self) -> Result<Position, Fault>;

    fn log_report(&mut self) -> Result<LogReport, Fault>;

    /// Fails unless the server has the log from the checkpoint on. Call [`Self::log_report`] before
    /// reading the checkpoint: a source may judge by that report, and in a later one a running
    /// pipeline would seem to be ahead of its checkpoint.
    fn check_covers(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault>;

    /// The halt that a start from the checkpoint would meet, by [`Self::check_covers`].
    fn next_halt(&mut self, checkpoint: &Checkpoint) -> Result<Option<Halt>, Fault> {
        match self.check_covers(checkpoint) {
            Err(Fault::Halt(halt) | Fault::Retriable(halt)) => Ok(Some(halt)),
            checked => checked.map(|()| None),
        }
    }

    /// Tells the source what is stored, for `capture_plan` and `discover` to go on from.
    fn recall(&mut self, _checkpoint: &Checkpoint, _state: Option<&State>) -> Result<(), Halt> {
        Ok(())
    }

    /// The settings that do not rule out capture, but that an operator should know of.
    fn server_findings(&mut self) -> Result<Vec<Finding>, Fault>;

    fn capture_plan(&mut self) -> Result<CapturePlan, Fault>;

    /// The rows that a backfill would begin with, of a table in the last capture plan.
    fn first_rows(&mut self, table: &Table, rows_max: usize) -> Result<Vec<Row>, Fault>;

    // Capture. The methods of this group need `check_capture` to have passed.

    /// Checks the server's settings and the user's right to replicate, and says what has passed.
    fn check_capture(&mut self) -> Result<String, Fault>;

    /// Checks what a first start needs, and changes nothing. The source remembers the plan, for
    /// `earlier_run`, `identity`, `set_up` and `check_adoptable`.
    fn start_plan(&mut self) -> Result<StartPlan, Fault>;

    /// Signs that a connector with no stored state has run before. `filled_topic` names a topic of
    /// the planned tables that has records, if one does.
    fn earlier_run(
        &self,
        filled_topic: &dyn Fn() -> Result<Option<String>, Fault>,
    ) -> Result<Option<EarlierRun>, Fault>;

    /// `interrupted` is what an earlier try at the first start stored before it created anything.
    fn identity(&self, interrupted: Option<&Checkpoint>) -> Result<Opaque, Halt>;

    /// Creates what the stream needs, and gives the checkpoint its first position.
    fn set_up(&mut self, checkpoint: &mut Checkpoint) -> Result<Discovery, Fault>;

    /// The statement that would create the table as it is, if the database has schema changes.
    fn creation(&mut self, _: &TableName) -> Result<Option<SchemaChange>, Fault> {
        Ok(None)
    }

    /// Fails if a start could not go on from the checkpoint. Changes nothing.
    fn check_resumable(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault>;

    /// Checks the source against stored state, takes over from a predecessor, and brings the
    /// checkpoint's account of the server up to date.
    fn resume(&mut self, checkpoint: &mut Checkpoint) -> Result<NewTableCoverage, Fault>;

    /// Lists the captured tables, and first has the log carry any that it does not.
    fn discover(&mut self) -> Result<Discovery, Fault>;

    /// Why a backfill of `table` cannot use `filter`, if it cannot.
    fn filter_objection(
        &mut self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault>;

    /// Gives up the log that the server holds for us, to start afresh. Only after fencing.
    fn discard_log(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Gives up the log that the server holds for a pipeline that has finished at `checkpoint`.
    fn release_log(&mut self, _checkpoint: &Checkpoint) -> Result<(), Fault> {
        Ok(())
    }

    /// Hands back what [`Running::schema_pages`] gave in earlier runs. Comes before `start`.
    fn recall_schemas(&mut self, _: Vec<SchemaPage>) {}

    /// Streams from the checkpoint. `accepted` has the schemas that tables were last seen with.
    /// Each buffer whose limit is a megabyte or more follows `scale`.
    fn start(
        self: Box<Self>,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
        scale: Scale,
    ) -> Result<Running, Fault>;

    // Reading tables as a backfill does, to compare them with their topics.

    /// Comes before the rest of this group. Fails unless the checkpoint is of this database.
    fn prepare_reads(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault>;

    /// The table as the stream would show it; `None` if it is gone, or the log does not carry it.
    fn describe(&mut self, name: &TableName) -> Result<Option<Arc<Table>>, Fault>;

    /// How many rows the server's statistics give the table.
    fn rows_estimate(&mut self, name: &TableName) -> Result<u64, Fault>;

    fn is_partitioned(&mut self, name: &TableName) -> Result<bool, Fault>;

    /// Several threads may call this at once.
    fn read(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault>;

    /// A position by which all that any query has seen so far has committed.
    fn watermark(&mut self) -> Result<Position, Fault>;

    /// Also gets an idle server to flush its log, if a watermark lies beyond what it has flushed.
    fn probe(&mut self) -> Result<Probe, Fault>;

    /// The transactions that `checkpoint` covers and that this server may not show yet.
    fn unseen(&self, checkpoint: &Checkpoint) -> TransactionSet;

    // `reset`, `retire`, and moving the offset.

    /// What `discard_log` would drop or keep, in words. Fails if that may be someone else's.
    fn reset_steps(&mut self, _stored: Option<&Checkpoint>) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// What `remove` will drop or keep, in words. `keeps_log` leaves the log for another reader.
    fn plan_removal(
        &mut self,
        _stored: Option<&Checkpoint>,
        _keeps_log: bool,
    ) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// Drops what the last `plan_removal` chose. Only after fencing.
    fn remove(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Refuses an operator's offset that `check_covers` would pass, but that is not in this log.
    fn check_offset(&mut self, _wanted: &Checkpoint) -> Result<(), Fault> {
        Ok(())
    }

    /// Completes an operator's offset from the server, and numbers it as `stored` is numbered.
    fn place_offset(
        &mut self,
        _wanted: &mut Checkpoint,
        _stored: Option<&Checkpoint>,
    ) -> Result<(), Fault> {
        Ok(())
    }

    /// Fails if the connector may not skip from `stored` to `wanted`, whose position is no earlier.
    fn check_skip(&mut self, stored: &Checkpoint, wanted: &Checkpoint) -> Result<(), Fault>;

    // `import`: taking over from Debezium.

    /// The settings that keep tables in the topics that Debezium gave them, where our defaults may not.
    fn settings_to_keep(&mut self) -> Result<Vec<(&'static str, String)>, Fault> {
        Ok(Vec::new())
    }

    /// Fails unless the server has what Debezium would have set up.
    fn check_adoptable(&self) -> Result<(), Halt> {
        Ok(())
    }

    /// Fails unless a takeover could start from this offset of Debezium's.
    fn check_takeover_offset(&self, offset: &Value) -> Result<(), Halt>;

    /// Reads the log on from Debezium's offset, and moves the checkpoint to the first record that
    /// no topic has. It calls `check_capture` itself.
    fn take_over(
        self: Box<Self>,
        takeover: &Takeover<'_>,
        checkpoint: &mut Checkpoint,
    ) -> Result<(), Fault>;
}

/// What a start would capture.
pub(crate) struct CapturePlan {
    pub tables: Vec<Arc<Table>>,
    pub listings: Vec<ColumnListing>,
    pub findings: Vec<Finding>,
}

/// What a first start would do. Finding that out changes nothing.
pub(crate) struct StartPlan {
    /// The tables that would be captured.
    pub tables: Vec<Arc<Table>>,
    /// Those of them that the log carries already.
    pub streamed: HashSet<TableName>,
    pub listings: Vec<ColumnListing>,
    /// Why some of them cannot be backfilled.
    pub unreadable: Vec<Blocker>,
    /// What has been checked, for `check` to list if every table is readable.
    pub passed: Vec<Finding>,
    /// How the stream would get its first position, as a step of a reset.
    pub first_step: String,
}

pub(crate) struct EarlierRun {
    pub evidence: String,
    pub remedy: &'static str,
}

/// For a method that is called before the one that its documentation asks for.
pub(super) fn out_of_order() -> Halt {
    Halt::internal("the source was used before it was checked")
}

/// The refusal of an operator's offset that lies before what has been delivered.
pub(crate) fn already_delivered() -> Halt {
    let cause = "changes beyond that offset have been delivered";
    Halt::bad_config(cause, "to send rows again, ask for a backfill")
}
