//! Turns events into Kafka records.
//!
//! ```text
//! planner, once for each shape of a table and kind of record:
//!     Table ─▶ envelope ─▶ transforms ─▶ trees ─▶ program, for one Writer: avro, json or string
//!              (types)                        └─▶ schema text ─▶ subjects ─▶ registry
//! plan, for each event:
//!     Event ─▶ frame ─▶ program ─▶ convert, derive ─▶ bytes
//! ```

mod codec;
mod debezium;
mod encoder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod mysql_types;
mod plan;
mod registry;
#[cfg(test)]
mod tests;
mod types;

pub(crate) use codec::avro::KeySchemas;
pub(crate) use codec::decoder::{Datum, DecodeError, Decoder, Kind, Schemas};
pub(crate) use codec::json::reader as json_reader;
pub(crate) use codec::logical;
pub(crate) use codec::offline::OfflineDecoder;
pub(crate) use debezium::change::{Change, DELETED_FIELD};
pub(crate) use debezium::dead_letter::{DeadLetter, Origin};
pub(crate) use debezium::signal::{
    Request, StoredRequest, check_size, parse_debezium_signal, parse_signal_row, table_selector,
};
pub(crate) use encoder::Encoder;
pub(crate) use registry::client::Registry;
pub(crate) use registry::offline_schemas::{OfflineSchema, OfflineSchemas};
pub(crate) use types::mapping::is_sent_as_text;
