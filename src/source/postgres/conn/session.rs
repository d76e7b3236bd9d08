//! The settings that every connection is given, so that a value has one text whatever the server's
//! defaults, and so that no timeout meant for the application ends a long read.
//!
//! They are set by statement and read back, as a pooler may drop those of the start-up message.

use super::sql;
use super::target::Target;
use crate::model::{Halt, HaltCode};

type Settings = &'static [(&'static str, &'static str)];

/// Those that decide which rows are read, and as what text.
const FOR_VALUES: Settings = &[
    ("DateStyle", "ISO"),
    ("IntervalStyle", "iso_8601"),
    ("TimeZone", "UTC"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("lc_monetary", "C"),
    ("standard_conforming_strings", "on"),
    // Rows that a policy would hide are an error, not a gap in the topic.
    ("row_security", "off"),
];

const TIMEOUTS: Settings = &[
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("idle_session_timeout", "0"),
    ("transaction_timeout", "0"),
];

/// Our own statements must not wait for a synchronous standby, and must page by index. The catalog
/// is read for every chunk, and to plan that each time would cost a sixth of the chunk.
pub(super) const FOR_QUERIES: Settings = &[
    // An initial statement may have changed it.
    ("client_encoding", "UTF8"),
    ("synchronous_commit", "local"),
    ("enable_sort", "off"),
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("plan_cache_mode", "force_generic_plan"),
];

/// Those of the settings that this version has, each beside its present value.
fn joined(more: Settings) -> String {
    let pairs = [FOR_VALUES, TIMEOUTS, more].concat();
    let pairs = sql::list(pairs.iter().map(|(name, value)| format!("('{name}', '{value}')")));
    format!("(VALUES {pairs}) pinned (name, wanted) JOIN pg_catalog.pg_settings USING (name)")
}

pub(crate) fn pin(more: Settings) -> String {
    format!("SELECT pg_catalog.set_config(name, wanted, false) FROM {}", joined(more))
}

/// A query for the names of those that do not hold, for [`check`].
pub(super) fn unpinned(more: Settings) -> String {
    let differing = format!("{} WHERE NOT starts_with(setting, wanted)", joined(more));
    format!("SELECT coalesce(string_agg(name, ', '), '') FROM {differing}")
}

pub(crate) fn check(target: &Target, unpinned: &str) -> Result<(), Halt> {
    if unpinned.is_empty() {
        return Ok(());
    }
    Err(Halt::new(
        HaltCode::SourceSettings,
        format!("a connection to {target} does not keep the settings {unpinned}"),
        "connect to the database directly rather than through a pooler",
    ))
}

/// For a transaction that reads rows, which a pooler could give to another session.
pub(super) fn pin_locally() -> String {
    FOR_VALUES.iter().map(|(name, value)| format!("SET LOCAL {name} = '{value}'; ")).collect()
}
