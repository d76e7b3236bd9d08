//! MySQL's and MariaDB's GTIDs, and the resume token that is made of MySQL's.

mod domains;
mod set;
mod trail;

pub(crate) use domains::*;
pub(crate) use set::*;
pub(crate) use trail::*;
