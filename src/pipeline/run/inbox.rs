//! What the other threads send to the applier.

use crate::engine::Input;
use crate::model::Fault;
use crate::source::{Permit, SourceEvent};

pub(super) enum Message {
    Source(SourceEvent),
    /// More signals are read only as permits are dropped.
    Signal(Input, Permit),
    /// The Kafka transaction that is being opened has room for another batch.
    Flush,
    Committed,
    Failed(Fault),
}
