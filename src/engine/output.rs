//! The engine's outputs: records, commits, requests to the source, and reports.

use std::time::Duration;

use super::heal_protocol::{Answer, Healer};
use super::report::Report;
use crate::model::{
    AcceptedTable, Amendment, Audit, Checkpoint, ColumnHistory, ControlEvent, DeliveredKeys, Event,
    Fault, Ghost, Notice, Opaque, Position, ReadRequest, SchemaPage, State, Status,
};

/// The engine's effects. An implementation may block, which is how a slow Kafka slows the source.
///
/// Records pass through three stages: *open* when emitted, *sealed* once the source transaction
/// or chunk that they belong to is whole, and then committed.
pub(crate) trait Output {
    /// Adds an event's records.
    fn emit(&mut self, event: &Event<'_>) -> Result<Emitted, Fault>;

    /// The same for a row that is sent again to mend its topic. Its records say so.
    fn emit_healed(&mut self, event: &Event<'_>) -> Result<Emitted, Fault> {
        self.emit(event)
    }

    /// Adds the records of this delete, under the ghost's key and in its partition. An old row
    /// with no values stands for one whose key's columns are not known.
    fn delete_ghost(&mut self, event: &Event<'_>, ghost: &Ghost) -> Result<(), Fault>;

    /// The size of the last row's records, which may be many times the row's.
    fn last_bytes(&self) -> usize {
        0
    }

    /// Gives the [`Ghost::digest`] of each key that the last event has in a topic with a place.
    fn last_keys(
        &self,
        place_of: &dyn Fn(&str) -> Option<usize>,
        visit: &mut dyn FnMut(usize, u64),
    );

    fn answer(&mut self, healer: Healer, answer: Answer);

    /// Adds the records, if the configuration wants any, and says whether it did.
    fn emit_control(&mut self, control: ControlEvent<'_>) -> Result<bool, Fault>;

    /// Encodes an event that Kafka already has and discards its records, so that the counts in
    /// later records are right. False if the configuration leaves the event out.
    fn skip_delivered(&mut self, event: &Event<'_>) -> Result<bool, Fault>;

    fn skip_delivered_control(&mut self, control: ControlEvent<'_>) -> Result<(), Fault>;

    fn notify(&mut self, notice: &Notice) -> Result<(), Fault>;

    /// Seals every open record.
    fn seal(&mut self);

    /// Sends the open records ahead of their commit, to bound memory. None is sealed. Gives the
    /// time once the part before is in Kafka, by a clock that need not be the one of `poll`.
    fn release(&mut self) -> Result<Duration, Fault>;

    /// Commits the released and sealed records with `commit`, in one Kafka transaction.
    /// [`Input::Committed`](super::Input::Committed) reports it done.
    fn commit(&mut self, commit: Commit) -> Result<(), Fault>;

    /// What the source needs, beside the position, to go on from there. Positions never fall.
    fn resume_token(&mut self, _: Position) -> Option<Opaque> {
        None
    }

    /// Whether the transaction with this global id lies before the token.
    fn has_passed(&self, _: &Opaque, _global_id: &str) -> bool {
        false
    }

    /// The time since 1970. It is stored, and decides only when a sweep is due.
    fn wall_millis(&self) -> i64;

    /// Each request is answered by exactly one input, unless the run ends first.
    fn request(&mut self, request: Request);

    fn report(&mut self, report: Report);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Emitted {
    /// The configuration leaves the event out.
    Nothing,
    Records,
    /// One of its records was too large, and a dead letter went in its place.
    DeadLetter,
}

/// The stored values that go with a batch of records. Those that have not changed are left out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Commit {
    pub checkpoint: Checkpoint,
    /// In order.
    pub state: Vec<Amendment<State>>,
    pub tables: Vec<AcceptedTable>,
    pub histories: Vec<ColumnHistory>,
    pub delivered: Vec<DeliveredKeys>,
    pub status: Option<Amendment<Status>>,
    pub audits: Vec<Audit>,
    /// These come from the source, which the [`Output`] asks.
    pub schema_pages: Vec<SchemaPage>,
}

pub(crate) enum Request {
    Read(ReadRequest),
    Probe,
    /// `may_repeat` if the last discovery has been applied in full, so that the same needs no list.
    Discovery {
        may_repeat: bool,
    },
    /// Starts a pass, on the database of this checkpoint.
    Heal(Healer, Box<Checkpoint>),
}
