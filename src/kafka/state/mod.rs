//! The state topic, which holds a connector's checkpoint and all else that it resumes from.

mod journal;
mod keys;
mod parts;
mod reader;
mod topic;
mod topic_marker;
mod writer;

#[cfg(any(test, fuzzing))]
pub(super) use keys::Index;
pub(super) use keys::{Owner, StateKey};
pub(crate) use reader::StoredState;
pub(super) use reader::{Contents, check_is_ours, read};
pub(super) use topic::{check_partitions, check_policy, check_settings, topic_settings};
pub(super) use topic_marker::TopicMarker;
pub(super) use writer::StateWriter;
