//! What every source shares: the running source, and all of streaming and reading that is not SQL.

pub(super) mod blocking;
pub(super) mod budget;
pub(super) mod chunks;
pub(super) mod event_batcher;
pub(super) mod idle;
pub(super) mod key_ranges;
pub(super) mod last_discovery;
pub(super) mod lock_waits;
pub(super) mod primary_discovery;
pub(super) mod running;
pub(super) mod selection;
pub(super) mod user_statements;
