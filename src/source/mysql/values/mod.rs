//! Gives a table's shape and rows, the same from the binlog and from queries.
//!
//! ```text
//! table-map event ─▶ TableMap ─▶ RowDecoder ── rows event ─▶ cell ─┐
//!       Definition, if needed ─┘     ▲ defaults, code tables       ├─▶ Row
//! information_schema ─▶ catalog ─────┴─▶ Description ── SELECT ────┘
//! ```
//!
//! A value's text is what the server prints in UTC, except that it is always UTF-8, a float has
//! every digit that it needs, nothing is padded with zeros, bytes are `\x` and hexadecimal, and a
//! `BIT` is binary digits.

mod catalog;
mod cell;
mod charset;
mod compressed;
mod defaults;
mod definitions;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;

mod json;
mod labels;
mod layout;
mod literal;
mod metadata;
mod numbers;
mod rows;
mod select;
mod table_map;
#[cfg(test)]
mod tests;
mod times;

pub(super) use catalog::Collations;
pub(super) use charset::decode_text;
pub(super) use compressed::inflate;
pub(super) use definitions::{database_charsets, definitions};
pub(super) use labels::learn_labels;
pub(super) use literal::key_literal;
pub(super) use rows::{RowDecoder, RowsKind};
pub(super) use select::{Description, describe};
pub(super) use table_map::{TableMap, table_id};
