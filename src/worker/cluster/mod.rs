//! One worker in its cluster: what workers store, and the threads that act on it.

pub(crate) mod connect_status;
pub(crate) mod node;
pub(crate) mod notify;
pub(crate) mod placement;
pub(crate) mod proposal;
pub(crate) mod publisher;
pub(crate) mod rebalancer;
pub(crate) mod records;
pub(crate) mod run;
pub(crate) mod supervisor;
