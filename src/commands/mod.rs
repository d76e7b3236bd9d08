//! The commands, which the CLI and the REST API both call.

mod check;
mod import;
mod lifecycle;
mod preview;
mod requests;
mod sample;
mod status;
mod topics;
mod verify;

pub(crate) use crate::compare::{Meter, Stage};
pub(crate) use crate::format::Request;
pub(crate) use check::{check, try_database};
pub(crate) use import::Takeover;
pub(crate) use import::handover::{Handover, ResumePoint};
pub(crate) use lifecycle::offsets::{alter_offset, offset, reset_offset, topic_ends};
pub(crate) use lifecycle::resync::Resync;
pub(crate) use lifecycle::{Reset, Retirement};
pub(crate) use preview::{TablePreview, preview_tables};
pub(crate) use requests::send_request;
pub(crate) use sample::{Sample, sample_tables};
pub(crate) use status::{SlotStatus, StatusReport, status};
pub(crate) use topics::bounds::{Offsets, parse_time};
pub(crate) use topics::replay::{Moment, Replay, Republish};
pub(crate) use topics::tail::{Start, Tail};
pub(crate) use verify::Verify;
