//! Clients of the cluster: their settings, admin requests, the transactional producer, and errors.

pub(crate) mod admin;
pub(crate) mod creation;
pub(crate) mod endpoint;
pub(crate) mod faults;
pub(crate) mod first_batches;
pub(crate) mod partial_batches;
pub(crate) mod producer;
pub(crate) mod wait;
