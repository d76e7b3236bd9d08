//! Turns events into Kafka records.
//!
//! ```text
//! once for each schema of a table and kind of record (plan/planner.rs):
//!     Table ─▶ debezium/envelope ─▶ transforms ─▶ template ─▶ program, for one codec's Writer
//!              (dialect, types/mapping)              └─▶ schema text ─▶ registry
//! for each event (plan/table_plan.rs):
//!     Event ─▶ program ─▶ types/convert, plan/function ─▶ bytes
//! ```
//!
//! Records are written straight to bytes, with no tree of values in between, so a row costs no
//! allocation. What differs by database is behind [`Dialect`], and in `debezium/source_block.rs`.

mod codec;
mod debezium;
mod dialect;
mod encoder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod plan;
mod registry;
#[cfg(test)]
mod tests;
mod types;

pub(crate) use codec::decoder::{Datum, DecodeError, Decoder, Kind, OfflineDecoder, Schemas};
pub(crate) use codec::json::reader as json_reader;
pub(crate) use codec::{key_digest, logical};
pub(crate) use debezium::change::{Change, DELETED_FIELD};
pub(crate) use debezium::dead_letter::{DeadLetter, Origin};
pub(crate) use debezium::signal::{
    Request, StoredRequest, check_size, parse_debezium_signal, parse_signal_row, table_selector,
};
pub(crate) use debezium::source_block::{POSITION_FIELDS, sole_database};
pub(crate) use dialect::{Dialect, guess_bytes, guess_times};
pub(crate) use encoder::Encoder;
pub(crate) use plan::planner::Extent;
pub(crate) use registry::client::Registry;
pub(crate) use registry::offline_schemas::OfflineSchemas;
pub(crate) use registry::subjects::{DryRun, KeySchemas};
pub(crate) use types::{ConvertError, mapping};
