//! What the engine and a healer say to each other during one pass over some topics.
//!
//! ```text
//! engine                                   healer
//!   Request::Heal ──────────────────────▶  connects
//!   stream and catalog are current  ◀────  Begin       ─▶ notes the topics' ends
//!   the same                        ◀────  CatchUp     ─▶ reads the tables, and the topics that far
//!   the same; watches keys from now ◀────  CatchUp     ─▶ reads the topics' rest, and compares
//!   mends between transactions      ◀────  Delete, Reread, ReadAll
//!   clears or keeps the marks       ◀────  End
//! ```
//!
//! Each step but the last is answered before the next is sent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::schema::protection::Protection;
use crate::model::{Checkpoint, Ghost, Kept, Key, Mark, Position, Suspicion, Table, TableName};

/// They run side by side, so that a small table waits for neither a large one nor a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Healer {
    /// Takes the marked topics many at a time, and passes on those that would keep it for long.
    Small,
    Large,
    Sweep,
}

impl Healer {
    pub const ALL: [Self; 3] = [Self::Small, Self::Large, Self::Sweep];
}

/// One for each [`Healer`].
pub(crate) type ByHealer<T> = [T; Healer::ALL.len()];

#[derive(Debug)]
pub(crate) enum Step {
    /// Each has a position by which all that queries have seen so far has committed.
    Begin(Position),
    CatchUp(Position),
    Delete {
        table: Arc<Table>,
        ghosts: Vec<Ghost>,
    },
    Reread {
        table: TableName,
        keys: Vec<Key>,
    },
    ReadAll(TableName),
    End(Verdicts),
}

pub(crate) enum Answer {
    Begun(Box<Pass>),
    /// Kafka has every record so far. The checkpoint says what queries must be made to see.
    CaughtUp(Box<Checkpoint>),
    Done,
    /// The pass is over, and will be tried again.
    Abandoned,
}

pub(crate) struct Pass {
    /// Those that have waited longest come first.
    pub topics: Vec<PassTopic>,
    pub protection: Protection,
}

pub(crate) struct PassTopic {
    pub name: String,
    pub tables: Vec<PassTable>,
    /// The rows that earlier passes have listed as kept, and that still are.
    pub kept: Vec<Kept>,
}

pub(crate) struct PassTable {
    pub name: TableName,
    pub is_captured: bool,
    pub mark: Mark,
    pub accepted: Option<Arc<Table>>,
    /// Whether its dropped rows are deleted, by a setting or on request.
    pub deletes_dropped: bool,
    /// Whether rows were dropped that have yet to be listed.
    pub has_dropped_rows: bool,
    pub has_dropped_columns: bool,
    /// Whether its topic may hold rows that were dropped without our noting it.
    pub has_unknown_past: bool,
    /// Whether an operator has chosen, or may have, that its topic lacks rows.
    pub may_lack_rows: bool,
}

impl PassTable {
    /// Whether any extra row that has not been listed may be a dropped one, which must not be deleted.
    pub fn keeps_extra_rows(&self, is_partitioned: bool) -> bool {
        use Suspicion::{Anything, Deletes, Repaired, Truncated, Unwatched};
        let has = |suspicions: &[Suspicion]| suspicions.iter().any(|&it| self.mark.has(it));
        let may_be_dropped = if is_partitioned {
            // A partition can come and go between two discoveries.
            let is_explained =
                has(&[Repaired]) || self.mark.suspicions.iter().any(|it| it.removes_rows());
            self.has_unknown_past || has(&[Unwatched]) || !is_explained
        } else {
            self.has_unknown_past && !has(&[Truncated, Deletes, Anything])
        };
        !self.deletes_dropped && (self.has_dropped_rows || may_be_dropped)
    }
}

/// By each topic's place in the pass. One that has none is left to the next pass.
pub(crate) type Verdicts = BTreeMap<usize, Verdict>;

#[derive(Debug)]
pub(crate) struct Verdict {
    pub outcome: Outcome,
    /// All the rows that the topic keeps, if its extra rows could be told apart.
    pub kept: Option<Kept>,
    /// For how long it kept a connection busy.
    pub read_for: Duration,
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, kept: None, read_for: Duration::ZERO }
    }
}

/// Each text is a clause that says why.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// No read was needed to tell that nothing is to be done.
    Unneeded,
    Equal,
    /// So many rows differed, and have been mended. Another pass has to confirm it.
    Mended(u64),
    /// Its table is being read whole, with no comparison. Another pass has to confirm it.
    Resent,
    /// It is left to [`Healer::Large`].
    Large,
    /// Rows differ in a way that needs a person.
    Differs(String),
    /// The topic cannot be compared until someone changes something.
    Incomparable(String),
    /// It cannot be compared now.
    Postponed(String),
}
