//! Data topics, the state topic, and brokers that are not plain Kafka.

mod msk;
mod services;
mod stored_state;
mod topic_changes;
mod topics;
