//! Changes to a stored value that has an entry for each table, so that a commit need not carry them all.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::stored::is_default;
use crate::model::{Advance, State, Status, Stored, TableName};

/// Its *head* is all that is not of one table.
pub(crate) trait Amendable: Stored + Clone + Default + PartialEq {
    /// Its head, and the entries of these tables.
    fn excerpt(&self, tables: &BTreeSet<TableName>) -> Self;

    /// Takes the head and the entries of the excerpt. Those of `tables` that it lacks are removed.
    fn splice(&mut self, excerpt: &Self, tables: &BTreeSet<TableName>);

    fn advance(&mut self, _: &Advance) {}

    fn amend(&mut self, Amendment { value, tables, advances }: &Amendment<Self>) {
        match tables {
            Some(tables) => self.splice(value, tables),
            None => self.clone_from(value),
        }
        advances.iter().for_each(|advance| self.advance(advance));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Amendment<T> {
    pub value: T,
    /// The tables that `value` is an excerpt for. `None` if it is whole.
    pub tables: Option<BTreeSet<TableName>>,
    /// Of other tables, in order. An entry can be large, as it lists the table's partitions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub advances: Vec<Advance>,
}

impl<T> Amendment<T> {
    pub fn whole(value: T) -> Self {
        Self { value, tables: None, advances: Vec::new() }
    }
}

impl Stored for Amendment<State> {
    const NAME: &'static str = "amendment of the backfill state";
    const VERSION: u32 = State::VERSION;
}

impl Stored for Amendment<Status> {
    const NAME: &'static str = "amendment of the status";
    const VERSION: u32 = Status::VERSION;
}

impl Amendable for State {
    fn excerpt(&self, tables: &BTreeSet<TableName>) -> Self {
        Self { tables: pick(&self.tables, tables), ..*self }
    }

    fn splice(&mut self, excerpt: &Self, tables: &BTreeSet<TableName>) {
        *self = Self { tables: spliced(&mut self.tables, &excerpt.tables, tables), ..*excerpt };
    }

    fn advance(&mut self, Advance { table, rows, range, cursor }: &Advance) {
        let Some(job) = self.tables.get_mut(table).and_then(|it| it.jobs.first_mut()) else {
            return;
        };
        job.rows_sent += rows;
        if let (Some(plan), Some(range)) = (&mut job.plan, range) {
            plan.advance(range, cursor.clone());
        }
    }
}

impl Amendable for Status {
    fn excerpt(&self, tables: &BTreeSet<TableName>) -> Self {
        Self {
            drift: pick(&self.drift, tables),
            uncaptured: pick(&self.uncaptured, tables),
            unreadable: pick(&self.unreadable, tables),
            marks: pick(&self.marks, tables),
            halt: self.halt.clone(),
            blocked: self.blocked.clone(),
            refused_signal: self.refused_signal.clone(),
            ..*self
        }
    }

    fn splice(&mut self, excerpt: &Self, tables: &BTreeSet<TableName>) {
        *self = Self {
            drift: spliced(&mut self.drift, &excerpt.drift, tables),
            uncaptured: spliced(&mut self.uncaptured, &excerpt.uncaptured, tables),
            unreadable: spliced(&mut self.unreadable, &excerpt.unreadable, tables),
            marks: spliced(&mut self.marks, &excerpt.marks, tables),
            ..excerpt.excerpt(&BTreeSet::new())
        };
    }
}

type Entries<V> = BTreeMap<TableName, V>;

fn pick<V: Clone>(entries: &Entries<V>, tables: &BTreeSet<TableName>) -> Entries<V> {
    tables.iter().filter_map(|table| Some((table.clone(), entries.get(table)?.clone()))).collect()
}

fn spliced<V: Clone>(
    entries: &mut Entries<V>,
    excerpt: &Entries<V>,
    tables: &BTreeSet<TableName>,
) -> Entries<V> {
    tables.iter().for_each(|table| drop(entries.remove(table)));
    entries.extend(excerpt.clone());
    std::mem::take(entries)
}
