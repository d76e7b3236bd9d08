//! The vocabulary that every other layer shares. Nothing here does I/O.

mod altered;
mod error;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod header;
mod log;
pub(crate) mod position;
mod read;
mod records;
mod schema;
mod schema_id;
mod secret;
mod signal;
pub(crate) mod snapshot;
mod state;

pub use error::fault::{Halt, HaltCode};
pub use error::store::StoreError;
pub use state::backfill::State;
pub use state::checkpoint::Checkpoint;
pub use state::store::{
    CheckpointStore, MemoryCheckpointStore, MemorySnapshotStore, SnapshotStore,
};

pub(crate) use altered::*;
pub(crate) use error::fault::*;
pub(crate) use error::finding::*;
pub(crate) use error::invocation::*;
pub(crate) use header::*;
pub(crate) use log::change::*;
pub(crate) use log::control::*;
pub(crate) use log::retention::*;
pub(crate) use log::schema_change::*;
pub(crate) use log::unlogged::*;
pub(crate) use position::*;
pub(crate) use read::*;
pub(crate) use records::*;
pub(crate) use schema::calendar::*;
pub(crate) use schema::declaration::*;
pub(crate) use schema::row::*;
pub(crate) use schema::sql_type::*;
pub(crate) use schema::table::*;
pub(crate) use schema::type_rules::*;
pub(crate) use schema_id::*;
pub(crate) use secret::*;
pub(crate) use signal::*;
pub(crate) use snapshot::*;
pub(crate) use state::amendment::*;
pub(crate) use state::backfill::*;
pub(crate) use state::checkpoint::*;
pub(crate) use state::column_history::*;
pub(crate) use state::delivered::*;
pub(crate) use state::healing::*;
pub(crate) use state::last_error::*;
pub(crate) use state::schema_page::*;
pub(crate) use state::status::*;
pub(crate) use state::stored::*;
