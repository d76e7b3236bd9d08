//! What a pipeline stores, and the versioned form that it is stored in.

pub(crate) mod amendment;
pub(crate) mod backfill;
pub(crate) mod checkpoint;
pub(crate) mod column_history;
pub(crate) mod delivered;
pub(crate) mod healing;
pub(crate) mod last_error;
pub(crate) mod schema_page;
pub(crate) mod status;
pub(crate) mod store;
pub(crate) mod stored;
