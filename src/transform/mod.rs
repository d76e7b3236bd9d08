//! A description of records that no encoding is tied to, and the transforms over it.
//!
//! A key or value is a tree of [`Node`]s: Kafka Connect's schema, with an expression over the event
//! at each leaf. A [`Draft`] of a record is built once for each shape of a table and kind of
//! event, and the transforms rearrange the draft, so they cost nothing per row. One that must know
//! something of the row to do so asks an [`Oracle`], and is run again for each new answer.

mod chain;
mod columns;
mod record;
mod smt;

pub(crate) use chain::{Draft, NEW_KEY_HEADER, OLD_KEY_HEADER, Oracle, apply_chain};
pub(crate) use columns::{treat_field, treat_key_field};
pub(crate) use record::conversion::*;
pub(crate) use record::function::*;
pub(crate) use record::names::{field_name, schema_name};
pub(crate) use record::node::*;
pub(crate) use record::schema::*;
pub(crate) use smt::payload::outline_payload;
pub(crate) use smt::values::blank;
