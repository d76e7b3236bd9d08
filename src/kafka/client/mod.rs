//! Clients of the cluster: their settings, admin requests, the transactional producer, and errors.

mod admin;
mod compaction;
mod creation;
mod departures;
mod endpoint;
mod event_hubs;
mod faults;
mod first_batches;
mod producer;
mod shared_consumers;
mod wait;

pub(crate) use admin::Spans;
pub(super) use admin::{Offsets, Topics};
pub(super) use endpoint::{Admin, Client, Endpoint, Reading};
pub(super) use producer::{Producer, await_plain_delivery};
pub(super) use wait::{SLICE, Wait};
