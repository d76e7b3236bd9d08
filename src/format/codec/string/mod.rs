//! What Connect's string converter writes: `Struct{id=1,name=a}`.

pub(crate) mod reader;
pub(crate) mod writer;
