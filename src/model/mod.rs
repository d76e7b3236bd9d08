//! The vocabulary that every other layer shares. Nothing here does I/O.

mod altered;
mod calendar;
mod change;
mod checkpoint;
mod control;
mod delivered;
mod fault;
mod finding;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gtid;
mod gtid_trail;
mod last_error;
mod mysql_type;
mod position;
mod protection;
mod read;
mod records;
mod retention;
mod row;
mod signal;
mod snapshot;
mod state;
mod status;
mod store;
mod stored;
mod table;
mod unlogged;

pub use checkpoint::Checkpoint;
pub use fault::{Halt, HaltCode};
pub use state::State;
pub use store::{
    CheckpointStore, MemoryCheckpointStore, MemorySnapshotStore, SnapshotStore, StoreError,
};

pub(crate) use altered::*;
pub(crate) use calendar::*;
pub(crate) use change::*;
pub(crate) use checkpoint::*;
pub(crate) use control::*;
pub(crate) use delivered::*;
pub(crate) use fault::*;
pub(crate) use finding::*;
pub(crate) use gtid::*;
pub(crate) use gtid_trail::*;
pub(crate) use last_error::*;
pub(crate) use mysql_type::*;
pub(crate) use position::*;
pub(crate) use protection::*;
pub(crate) use read::*;
pub(crate) use records::*;
pub(crate) use retention::*;
pub(crate) use row::*;
pub(crate) use signal::*;
pub(crate) use snapshot::*;
pub(crate) use state::*;
pub(crate) use status::*;
pub(crate) use stored::*;
pub(crate) use table::*;
pub(crate) use unlogged::*;
