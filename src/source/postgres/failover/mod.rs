//! What a promoted standby or a restored server means for the stream.

mod primary;
pub(super) mod restore_check;
pub(super) mod standbys;
