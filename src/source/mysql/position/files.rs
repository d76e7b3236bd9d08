//! The resume token of a log whose positions are files and offsets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::coordinates::Coordinates;
use super::start::{GlobalId, Start};
use crate::model::{Position, is_default};
use crate::source::mysql::gtid::{BinlogPosition, DomainGtids, GtidSet, XaStep};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FilePosition {
    pub at: Coordinates,
    /// Is added to the coordinates, with wrapping. It is a whole number of files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shift: u64,
    /// MariaDB's position, which holds on any of its servers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domains: Option<DomainGtids>,
    /// MySQL's GTIDs that have been passed, once they are being switched on.
    #[serde(default, skip_serializing_if = "GtidSet::is_empty")]
    pub passed: GtidSet,
    /// Whether those are all that the server had by then, and every later transaction has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_all_gtids: bool,
    /// XA transactions that have not ended, by a hash of the name that the application gave them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prepared: BTreeMap<String, Bookmark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Bookmark>,
}

/// How to have a transaction sent again, and to know it when it comes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// Orders the bookmarks, which may be from several servers.
    pub commit: u64,
    pub at: Coordinates,
    /// MariaDB's position before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domains: Option<DomainGtids>,
    pub committed_at_micros: i64,
    /// For a prepared one, whether it changes anything that is captured.
    #[serde(default, skip_serializing_if = "is_default")]
    pub matters: bool,
}

impl FilePosition {
    pub fn new(at: Coordinates, domains: Option<DomainGtids>) -> Self {
        Self { at, domains, ..Self::default() }
    }

    pub fn position(&self) -> Position {
        self.position_of(&self.at)
    }

    pub fn position_of(&self, at: &Coordinates) -> Position {
        Position::in_file(at.packed().wrapping_add(self.shift))
    }

    /// Moves over a transaction that ends at `end`.
    pub fn pass(&mut self, start: &Start, end: &Coordinates, xa: Option<XaStep>) {
        let bookmark = Bookmark {
            commit: self.position().offset,
            at: start.at.clone(),
            domains: self.domains.clone(),
            committed_at_micros: start.committed_at_micros,
            matters: false,
        };
        match xa {
            Some(XaStep::Prepare { name, matters }) => {
                self.prepared.insert(name, Bookmark { matters, ..bookmark.clone() });
            }
            Some(XaStep::End { name }) => drop(self.prepared.remove(&name)),
            None => {}
        }
        match start.id {
            Some(GlobalId::Mysql(gtid)) => self.passed.insert(gtid),
            Some(GlobalId::Mariadb(gtid)) => self.domains.get_or_insert_default().pass(gtid),
            None => self.has_all_gtids = false,
        }
        (self.at, self.last) = (end.clone(), Some(bookmark));
    }

    /// The same place in another server's log, which has it somewhere from `first` on.
    pub fn moved_to(self, first: Coordinates) -> Self {
        let file = |packed: u64| packed >> Position::FILE_OFFSET_BITS;
        let files = (file(self.position().offset) + 1).wrapping_sub(file(first.packed()));
        Self { at: first, shift: files << Position::FILE_OFFSET_BITS, ..self }
    }

    /// The same place by its GTIDs, if they say all.
    pub fn by_gtids(&self) -> Option<BinlogPosition> {
        let base = self.position().offset.checked_sub(self.passed.count())?;
        (self.has_all_gtids && self.prepared.is_empty())
            .then(|| BinlogPosition { base, ..BinlogPosition::new(self.passed.clone()) })
    }
}
