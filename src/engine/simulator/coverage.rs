//! Counts the paths that runs take, so that a simulator that has gone tame fails.

use std::collections::BTreeMap;

const PATHS: &[&str] = &[
    "a truncate",
    "a schema change",
    "too many changes at once",
    "delivered before visible",
    "visible before flushed",
    "restart with unseen transactions",
    "restart in mid-table",
    "commit landed unannounced",
    "commit lost",
    "batches joined",
    "flushed to join",
    "flush after a fault",
    "output fault",
    "released records",
    "keepalive inside a transaction",
    "transaction sent again",
    "commit at the last end",
    "chunk cut short",
    "read by page",
    "keys read",
    "keys cut short",
    "spilled table",
    "waited for writers",
    "lower-bound snapshot",
    "change left out",
    "change withheld",
    "withheld change forwarded",
    "keyless table read again",
    "signal sent again",
    "paused",
    "cancelled",
    "repaired",
    "deleted by a repair",
    "repair settled",
    "prepared transaction read again",
    "restart with a gap in the GTIDs",
    "reordered by a failover",
    "split",
    "split again",
    "restart inside a split",
    "delivered change left out",
    "ghost deleted",
    "healed",
    "dropped rows kept",
    "mended by a sweep",
    "several topics mended in one pass",
    "a comparison",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Coverage(BTreeMap<&'static str, u64>);

impl Coverage {
    pub fn count(&mut self, path: &'static str) {
        *self.0.entry(path).or_default() += 1;
    }

    pub fn count_if(&mut self, taken: bool, path: &'static str) {
        if taken {
            self.count(path);
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(path, count)| *self.0.entry(path).or_default() += count);
    }

    pub fn assert_every_path_was_reached(&self) {
        let is_rare = |path: &&&str| self.0.get(**path).is_none_or(|&count| count < 5);
        let rare: Vec<_> = PATHS.iter().filter(is_rare).collect();
        assert!(rare.is_empty(), "hardly reached: {rare:?}, of {self:#?}");
    }
}
