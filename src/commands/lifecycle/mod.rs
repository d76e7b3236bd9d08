//! The commands that rewrite a connector's stored state: `reset`, `retire`, and changing its offset.

pub(super) mod adopt;
pub(super) mod offsets;
pub(super) mod reset;
pub(super) mod resync;
pub(super) mod retire;
mod state;
