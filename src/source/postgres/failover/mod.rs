//! What a promoted standby or a restored server means for the stream.

mod primary;
pub(crate) mod restore_check;
pub(crate) mod standbys;
