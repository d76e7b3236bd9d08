//! What the server says of itself and its tables, and which of them are captured.

pub(super) mod access;
pub(super) mod cascades;
pub(super) mod discovery;
pub(super) mod files;
pub(super) mod readers;
pub(super) mod retention;
pub(super) mod server;
pub(super) mod service;
pub(super) mod variables;
pub(super) mod watermarks;
