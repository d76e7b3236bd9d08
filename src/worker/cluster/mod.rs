//! One worker in its cluster: what workers store, and the threads that act on it.
//!
//! The consumer group says only who is alive, and placements are records in the config topic. A
//! group's assignor balances partitions, so connectors would need one each; and a stored placement
//! is something that a zombie worker can be checked against.

mod connect_status;
mod log_levels;
mod node;
mod notify;
mod placement;
mod proposal;
mod publisher;
mod rebalancer;
pub(super) mod records;
mod run;
mod succession;
mod supervisor;

pub(super) use connect_status::{ConnectStatus, FAILED, RESTARTING};
pub(super) use log_levels::LevelChange;
pub(super) use node::Node;
pub(crate) use proposal::Proposal;
pub(super) use publisher::publish;
pub(super) use rebalancer::rebalance;
pub(super) use records::{Connector, Member, Record, Target, Verification};
pub(super) use run::{catch_panic, conceal_halt};
#[cfg(any(test, fuzzing))]
pub(super) use succession::Replaced;
pub(super) use succession::new_instance;
pub(super) use supervisor::supervise;
