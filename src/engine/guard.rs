//! The rules that keep a backfill, a split and healing right, each with a switch that only tests can reach.
//!
//! The simulator turns them off one at a time, to show that its checkers notice.

macro_rules! guards {
    ($($(#[doc = $doc:literal])+ $guard:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Guard {
            $($(#[doc = $doc])+ $guard,)+
        }

        #[cfg(test)]
        impl Guard {
            pub const ALL: &[Self] = &[$(Self::$guard),+];
        }
    };
}

guards! {
    /// A chunk loses the rows that the stream has overtaken.
    DropFilter,
    /// A reply to a read from before a discard is ignored.
    Epoch,
    /// After a discard, reading starts again from the last chunk applied.
    DiscardSignal,
    /// A table is done when its last chunk is applied, not when it is read.
    Barrier,
    /// No read starts until it can see every transaction that was delivered untracked.
    Visibility,
    /// A cursor moves together with its rows.
    AtomicCursor,
    /// A chunk waits until the stream has delivered all that it saw.
    HighWatermark,
    /// A row whose update lacked a value is completed rather than dropped.
    Merge,
    /// A row that moved to another key without all its values is read again.
    Reread,
    /// So is a row that any such update moves to another page, while its table is read by page.
    MovedRow,
    /// The transactions that were delivered but are not yet visible are remembered over a restart.
    StoredUnseen,
    /// A table that joins the publication is not read until its earlier writers have ended.
    AwaitWriters,
    /// A keyless table's changes that its read did not see are set against its rows.
    HeldChanges,
    /// A chunk is read again if its table's records have since moved on to a newer schema.
    SchemaChange,
    /// A repair deletes no key that the stream has touched since it was found to be gone.
    RepairDelete,
    /// Nothing commits after a fault that left progress apart from its records.
    FailedNotice,
    /// After a restart, what was delivered of a split transaction is left out.
    SplitSkip,
    /// A split transaction that has a global id is recognised by that, not by its position.
    SplitGlobalId,
    /// A healer reads nothing until the stream has delivered all that queries have seen.
    HealCaughtUp,
    /// It also waits until Kafka has those records.
    HealCommitted,
    /// It also waits for a new discovery, which tells of partitions that have just been dropped.
    FreshCatalog,
    /// Rows that were read before a pass began are thrown away.
    HealDiscards,
    /// A ghost is not deleted if its key has had a record since its topic was read.
    GhostWatch,
    /// A pass deletes nothing more once its ghosts may have rows again, or may have to be kept.
    VoidDeletes,
    /// A pass clears no mark that was made after it began.
    LaterMark,
    /// While a table is marked, a row whose update lacks a value is read again.
    DoubtedValue,
}

#[cfg(test)]
thread_local! {
    pub(super) static REMOVED: std::cell::Cell<Option<Guard>> = const { std::cell::Cell::new(None) };
}

impl Guard {
    #[inline]
    pub fn holds(self) -> bool {
        #[cfg(test)]
        if REMOVED.get() == Some(self) {
            return false;
        }
        true
    }
}
