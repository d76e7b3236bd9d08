//! The commands, which the CLI and the REST API both call.

mod bounds;
mod buckets;
mod check;
mod lifecycle;
mod meter;
mod offsets;
mod preview;
mod reading;
mod replay;
mod requests;
mod sample;
mod status;
mod tail;
mod takeover;
#[cfg(test)]
mod tests;
mod verify;

pub(crate) use crate::format::Request;
pub(crate) use bounds::{Offsets, parse_time};
pub(crate) use check::{check, try_database};
pub(crate) use lifecycle::{Reset, Retirement};
pub(crate) use meter::{Meter, Stage};
pub(crate) use offsets::{alter_offset, offset, reset_offset, topic_ends};
pub(crate) use preview::{TablePreview, preview_tables};
pub(crate) use replay::{Moment, Replay, Republish};
pub(crate) use requests::{captured, send_request};
pub(crate) use sample::{Sample, sample_tables};
pub(crate) use status::{SlotStatus, StatusReport, status};
pub(crate) use tail::{Start, Tail};
pub(crate) use takeover::Takeover;
pub(crate) use takeover::handover::{Handover, ResumePoint};
pub(crate) use verify::{Summary, Verify, repair_all};
