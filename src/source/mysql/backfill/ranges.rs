//! Finds the keys that divide a table into ranges.
//!
//! MySQL cannot sample a table, so the bounds are guessed from the first and last keys. The server
//! turns each guess into the key of a row that lies after the one before.

use super::select::{BAD_VALUE_CODES, Select};
use crate::model::Key;
use crate::source::driver::key_ranges::{KeyIndex, interpolate};
use crate::source::mysql::catalog::discovery;
use crate::source::mysql::conn::{Client, QueryError, QueryResult};

/// A table of fewer rows is read as one range.
const ROWS_TO_DIVIDE: u64 = 4096;

pub(super) struct GuessedIndex<'a> {
    pub client: &'a mut Client,
    /// Of the keys alone.
    pub select: Select,
}

impl KeyIndex for GuessedIndex<'_> {
    type Error = QueryError;

    async fn last_key(&mut self) -> QueryResult<Option<Key>> {
        self.key_from(self.select.last_row()).await
    }

    async fn split_keys(&mut self, last: &Key, parts: usize) -> QueryResult<Vec<Key>> {
        let mut bounds = Vec::new();
        if discovery::rows_estimate(self.client, &self.select.table().name).await? < ROWS_TO_DIVIDE
        {
            return Ok(bounds);
        }
        let Some(first) = self.key_from(self.select.first_row()).await? else { return Ok(bounds) };
        let Some((from, to)) = first.0.first().zip(last.0.first()) else { return Ok(bounds) };
        let mut guesses: Vec<_> =
            (1..parts).filter_map(|part| interpolate(from, to, part, parts)).collect();
        guesses.dedup();
        for guess in guesses.iter().filter(|&guess| guess != from) {
            let after = bounds.last().unwrap_or(&first);
            let Some(statement) = self.select.row_between(after, guess, last) else { continue };
            match self.key_from(statement).await {
                Ok(bound) => bounds.extend(bound),
                // The guess is not a valid value of the column, such as 30 February.
                Err(error) if error.is(BAD_VALUE_CODES) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(bounds)
    }
}

impl GuessedIndex<'_> {
    async fn key_from(&mut self, statement: String) -> QueryResult<Option<Key>> {
        let Self { client, select } = self;
        let key =
            select.all(client, &statement).await?.first().map(|row| row.key(&select.table().key));
        if let Some(key) = &key {
            select.check_cursor(client, key).await?;
        }
        Ok(key)
    }
}
