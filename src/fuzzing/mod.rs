//! The targets of `fuzz/`, which the tests also run on seeded mutations. No other build has them.

mod gtids;
mod state;
#[cfg(test)]
mod tests;

pub use crate::model::fuzz::Target;
use crate::{config, format, source};

/// GTID sets, and the positions that are counted from them.
pub const GTIDS: Target = gtids::TARGET;
/// Every stored record, and signals.
pub const STATE: Target = state::TARGET;
/// Each type's text, on its way to Avro and JSON.
pub const VALUES: Target = format::fuzz::TARGET;
/// MySQL's packets, events, statements and rows.
pub const BINLOG: Target = source::fuzz::BINLOG;
/// MySQL's and MariaDB's events, gathered into transactions.
pub const TRANSACTIONS: Target = source::fuzz::TRANSACTIONS;
/// Their statements that define tables.
pub const DEFINITIONS: Target = source::fuzz::DEFINITIONS;
/// PostgreSQL's stream, in both protocols, and `COPY`'s text.
pub const PGOUTPUT: Target = source::fuzz::PGOUTPUT;
/// Records that wait on disk.
pub const SPILL: Target = source::fuzz::SPILL;
/// Connector and worker files, patterns and key stores.
pub const CONFIG: Target = Target {
    name: "config",
    run: |input| config::fuzz::run(input, format::fuzz::encode_samples),
    seeds: config::fuzz::seeds,
    words: config::fuzz::words,
};
