//! What the event that begins a transaction says of it.

use std::fmt;

use super::coordinates::Coordinates;
use crate::source::mysql::gtid::{DomainGtid, Gtid};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum GlobalId {
    Mysql(Gtid),
    Mariadb(DomainGtid),
}

#[derive(Clone, Default)]
pub(crate) struct Start {
    pub id: Option<GlobalId>,
    pub at: Coordinates,
    /// When it committed on the server that first ran it. One before 8.0 tells no replica.
    pub original_micros: Option<i64>,
    /// That time, or else this server's.
    pub committed_at_micros: i64,
    /// MariaDB logs no `BEGIN`.
    pub has_begun: bool,
    /// MariaDB can log an `ALTER` as it starts, and again as it commits or rolls back.
    pub is_without_effect: bool,
}

impl fmt::Display for GlobalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mysql(gtid) => gtid.fmt(f),
            Self::Mariadb(gtid) => gtid.fmt(f),
        }
    }
}

/// Its GTID, or else where it is.
impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => id.fmt(f),
            None => self.at.fmt(f),
        }
    }
}
