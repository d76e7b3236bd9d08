//! What every source shares: the running source, and the parts of streaming and reading that need no SQL.

pub(crate) mod blocking;
pub(crate) mod budget;
pub(crate) mod lock_waits;
pub(crate) mod primary_discovery;
pub(crate) mod selection;
pub(crate) mod tasks;
