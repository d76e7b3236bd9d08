//! GTIDs, and the resume token that is made of them.

mod set;
mod trail;

pub(crate) use set::*;
pub(crate) use trail::*;
