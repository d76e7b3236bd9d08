//! Each command's flags. The work is done, and its result worded, in `commands`.

pub(super) mod import;
pub(super) mod lifecycle;
pub(super) mod preview;
pub(super) mod requests;
pub(super) mod restart;
pub(super) mod run;
pub(super) mod topics;
pub(super) mod worker;
