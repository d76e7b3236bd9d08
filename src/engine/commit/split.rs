//! The place inside a source transaction up to which Kafka has its records.
//!
//! The source can only send a transaction from its beginning. So after a restart all of it is
//! applied again, and does to the backfill, the schemas and the signals what it did before. Only
//! the records that Kafka has are left out.
//!
//! Changes are counted before any setting can remove them, and table by table. So the place stays
//! right if transforms, skipped operations or the captured tables change in between.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::engine::guard::Guard;
use crate::model::{
    FilePlace, Halt, HaltCode, Position, Reached, SplitTransaction, TableName, Transaction,
};

pub(crate) struct Splits {
    /// There are several only after a failover to a replica that logged another large transaction
    /// first.
    unfinished: Vec<SplitTransaction>,
    /// Which of them is open.
    open: Option<usize>,
    /// Numbers the transactions, so that no count has to be cleared between two.
    serial: u64,
    counts: HashMap<TableName, Count>,
    last_message: Option<Position>,
}

#[derive(Clone, Copy)]
struct Count {
    serial: u64,
    seen: Reached,
    delivered: Reached,
}

impl Splits {
    pub fn new(unfinished: Vec<SplitTransaction>) -> Self {
        Self { unfinished, open: None, serial: 0, counts: HashMap::default(), last_message: None }
    }

    pub fn unfinished(&self) -> &[SplitTransaction] {
        &self.unfinished
    }

    pub fn begin(&mut self, transaction: &Transaction) -> Result<(), Halt> {
        (self.serial, self.open, self.last_message) = (self.serial + 1, None, None);
        // One without a global id must be the first after the checkpoint. `count` finds the others.
        match self.unfinished.iter().position(|split| split.global_id.is_none()) {
            Some(index) if self.unfinished[index].commit == transaction.commit => {
                self.resume(index, transaction)
            }
            Some(index) => Err(differs(&self.unfinished[index])),
            None => Ok(()),
        }
    }

    /// Halts if the log has gone past a split transaction without bringing it.
    pub fn check_not_passed(&self, frontier: Position) -> Result<(), Halt> {
        let is_passed =
            |split: &&SplitTransaction| split.global_id.is_none() && split.commit < frontier;
        self.unfinished.iter().find(is_passed).map_or(Ok(()), |split| Err(differs(split)))
    }

    fn resume(&mut self, index: usize, transaction: &Transaction) -> Result<(), Halt> {
        self.open = Some(index);
        let split = &self.unfinished[index];
        let is_same = split.committed_at_micros == transaction.committed_at_micros;
        if is_same { Ok(()) } else { Err(differs(split)) }
    }

    /// Counts a change or a truncate, and says whether Kafka has its records.
    #[inline]
    pub fn count(
        &mut self,
        transaction: &Transaction,
        table: &TableName,
        position: Position,
        file_place: Option<&FilePlace>,
    ) -> Result<bool, Halt> {
        if self.open.is_none()
            && !self.unfinished.is_empty()
            && let Some(index) = self.find(transaction, file_place)
        {
            self.resume(index, transaction)?;
        }
        let split = self.open.and_then(|index| self.unfinished.get(index));
        let fresh = || {
            let delivered = split.and_then(|split| split.tables.get(table).copied());
            let (seen, delivered) = (Reached::default(), delivered.unwrap_or_default());
            Count { serial: self.serial, seen, delivered }
        };
        let count = match self.counts.get_mut(table) {
            Some(count) => count,
            None => self.counts.entry(table.clone()).or_insert_with(fresh),
        };
        if count.serial != self.serial {
            *count = fresh();
        }
        // Counted positions differ from one replica to the next, so only the number of changes is
        // compared.
        let position = file_place.is_none().then_some(position);
        count.seen = Reached { changes: count.seen.changes + 1, position };
        let Count { seen, delivered, .. } = *count;
        match split {
            Some(split) if seen.changes == delivered.changes && seen != delivered => {
                Err(differs(split))
            }
            _ => Ok(seen.changes <= delivered.changes && Guard::SplitSkip.holds()),
        }
    }

    #[cold]
    fn find(&self, transaction: &Transaction, file_place: Option<&FilePlace>) -> Option<usize> {
        let id = file_place?.event.global_id()?;
        self.unfinished.iter().position(|split| match Guard::SplitGlobalId.holds() {
            true => split.global_id.as_ref() == Some(id),
            false => split.commit == transaction.commit,
        })
    }

    /// Whether Kafka has what comes before the transaction's first change.
    pub fn is_resumed(&self, transaction: &Transaction, file_place: &FilePlace) -> bool {
        self.open.is_some() || self.find(transaction, Some(file_place)).is_some()
    }

    /// As [`count`](Self::count) for a message, which has a position of its own.
    pub fn count_message(&mut self, position: Position) -> bool {
        self.last_message = Some(position);
        let split = self.open.and_then(|index| self.unfinished.get(index));
        split.is_some_and(|split| split.last_message >= self.last_message)
    }

    /// Takes all that has been counted as delivered. True the first time for a transaction.
    pub fn split(&mut self, transaction: &Transaction, file_place: Option<&FilePlace>) -> bool {
        let is_first = self.open.is_none();
        let index = *self.open.get_or_insert_with(|| {
            self.unfinished.push(SplitTransaction {
                commit: transaction.commit,
                global_id: file_place.and_then(|place| place.event.global_id().cloned()),
                committed_at_micros: transaction.committed_at_micros,
                tables: BTreeMap::new(),
                last_message: None,
            });
            self.unfinished.len() - 1
        });
        let split = &mut self.unfinished[index];
        let is_ahead = |count: &Count| {
            count.serial == self.serial && count.seen.changes > count.delivered.changes
        };
        let ahead = self.counts.iter().filter(|(_, count)| is_ahead(count));
        split.tables.extend(ahead.map(|(table, count)| (table.clone(), count.seen)));
        split.last_message = split.last_message.max(self.last_message);
        is_first
    }

    pub fn open(&self) -> Option<&SplitTransaction> {
        self.unfinished.get(self.open?)
    }

    /// Halts if a table has had some changes, but fewer than were delivered.
    pub fn check_whole(&self) -> Result<(), Halt> {
        let is_short = |count: &Count| {
            count.serial == self.serial && count.seen.changes < count.delivered.changes
        };
        let short = self.open().filter(|_| self.counts.values().any(is_short));
        short.map_or(Ok(()), |split| Err(differs(split)))
    }

    pub fn commit(&mut self) {
        if let Some(index) = self.open.take() {
            self.unfinished.remove(index);
        }
    }
}

fn differs(split: &SplitTransaction) -> Halt {
    Halt::new(
        HaltCode::SourceChanged,
        format!("a part of {split} has been delivered, and the log no longer has it as it was"),
        "go back to the server and the publication.name that it came from until it is through, or \
         start afresh with `rowferry reset FILE`",
    )
}
