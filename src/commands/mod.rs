//! The commands, which the CLI and the REST API both call.

mod check;
mod command;
mod connections;
mod import;
mod lifecycle;
mod preview;
mod reports;
mod requests;
mod session;
mod status;
mod summary;
mod topics;
mod verify;

pub(crate) use crate::compare::reading::unwritable;
pub(crate) use crate::compare::{Meter, Stage};
pub(crate) use crate::format::Request;
pub(crate) use check::{check, try_database};
pub(crate) use command::Command;
pub(crate) use import::Import;
pub(crate) use lifecycle::offsets::{alter_offset, offset, reset_offset, topic_ends};
pub(crate) use lifecycle::retire::Retire;
pub(crate) use preview::Preview;
pub(crate) use requests::{accept_all, accepted_json, send_request};
pub(crate) use session::{Confirmation, Outcome, Output, Session, Standing, Supervisor, Terminal};
pub(crate) use status::{StatusReport, list_tables, status};
pub(crate) use summary::Summary;
pub(crate) use topics::bounds::{Offsets, parse_time};
pub(crate) use topics::replay::{AsOf, Bound, Replay, Republish};
pub(crate) use topics::tail::{Start, Tail};
pub(crate) use topics::{TopicAccess, TopicCommand};
pub(crate) use verify::Verify;
