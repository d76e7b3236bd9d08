//! The commands, which the CLI and the REST API both call.

mod check;
mod connections;
mod import;
mod lifecycle;
mod preview;
mod requests;
mod status;
mod topics;
mod verify;

pub(crate) use crate::compare::{Meter, Stage};
pub(crate) use crate::format::Request;
pub(crate) use check::{check, try_database};
pub(crate) use import::Import;
pub(crate) use lifecycle::offsets::{alter_offset, offset, reset_offset, topic_ends};
pub(crate) use lifecycle::resync::Resync;
pub(crate) use lifecycle::retire::Retirement;
pub(crate) use preview::{TablePreview, preview_tables};
pub(crate) use requests::{accept_all, accepted_json, send_request, send_request_unless};
pub(crate) use status::{StatusReport, list_tables, status};
pub(crate) use topics::bounds::{Offsets, parse_time};
pub(crate) use topics::replay::{AsOf, Replay, Republish};
pub(crate) use topics::tail::{Start, Tail};
pub(crate) use verify::Verify;
