//! A database with row locks and a log, in which committing and becoming visible are two steps.

use std::collections::BTreeMap;
use std::mem;

use fastrand::Rng;

use super::binlog::Numbering;
use super::coverage::Coverage;
use super::setup::{Identity, Setup, TableSetup, chance, pick};
use crate::model::{Snapshot, Suspicion};
use crate::source::gtid::{Gtid, XaStep};

const WRITERS_MAX: usize = 4;
pub(super) const PARTITIONS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tuple {
    pub key: u64,
    /// The version that inserted the row, which it keeps when it changes key.
    pub origin: u64,
    /// Rises with every write. Zero in a keyless table, so that its rows can be equal.
    pub version: u64,
    /// `None` in a record that leaves it out.
    pub large: Option<u64>,
    /// The column that is added later.
    pub added: Option<u64>,
}

/// Rows by key, or in a keyless table, by a place that no record shows.
pub(super) type Rows = BTreeMap<u64, Tuple>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Write {
    pub table: usize,
    pub position: u64,
    pub before: Option<(u64, Tuple)>,
    pub after: Option<(u64, Tuple)>,
    pub keeps_large: bool,
    /// Whether the table had its added column, and was published, at the time.
    pub wide: bool,
    pub published: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Write(Write),
    Truncate(usize),
    /// It comes before its writes, which are not published.
    Unlogged(usize, Sign),
    Signal(usize),
}

/// How a statement shows whose rows the log does not carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    InLog(Suspicion),
    /// These two show in the catalog.
    FilledColumn,
    DroppedPartition,
    None,
}

/// The parts of a table's lineage that statements change.
#[derive(Clone, Copy, Default)]
pub(super) struct Versions {
    pub filled_columns: u64,
    pub dropped_partitions: u32,
}

impl Versions {
    pub fn count(&mut self, sign: Sign) {
        self.filled_columns += u64::from(sign == Sign::FilledColumn);
        self.dropped_partitions += u32::from(sign == Sign::DroppedPartition);
    }
}

#[derive(Debug)]
pub(super) struct Logged {
    pub id: u64,
    pub commit: u64,
    pub end: u64,
    pub steps: Vec<Step>,
    pub gtid: Option<Gtid>,
    pub xa: Option<XaStep>,
}

impl Logged {
    /// Whether a replica may apply the two in either order.
    fn commutes_with(&self, other: &Self) -> bool {
        let table = |step: &Step| match *step {
            Step::Write(Write { table, .. }) | Step::Truncate(table) | Step::Unlogged(table, _) => {
                Some(table)
            }
            Step::Signal(_) => None,
        };
        let collides = |own| other.steps.iter().any(|step| table(step) == table(own));
        self.xa.is_none() && other.xa.is_none() && !self.steps.iter().any(collides)
    }
}

pub(super) struct Relation {
    pub setup: TableSetup,
    /// What a query sees.
    pub visible: Rows,
    /// With the running transactions' writes.
    written: Rows,
    row_locks: BTreeMap<u64, u64>,
    pub locked_by: Option<u64>,
    pub wide: bool,
    pub published: bool,
    pub versions: Versions,
    partitions_left: u32,
}

/// A transaction that has written and not ended.
struct Running {
    id: u64,
    steps: Vec<Step>,
    /// The end of its commit record.
    logged: Option<u64>,
    slow: bool,
    is_prepared: bool,
}

pub(super) struct Database {
    pub tables: Vec<Relation>,
    pub log: Vec<Logged>,
    pub head: u64,
    pub flushed: u64,
    pub gtids: Option<Numbering>,
    /// Those that have committed are last, in commit order.
    running: Vec<Running>,
    next_id: u64,
    ended_upper: u64,
    replayed: u64,
    versions: u64,
    pub keys: u64,
    standby: bool,
    partial_percent: u8,
    slow_percent: u8,
}

impl Database {
    pub fn new(setup: &Setup, random: &mut Rng) -> Self {
        let start = pick(random, &[100, 1 << 40]);
        let mut database = Self {
            tables: Vec::new(),
            log: Vec::new(),
            head: start,
            flushed: start,
            gtids: setup.binlog.then(|| Numbering::new(start)),
            running: Vec::new(),
            next_id: 10,
            ended_upper: 10,
            replayed: start,
            versions: 0,
            keys: setup.keys,
            standby: setup.standby,
            partial_percent: setup.partial_percent,
            slow_percent: setup.slow_percent,
        };
        for &setup in &setup.tables {
            let (mut rows, percent) = (Rows::new(), pick(random, &[0, 50, 50, 80, 80, 100]));
            for place in 0..database.keys {
                if chance(random, percent) {
                    rows.insert(place, database.fresh(setup, place, false, random));
                }
            }
            database.tables.push(Relation {
                setup,
                visible: rows.clone(),
                written: rows,
                row_locks: BTreeMap::new(),
                locked_by: None,
                wide: false,
                published: !setup.late,
                versions: Versions::default(),
                partitions_left: PARTITIONS,
            });
        }
        database
    }

    pub fn snapshot(&self) -> Snapshot {
        if self.standby {
            return Snapshot { upper: self.replayed, running: Vec::new() };
        }
        let ids = self.running.iter().map(|running| running.id);
        let mut running: Vec<_> = ids.filter(|&id| id < self.ended_upper).collect();
        running.sort_unstable();
        Snapshot { upper: self.ended_upper, running }
    }

    pub fn is_quiet(&self) -> bool {
        self.running.is_empty() && self.flushed == self.head
    }

    /// Whether a transaction that wrote to the table before it was published has yet to end.
    pub fn has_early_writers(&self, table: usize) -> bool {
        let mut steps = self.running.iter().flat_map(|running| &running.steps);
        steps.any(|step| matches!(step, Step::Write(w) if w.table == table && !w.published))
    }

    /// Tries some writes to one table, in a transaction that is open or a new one.
    pub fn write(&mut self, count: usize, random: &mut Rng) {
        let Some(writer) = self.writer(random) else { return };
        let table = random.usize(..self.tables.len());
        for _ in 0..count {
            self.write_row(writer, table, random);
        }
    }

    pub fn truncate(&mut self, random: &mut Rng) {
        let Some(writer) = self.writer(random) else { return };
        let (id, index) = (self.running[writer].id, random.usize(..self.tables.len()));
        let table = &mut self.tables[index];
        if table.published && table.row_locks.values().chain(&table.locked_by).all(|&by| by == id) {
            table.locked_by = Some(id);
            table.written.clear();
            self.running[writer].steps.push(Step::Truncate(index));
        }
    }

    /// Changes some rows of a table under its lock, and logs none of them.
    pub fn write_unlogged(&mut self, sign: Sign, random: &mut Rng) {
        let index = random.usize(..self.tables.len());
        let Relation { setup, wide, partitions_left, .. } = self.tables[index];
        let is_in_catalog = matches!(sign, Sign::FilledColumn | Sign::DroppedPartition);
        if !setup.is_healable()
            || setup.late
            || (is_in_catalog && self.gtids.is_some())
            || (sign == Sign::DroppedPartition && partitions_left == 0)
        {
            return;
        }
        let Some(writer) = self.writer(random) else { return };
        let (id, table) = (self.running[writer].id, &mut self.tables[index]);
        if !table.row_locks.values().chain(&table.locked_by).all(|&by| by == id) {
            return;
        }
        table.locked_by = Some(id);
        table.partitions_left -= u32::from(sign == Sign::DroppedPartition);
        self.running[writer].steps.push(Step::Unlogged(index, sign));
        let percent = pick(random, &[15, 50]);
        for place in 0..self.keys {
            let before = self.tables[index].written.get(&place).map(|&tuple| (place, tuple));
            let fresh = Some((place, self.fresh(setup, place, wide, random)));
            let after = match (before, sign) {
                _ if !chance(random, percent) => continue,
                (None, Sign::InLog(Suspicion::Anything)) | (Some(_), Sign::FilledColumn) => fresh,
                (None, _) => continue,
                (Some(_), _) => fresh.filter(|_| sign != Sign::DroppedPartition && random.bool()),
            };
            replace(&mut self.tables[index].written, before, after);
            let write = Write {
                table: index,
                position: 0,
                before,
                after,
                keeps_large: false,
                wide,
                published: false,
            };
            self.running[writer].steps.push(Step::Write(write));
        }
    }

    /// Inserts into the signal table, if a writer is free.
    pub fn signal(&mut self, signal: usize, random: &mut Rng) {
        if let Some(writer) = self.writer(random) {
            self.running[writer].steps.push(Step::Signal(signal));
        }
    }

    pub fn add_column(&mut self, table: usize, random: &mut Rng) {
        let table = &mut self.tables[table];
        if table.row_locks.is_empty() && table.locked_by.is_none() {
            table.wide = true;
            self.log_other_traffic(random);
        }
    }

    pub fn log_other_traffic(&mut self, random: &mut Rng) {
        match self.gtids {
            Some(_) => self.append(0, Vec::new(), None, random),
            None => self.head += random.u64(1..100),
        }
    }

    /// Promotes a replica that has all that was logged, but from `delivered` on in another order.
    pub fn fail_over(&mut self, delivered: u64, random: &mut Rng, coverage: &mut Coverage) {
        self.gtids.iter_mut().for_each(Numbering::promote);
        self.flushed = self.head;
        for index in 1..self.log.len() {
            let [first, second] = self.log.get_disjoint_mut([index - 1, index]).unwrap();
            let is_open_to_it = first.commit >= delivered && second.end <= self.replayed;
            if is_open_to_it && first.commutes_with(second) && random.bool() {
                mem::swap(&mut first.steps, &mut second.steps);
                mem::swap(&mut first.gtid, &mut second.gtid);
                coverage.count("reordered by a failover");
            }
        }
    }

    fn append(&mut self, id: u64, steps: Vec<Step>, xa: Option<XaStep>, random: &mut Rng) {
        let gtid = self.gtids.as_mut().map(|gtids| gtids.take(random));
        let (commit, end) = (self.head, self.head + if gtid.is_some() { 1 } else { 4 });
        let id = if self.standby { commit } else { id };
        self.log.push(Logged { id, commit, end, steps, gtid, xa });
        self.head = end;
    }

    /// Logs the commit of an open transaction, or aborts it.
    pub fn finish(&mut self, random: &mut Rng, coverage: &mut Coverage) {
        let open = self.open();
        if open == 0 {
            return;
        }
        let index = random.usize(..open);
        let name = self.running[index].id.to_string();
        if self.gtids.is_some() && !self.running[index].is_prepared && chance(random, 20) {
            self.running[index].is_prepared = true;
            return self.append(0, vec![], Some(XaStep::Prepare { name, matters: true }), random);
        }
        let mut running = self.running.remove(index);
        let xa = running.is_prepared.then_some(XaStep::End { name });
        let truncates =
            running.steps.iter().any(|step| matches!(step, Step::Truncate(_) | Step::Unlogged(..)));
        if !truncates && chance(random, 8) {
            for step in running.steps.iter().rev() {
                if let Step::Write(write) = step {
                    replace(&mut self.tables[write.table].written, write.after, write.before);
                }
            }
            if xa.is_some() {
                self.append(0, Vec::new(), xa, random);
            }
            return self.end(running.id);
        }
        let follows = self.log.last().is_some_and(|last| last.end == self.head);
        coverage.count_if(follows && self.gtids.is_none(), "commit at the last end");
        self.append(running.id, running.steps.clone(), xa, random);
        if chance(random, 70) {
            self.flushed = self.head;
        }
        running.logged = Some(self.head);
        running.slow = chance(random, self.slow_percent);
        self.running.push(running);
    }

    /// Lets queries see a committed transaction. A slow one takes `patience` tries on average.
    pub fn reveal(&mut self, patience: u8, random: &mut Rng, coverage: &mut Coverage) {
        let committed = self.open()..self.running.len();
        if committed.is_empty() {
            return;
        }
        let index = if self.standby { committed.start } else { random.usize(committed) };
        if self.running[index].slow && random.u8(..patience) > 0 {
            return;
        }
        let running = self.running.remove(index);
        for step in running.steps {
            match step {
                Step::Write(w) => replace(&mut self.tables[w.table].visible, w.before, w.after),
                Step::Truncate(table) => self.tables[table].visible.clear(),
                Step::Unlogged(table, sign) => self.tables[table].versions.count(sign),
                Step::Signal(_) => {}
            }
        }
        self.replayed = running.logged.unwrap();
        coverage.count_if(self.replayed > self.flushed, "visible before flushed");
        self.end(running.id);
    }

    fn end(&mut self, id: u64) {
        self.ended_upper = self.ended_upper.max(id + 1);
        for table in &mut self.tables {
            table.row_locks.retain(|_, by| *by != id);
            table.locked_by.take_if(|by| *by == id);
        }
    }

    fn open(&self) -> usize {
        self.running.partition_point(|running| running.logged.is_none())
    }

    fn writer(&mut self, random: &mut Rng) -> Option<usize> {
        let open = self.open();
        if open > 0 && (chance(random, 50) || self.running.len() >= WRITERS_MAX) {
            return Some(random.usize(..open));
        }
        (self.running.len() < WRITERS_MAX).then(|| {
            let running = Running {
                id: self.next_id,
                steps: vec![],
                logged: None,
                slow: false,
                is_prepared: false,
            };
            self.next_id += 1;
            self.running.insert(0, running);
            0
        })
    }

    /// Gives `None`, having done nothing, where the writer would have to wait for a lock.
    fn write_row(&mut self, writer: usize, index: usize, random: &mut Rng) -> Option<()> {
        let id = self.running[writer].id;
        let (place, target) = (random.u64(..self.keys), random.u64(..self.keys + 2));
        let place = if chance(random, 10) { target } else { place };
        let Relation { setup, wide, published, .. } = self.tables[index];
        let fresh = self.fresh(setup, place, wide, random);
        let table = &mut self.tables[index];
        let is_free = |place| {
            table.row_locks.get(&place).into_iter().chain(&table.locked_by).all(|&by| by == id)
        };
        is_free(place).then_some(())?;
        let before = table.written.get(&place).map(|&tuple| (place, tuple));
        let mut keeps_large = false;
        let after = match before {
            None => Some((place, fresh)),
            Some(_) if setup.identity == Identity::InsertOnly => return None,
            Some(_) if chance(random, 15) => None,
            Some(_) if !setup.is_keyed() => Some((place, fresh)),
            Some((_, old)) => {
                let moves = is_free(target) && !table.written.contains_key(&target);
                let key = if moves && chance(random, 70) { target } else { place };
                keeps_large = chance(random, self.partial_percent);
                let large = if keeps_large { old.large } else { fresh.large };
                Some((key, Tuple { key, origin: old.origin, large, ..fresh }))
            }
        };
        replace(&mut table.written, before, after);
        table.row_locks.extend(before.iter().chain(&after).map(|&(place, _)| (place, id)));
        // The checker tells writes apart by their positions, which a binlog gives only to commits.
        let position = if self.gtids.is_some() { self.versions } else { self.head };
        self.head += if self.gtids.is_some() { 0 } else { 4 };
        let write = Write { table: index, position, before, after, keeps_large, wide, published };
        self.running[writer].steps.push(Step::Write(write));
        Some(())
    }

    fn fresh(&mut self, setup: TableSetup, place: u64, wide: bool, random: &mut Rng) -> Tuple {
        self.versions += 1;
        let (key, version) =
            if setup.is_keyed() { (place, self.versions) } else { (random.u64(..4), 0) };
        Tuple {
            key,
            origin: version,
            version,
            large: Some(version),
            added: wide.then_some(version),
        }
    }
}

pub(super) fn replace(rows: &mut Rows, old: Option<(u64, Tuple)>, new: Option<(u64, Tuple)>) {
    if let Some((place, _)) = old {
        rows.remove(&place);
    }
    rows.extend(new);
}
