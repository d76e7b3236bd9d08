//! Each command's flags, and the printing of its result. The work is done in `commands`.

pub(super) mod import;
pub(super) mod lifecycle;
pub(super) mod preview;
pub(super) mod reports;
pub(super) mod requests;
pub(super) mod run;
pub(super) mod topics;
pub(super) mod worker;
