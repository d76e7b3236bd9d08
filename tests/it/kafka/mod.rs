//! Data topics and the state topic.

mod stored_state;
mod topic_changes;
mod topics;
