//! Kafka Connect's single message transforms (SMTs), and the column masks that come before them.
//!
//! A key or value is a tree of [`Node`]s: Connect's schema, with an expression over the event at
//! each leaf. A [`Template`] is built once for each schema of a table and kind of event, and
//! the transforms rearrange that template, so they cost nothing per row. One that depends on a
//! row's value gets it from an [`Evaluator`], and is run again for each new value.
//!
//! To add a transform:
//! 1. read its settings into a new `Action` in `config/transforms/`, or an `Edit` if it has
//!    `$Key` and `$Value` forms;
//! 2. write it in `smt/`, as a function that changes a template;
//! 3. call that from the `match` in `chain.rs`, or in `smt/fields.rs`. If it picks a topic or a
//!    partition, drops records, adds headers or hides fields, tell `routing.rs` or `typos.rs` in
//!    `config/connector/` too, as healing trusts what they say;
//! 4. if it computes a new value for each row, add a [`Function`] in `record/function.rs`, and its
//!    arm in `format/plan/function/`.

mod chain;
mod columns;
mod record;
mod smt;

pub(crate) use chain::apply_chain;
pub(crate) use columns::ColumnMasks;
pub(crate) use record::conversion::*;
pub(crate) use record::function::*;
pub(crate) use record::names::{field_name, schema_name};
pub(crate) use record::node::*;
pub(crate) use record::schema::*;
pub(crate) use record::template::{Evaluator, NEW_KEY_HEADER, OLD_KEY_HEADER, Template};
pub(crate) use smt::payload::{JsonText, outline_payload};
pub(crate) use smt::values::blank;
