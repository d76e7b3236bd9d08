//! One table's topic as a consumer folds it, beside the table as the log has it at that point.

use std::collections::{BTreeMap, BTreeSet};

use super::database::{Rows, Sign, Tuple, Versions, Write, replace};
use super::setup::{Operation, TableSetup};
use super::{Violation, wire};
use crate::model::Key;

pub(super) struct Topic {
    pub setup: TableSetup,
    table: Rows,
    /// The fold of a keyed table, and that of a keyless one with each row's number of copies.
    pub by_key: Rows,
    copies: BTreeMap<Tuple, i64>,
    /// The rows that a keyless table's later backfill has sent so far.
    read_again: BTreeMap<Tuple, i64>,
    /// Of each key's last record, and of its last that came from the log.
    versions: BTreeMap<u64, u64>,
    logged_versions: BTreeMap<u64, u64>,
    /// The keys that wait for repair, and those of them that stand for a row that is gone.
    repairing: BTreeSet<u64>,
    ghosts: BTreeSet<u64>,
    /// The rows that the topic has heard of under any key, or is not meant to.
    origins: BTreeSet<u64>,
    /// Whether the consumer carries no value over from one record to the next.
    whole_rows: bool,
    /// Whether the first load is still to end.
    pub loading: bool,
    /// Whether a backfill that the topic needed was cancelled.
    pub lacking: bool,
    /// How many records it has, and the offset of each key's last.
    pub records: i64,
    pub offsets: BTreeMap<u64, i64>,
    /// Whether the connector, and not the consumer, deals with a truncate.
    is_healed: bool,
    /// Set from a statement whose rows were not logged, until the topic is found equal again.
    pub is_dirty: bool,
    /// The statements so far that show in the catalog, and whether any has shown nowhere.
    pub catalog: Versions,
    pub has_silent_changes: bool,
    /// The keys that went with a partition, and have had no row since.
    dropped: BTreeSet<u64>,
    is_dropping: bool,
}

impl Topic {
    /// Without a first load, the consumer is taken to have the rows from elsewhere.
    pub fn new(
        setup: TableSetup,
        rows: &Rows,
        loading: bool,
        whole_rows: bool,
        heals: bool,
    ) -> Self {
        let known = if loading { Rows::new() } else { rows.clone() };
        Self {
            setup,
            table: rows.clone(),
            copies: count(&known),
            read_again: BTreeMap::new(),
            versions: BTreeMap::new(),
            logged_versions: BTreeMap::new(),
            repairing: BTreeSet::new(),
            ghosts: BTreeSet::new(),
            origins: known.values().map(|tuple| tuple.origin).collect(),
            records: known.len() as i64,
            offsets: known.keys().copied().zip(0..).collect(),
            is_healed: heals && setup.is_healable(),
            is_dirty: false,
            catalog: Versions::default(),
            has_silent_changes: false,
            dropped: BTreeSet::new(),
            is_dropping: false,
            by_key: known,
            whole_rows,
            loading,
            lacking: false,
        }
    }

    pub fn withholds(&self) -> bool {
        self.loading && !self.setup.is_keyed()
    }

    pub fn leaves_out(&self, write: &Write) -> bool {
        self.setup.left_out
            == Some(match (write.before, write.after) {
                (None, _) => Operation::Insert,
                (_, None) => Operation::Delete,
                _ => Operation::Update,
            })
    }

    pub fn written(&mut self, write: &Write) {
        replace(&mut self.table, write.before, write.after);
        self.is_dropping &= !write.published;
        self.dropped.extend(write.before.filter(|_| self.is_dropping).map(|(key, _)| key));
        write.after.iter().for_each(|(key, _)| _ = self.dropped.remove(key));
        if write.before.is_none() && self.leaves_out(write) {
            self.origins.extend(write.after.map(|(_, tuple)| tuple.origin));
        }
    }

    /// Unless the topic is healed, that is reported as drift, and this consumer acts on the report.
    pub fn truncated(&mut self) {
        self.table.clear();
        self.is_dirty |= self.is_healed;
        if !self.is_healed {
            self.by_key.clear();
            self.copies.clear();
        }
    }

    pub fn unlogged(&mut self, sign: Sign) {
        (self.is_dirty, self.is_dropping) = (true, sign == Sign::DroppedPartition);
        self.catalog.count(sign);
        self.has_silent_changes |= sign == Sign::None;
    }

    pub fn delete_ghost(&mut self, key: u64) -> Result<(), Violation> {
        let row = self.table.get(&key);
        ensure!(row.is_none(), "ghost {key} was deleted, when the table had {row:?}");
        ensure!(!self.dropped.contains(&key), "key {key} went with a partition, and was deleted");
        self.gone(key)
    }

    fn appended(&mut self, key: u64) {
        self.offsets.insert(key, self.records);
        self.records += 1;
    }

    pub fn changed(&mut self, old: Option<Tuple>, new: Option<Tuple>) -> Result<(), Violation> {
        if !self.setup.is_keyed() {
            for (tuple, step) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1)))
            {
                let copies = self.copies.entry(tuple).or_default();
                *copies += step;
                ensure!(*copies >= 0 || self.lacking, "{tuple:?} was removed before it was sent");
            }
            return Ok(());
        }
        if let Some(old) = old {
            self.appended(old.key);
            self.ghosts.remove(&old.key);
            self.versions.entry(old.key).or_default();
        }
        let earlier = old.or(new).and_then(|tuple| self.by_key.remove(&tuple.key));
        let Some(new) = new else { return Ok(()) };
        self.logged_versions.insert(new.key, new.version);
        let carried = earlier.filter(|_| !self.whole_rows).and_then(|earlier| earlier.large);
        self.put(Tuple { large: new.large.or(carried), ..new })
    }

    pub fn read(&mut self, tuple: Tuple) -> Result<(), Violation> {
        if self.withholds() {
            return self.changed(None, Some(tuple));
        }
        if !self.setup.is_keyed() {
            let sent = self.read_again.entry(tuple).or_default();
            *sent += 1;
            let there = self.table.values().filter(|row| **row == tuple).count() as i64;
            ensure!(*sent <= there, "{tuple:?} was read more often than the table has it");
            return Ok(());
        }
        let current = self.table.get(&tuple.key);
        let removal_left_out =
            matches!(self.setup.left_out, Some(Operation::Update | Operation::Delete));
        ensure!(
            current == Some(&tuple)
                || self.is_dirty
                || (current.is_none() && removal_left_out && tuple.large.is_some()),
            "{tuple:?} was sent as read, when the table had {current:?}"
        );
        // Nothing orders two reads on either side of an unlogged write. A pass settles that.
        if self.is_dirty {
            let logged = self.logged_versions.get(&tuple.key).copied();
            self.versions.insert(tuple.key, logged.unwrap_or(0));
        }
        self.put(tuple)
    }

    pub fn gone(&mut self, key: u64) -> Result<(), Violation> {
        let row = self.table.get(&key);
        ensure!(
            row.is_none() || self.is_dirty,
            "key {key} was deleted, when the table had {row:?}"
        );
        self.appended(key);
        self.by_key.remove(&key);
        self.ghosts.remove(&key);
        Ok(())
    }

    /// Gives each key that begins to wait for repair a row that the table lacks, which must be gone
    /// once it waits no more. Says whether any has stopped waiting.
    pub fn check_repairs(&mut self, waiting: &BTreeSet<Key>) -> Result<bool, Violation> {
        let waiting: BTreeSet<_> = waiting.iter().map(wire::key_number).collect();
        let settled = self.repairing.difference(&waiting).next().is_some();
        for key in self.repairing.difference(&waiting) {
            ensure!(!self.ghosts.contains(key), "key {key} was repaired, and is still there");
        }
        // A record that the key has had could rightly stand in for the repair's.
        let is_free =
            |key: &&u64| !self.table.contains_key(key) && !self.versions.contains_key(key);
        if self.setup.left_out.is_none() {
            self.ghosts.extend(waiting.difference(&self.repairing).filter(is_free));
        }
        self.repairing = waiting;
        Ok(settled)
    }

    /// A cancel drops the repairs.
    pub fn forget_ghosts(&mut self) {
        self.ghosts.clear();
    }

    pub fn backfill_ended(&mut self) {
        self.loading = false;
        self.read_again.clear();
    }

    /// Holds whenever the table has nothing left to read.
    pub fn check_equal(&mut self) -> Result<(), Violation> {
        let Self { table, by_key, copies, .. } = self;
        if self.lacking {
            return Ok(());
        } else if self.setup.left_out.is_some() {
            let unheard = table.values().find(|tuple| !self.origins.contains(&tuple.origin));
            ensure!(unheard.is_none(), "{unheard:?} never appeared");
        } else if self.setup.is_keyed() {
            // Rows that vanish beside a dropped partition's cannot be told from those.
            let may_keep = self.catalog.dropped_partitions > 0;
            let folded = by_key.iter().filter(|(key, _)| !may_keep || table.contains_key(key));
            ensure!(
                folded.eq(&*table),
                "the topic folds to {by_key:?}, but the table is {table:?}"
            );
            self.is_dirty = false;
        } else {
            copies.retain(|_, copies| *copies != 0);
            ensure!(*copies == count(table), "the topic folds to {copies:?}, not to {table:?}");
        }
        Ok(())
    }

    fn put(&mut self, tuple: Tuple) -> Result<(), Violation> {
        let earlier = self.versions.insert(tuple.key, tuple.version);
        ensure!(earlier <= Some(tuple.version), "{tuple:?} came after version {earlier:?}");
        self.appended(tuple.key);
        self.origins.insert(tuple.origin);
        self.ghosts.remove(&tuple.key);
        self.by_key.insert(tuple.key, tuple);
        Ok(())
    }
}

fn count(rows: &Rows) -> BTreeMap<Tuple, i64> {
    let mut copies = BTreeMap::new();
    rows.values().for_each(|&tuple| *copies.entry(tuple).or_default() += 1);
    copies
}
