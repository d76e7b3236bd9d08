//! A start asks again for the prepared XA transactions, to have their rows, and for the last
//! transaction, to see that the log is still the one that was read.

use super::coordinates::Coordinates;
use super::files::{Bookmark, FilePosition};
use super::start::{GlobalId, Start};
use super::token::{Origin, Place};
use crate::model::{Halt, HaltCode};
use crate::source::mysql::gtid::{BinlogPosition, DomainGtid, DomainGtids, GtidSet};

/// How far back a server's binlog goes.
pub(crate) enum Retained {
    AllBut(GtidSet),
    From(Coordinates),
    After(DomainGtids),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    New,
    Passed,
    /// It has been passed, and may be an XA transaction that has yet to end.
    Prepared,
}

/// Tells the transactions that come again from the new ones.
pub(crate) enum Replay {
    Gtids(BinlogPosition),
    Offsets {
        stored: FilePosition,
        awaited: Option<Bookmark>,
    },
    Domains {
        /// The last GTID that was passed, of each domain that is not yet back there.
        awaited: Vec<DomainGtid>,
        /// The position before the next transaction, while any is.
        reached: DomainGtids,
        stored: FilePosition,
    },
}

impl Replay {
    /// Goes back no further than the server can.
    pub fn plan(place: Place, retained: &Retained) -> (Origin, Self) {
        let stored = match (place, retained) {
            (Place::Gtids(stored), Retained::AllBut(purged)) => {
                return (Origin::Skipping(stored.to_skip(purged)), Self::Gtids(stored));
            }
            (Place::Gtids(stored), _) => {
                return (Origin::Skipping(stored.gtids.clone()), Self::Gtids(stored));
            }
            (Place::File(stored), _) => stored,
        };
        let is_retained = |bookmark: &&Bookmark| match (retained, &bookmark.domains) {
            (Retained::From(first), _) => bookmark.at.packed() >= first.packed(),
            (Retained::After(purged), Some(domains)) => domains.has_reached(purged),
            _ => false,
        };
        let first = stored
            .prepared
            .values()
            .chain(&stored.last)
            .filter(is_retained)
            .min_by_key(|it| it.commit);
        let (at, from) = first.map_or((&stored.at, &stored.domains), |it| (&it.at, &it.domains));
        let origin = Origin::of(at, from.as_ref());
        let Some((reached, domains)) = from.clone().zip(stored.domains.as_ref()) else {
            let awaited = stored.last.as_ref().filter(is_retained).cloned();
            return (origin, Self::Offsets { stored, awaited });
        };
        let awaited =
            domains.iter().filter(|&gtid| reached.of(gtid.domain) != Some(gtid)).collect();
        (origin, Self::Domains { awaited, reached, stored })
    }

    pub fn sight(&mut self, start: &Start) -> Result<Sight, Halt> {
        let differs = || lost_own(format!("the server has given {start} to another transaction"));
        let passed = |is_prepared| if is_prepared { Sight::Prepared } else { Sight::Passed };
        match (self, start.id) {
            (Self::Gtids(stored), Some(GlobalId::Mysql(gtid))) => {
                if stored.last.is_some_and(|it| {
                    it.gtid == gtid && start.original_micros != Some(it.committed_at_micros)
                }) {
                    return Err(differs());
                }
                let is_prepared = || stored.prepared.values().any(|it| it.gtid == gtid);
                Ok(if stored.gtids.contains(gtid) { passed(is_prepared()) } else { Sight::New })
            }
            (Self::Offsets { stored, awaited }, _) => {
                let at = start.at.packed();
                if let Some(last) = awaited.take_if(|last| last.at.packed() <= at)
                    && (last.at != start.at
                        || last.committed_at_micros != start.committed_at_micros)
                {
                    return Err(lost_own(format!(
                        "the server has another transaction at {}",
                        last.at
                    )));
                }
                let is_prepared = || stored.prepared.values().any(|it| it.at == start.at);
                Ok(if at < stored.at.packed() { passed(is_prepared()) } else { Sight::New })
            }
            (Self::Domains { awaited, reached, stored }, Some(GlobalId::Mariadb(gtid))) => {
                let Some(index) = awaited.iter().position(|it| it.domain == gtid.domain) else {
                    return Ok(Sight::New);
                };
                // Another server may order the domains otherwise, so only this one's place counts.
                let before = reached.of(gtid.domain);
                let may_be_this = |it: &Bookmark| {
                    it.domains.as_ref().is_some_and(|it| it.of(gtid.domain) == before)
                };
                let is_this = |it: &Bookmark| {
                    may_be_this(it) && it.committed_at_micros == start.committed_at_micros
                };
                if gtid == awaited[index] {
                    awaited.swap_remove(index);
                    if stored.last.as_ref().is_some_and(|last| may_be_this(last) && !is_this(last))
                    {
                        return Err(differs());
                    }
                } else if gtid.covers(awaited[index]) {
                    return Err(lost_own(format!("the server's binlog lacks {}", awaited[index])));
                }
                reached.pass(gtid);
                Ok(passed(stored.prepared.values().any(is_this)))
            }
            _ => Err(Halt::new(
                HaltCode::SourceSettings,
                "the binlog has a transaction with no GTID",
                "once GTIDs are on, keep them on; start afresh with `rowferry reset FILE`",
            )),
        }
    }
}

/// A server that has lost its latest transactions cannot catch up: it reuses their GTIDs and
/// offsets for whatever commits next.
pub(crate) fn lost_own(cause: String) -> Halt {
    Halt::new(
        HaltCode::GtidsMissing,
        format!("{cause}, as after a power cut or a restore"),
        "point the connector at a replica that has all that was delivered, or start afresh with \
         `rowferry reset FILE`",
    )
}
