//! What the server says of itself and its tables, and which of them are captured.

pub(crate) mod access;
pub(crate) mod cascades;
pub(crate) mod discovery;
pub(crate) mod retention;
pub(crate) mod server;
pub(crate) mod watermarks;
