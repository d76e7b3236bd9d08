//! One worker in its cluster: what workers store, and the threads that act on it.
//!
//! The consumer group says only who is alive, and placements are records in the config topic. A
//! group's assignor balances partitions, so connectors would need one each; and a stored placement
//! is something that a zombie worker can be checked against.

pub(super) mod connect_status;
pub(super) mod node;
mod notify;
mod placement;
pub(super) mod proposal;
pub(super) mod publisher;
pub(super) mod rebalancer;
pub(super) mod records;
pub(super) mod run;
pub(super) mod supervisor;
