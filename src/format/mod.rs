//! Turns events into Kafka records.
//!
//! ```text
//! planner, once for each shape of a table and kind of record:
//!     Table ─▶ envelope ─▶ transforms ─▶ trees ─▶ program, for one Writer: avro, json or string
//!              (types)                        └─▶ schema text ─▶ subjects ─▶ registry
//! plan, for each event:
//!     Event ─▶ frame ─▶ program ─▶ convert, derive ─▶ bytes
//! ```

mod avro;
mod constant;
mod control;
mod convert;
mod dead_letter;
pub(crate) mod decode;
mod derive;
mod drafts;
mod encoder;
mod envelope;
mod frame;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod http;
mod json;
mod mysql_types;
mod names;
mod notice;
mod plan;
mod planner;
mod program;
mod registry;
mod serializer;
mod signal;
mod source;
mod stamp;
mod stand_in;
mod string;
mod tally;
#[cfg(test)]
mod tests;
mod types;
mod writer;

pub(crate) use avro::KeySchemas;
pub(crate) use dead_letter::{DeadLetter, Origin};
pub(crate) use drafts::{Draft, OfflineSchemas};
pub(crate) use encoder::Encoder;
pub(crate) use http::HttpClient;
pub(crate) use registry::Registry;
pub(crate) use signal::{
    Request, StoredRequest, check_size, parse_debezium_signal, parse_signal_row, table_selector,
};
pub(crate) use types::is_sent_as_text;
