//! Places in the binlog, and how they map to the engine's positions.
//!
//! | Server | A position is | The stream goes on by |
//! |---|---|---|
//! | MySQL with GTIDs | A count of GTIDs | The GTID set, on any server |
//! | MySQL without | A file and an offset | The same, on that server alone |
//! | MariaDB | A file and an offset, shifted at each failover so as to go on rising | The last GTID of each domain |
//!
//! MariaDB's GTIDs cannot be counted, and only by file and offset does it say what a query sees.

mod coordinates;
mod ends;
mod files;
mod replay;
mod start;
#[cfg(test)]
mod tests;
mod token;
mod trail;

pub(crate) use coordinates::Coordinates;
pub(crate) use ends::Ends;
pub(crate) use files::FilePosition;
pub(crate) use replay::{Replay, Retained, Sight, lost_own};
pub(crate) use start::{GlobalId, Start};
pub(crate) use token::{Numbering, Origin, Place, ResumeToken};
pub(crate) use trail::SharedTrail;
