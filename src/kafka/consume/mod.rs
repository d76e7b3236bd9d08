//! Reading topics, and membership of a consumer group.

pub(crate) mod group;
pub(crate) mod last_values;
pub(crate) mod partition;
pub(crate) mod signals;
pub(crate) mod topic;
