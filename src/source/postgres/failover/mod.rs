//! What a promoted standby or a restored server means for the stream.

mod primary;
mod restore_check;
mod resume;
pub(crate) mod standbys;
