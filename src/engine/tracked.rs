//! A stored value that notes which tables' entries change, so that a commit carries only those.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Deref;

use crate::model::{Advance, Amendable, Amendment, State, TableName, TableProgress};

pub(super) struct Tracked<T> {
    value: T,
    /// `None` until the first amendment, which is whole.
    edited: Option<BTreeSet<TableName>>,
    advances: Vec<Advance>,
    /// What the amendments add up to. With it, every test of the engine notices an untracked change.
    #[cfg(test)]
    amended: T,
}

impl<T: Amendable> Tracked<T> {
    pub fn new(value: T) -> Self {
        Self {
            value,
            edited: None,
            advances: Vec::new(),
            #[cfg(test)]
            amended: T::default(),
        }
    }

    /// For a change to no table's entry.
    pub fn head_mut(&mut self) -> &mut T {
        &mut self.value
    }

    /// For a change to this table's entry.
    pub fn edit(&mut self, table: &TableName) -> &mut T {
        if let Some(edited) = self.edited.as_mut().filter(|it| !it.contains(table)) {
            edited.insert(table.clone());
        }
        &mut self.value
    }

    /// All that has changed since the last one.
    pub fn take_amendment(&mut self) -> Amendment<T> {
        let mut advances = mem::take(&mut self.advances);
        let amendment = match self.edited.replace(BTreeSet::new()) {
            None => Amendment::whole(self.value.clone()),
            Some(tables) => {
                advances.retain(|advance| !tables.contains(&advance.table));
                Amendment { value: self.value.excerpt(&tables), tables: Some(tables), advances }
            }
        };
        #[cfg(test)]
        {
            self.amended.amend(&amendment);
            assert!(self.amended == self.value, "a change of the {} was not tracked", T::NAME);
        }
        amendment
    }
}

impl Tracked<State> {
    pub fn table_mut(&mut self, table: &TableName) -> Option<&mut TableProgress> {
        self.edit(table).tables.get_mut(table)
    }

    pub fn advance(&mut self, advance: Advance) {
        self.value.advance(&advance);
        self.advances.push(advance);
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
