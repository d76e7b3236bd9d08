//! Reading topics, and membership of a consumer group.

mod group;
pub(super) mod last_values;
mod partition;
mod signals;
mod topic;

pub(crate) use group::{GroupAdmin, Membership};
pub(crate) use partition::{Partition, PartitionReader};
pub(crate) use signals::{SignalReader, SignalRecord};
pub(crate) use topic::{Ending, TopicClient, TopicConsumer};
