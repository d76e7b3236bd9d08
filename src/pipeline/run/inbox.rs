//! What the other threads send to the applier.

use crate::engine::Input;
use crate::engine::heal_protocol::{Healer, Step};
use crate::model::Fault;
use crate::source::{Permit, SourceEvent};

pub(super) enum Message {
    Source(SourceEvent),
    /// More signals are read only as permits are dropped.
    Signal(Input, Permit),
    Heal(Healer, Step),
    /// The Kafka transaction that is being opened has room for another batch.
    Flush,
    Committed,
    Failed(Fault),
}
