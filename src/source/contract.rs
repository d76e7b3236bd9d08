//! What a pipeline asks of a database, whichever it is.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Deliver, SpillArea, postgres};
use crate::model::{
    Blocker, Checkpoint, ColumnListing, Discovery, Fault, Position, ReadRequest, SourceIdentity,
    Table, TableName,
};

/// A database that is connected and checked, and does not stream yet. Its calls block.
pub(crate) trait Source {
    /// Checks what a first start needs, and changes nothing.
    fn start_plan(&mut self) -> Result<StartPlan, Fault>;

    /// Signs that a connector with no stored state has run before. `filled_topic` names a topic of
    /// the prospect's tables that has records, if one does.
    fn earlier_run(
        &self,
        start_plan: &StartPlan,
        filled_topic: &dyn Fn() -> Result<Option<String>, Fault>,
    ) -> Result<Option<EarlierRun>, Fault>;

    /// How far apart two positions are that have about this much log between them.
    fn distance(&self, log_bytes: u64) -> u64;

    /// `interrupted` is what an earlier try at the first start stored before it created anything.
    fn identity(
        &self,
        start_plan: &StartPlan,
        interrupted: Option<&SourceIdentity>,
    ) -> SourceIdentity;

    /// Creates what the stream needs, and gives the checkpoint its first position.
    fn set_up(
        &mut self,
        start_plan: &StartPlan,
        checkpoint: &mut Checkpoint,
    ) -> Result<Discovery, Fault>;

    /// Whether this is the database, and the history, that the checkpoint is of. Changes nothing.
    fn check_same(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault>;

    /// Checks the source against stored state, takes over from a predecessor, and brings the
    /// checkpoint's account of the server up to date.
    fn resume(&mut self, checkpoint: &mut Checkpoint) -> Result<(), Fault>;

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

    /// Streams from the checkpoint. `accepted` has the shapes that tables were last seen in.
    fn start(
        self: Box<Self>,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
    ) -> Result<Box<dyn Running>, Fault>;
}

/// A source at work, until it is dropped. No call blocks, and each request gets one event.
pub(crate) trait Running {
    fn acknowledger(&self) -> Acknowledger;

    fn spill_area(&self) -> SpillArea;

    fn read(&mut self, request: ReadRequest);

    fn probe(&mut self);

    fn discover(&mut self);

    /// Adds what the source needs to resume at the position of a checkpoint that is to commit.
    fn stamp(&mut self, _checkpoint: &mut Checkpoint) {}
}

/// What a first start would do. Finding that out changes nothing.
#[derive(Default)]
pub(crate) struct StartPlan {
    /// The tables that would be captured.
    pub tables: Vec<Arc<Table>>,
    /// Those of them that are in a publication already.
    pub streamed: HashSet<TableName>,
    pub listings: Vec<ColumnListing>,
    /// Why some of them cannot be backfilled.
    pub unreadable: Vec<Blocker>,
    pub(super) plan: postgres::SetupPlan,
}

pub(crate) struct EarlierRun {
    pub evidence: String,
    pub remedy: &'static str,
}

/// Tells the server which log it may drop. Only a position that Kafka has committed may be given.
#[derive(Clone, Default)]
pub(crate) struct Acknowledger(Arc<AtomicU64>);

impl Acknowledger {
    pub fn acknowledge(&self, committed: Position) {
        self.0.fetch_max(committed.offset, Ordering::Relaxed);
    }

    pub(super) fn position(&self) -> Position {
        Position::new(self.0.load(Ordering::Relaxed))
    }
}
