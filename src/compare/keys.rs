//! Turns a record's key back into its table's key, so that a repair can delete it.
//!
//! Each field is guessed at from its text and its column's type. A guess counts only if a delete
//! for it is encoded to the very bytes that we started from, so a wrong one can delete nothing.

use std::ops::ControlFlow;

use super::layout::{SampleEncoder, TableLayout, TopicLayout};
use crate::format::{Datum, Decoder, Dialect};
use crate::model::{ChangedRows, EventKind, Key, OldRow};

const GUESSES_MAX: usize = 256;

/// With its table's index. `None` unless `owner`, or else exactly one of the topic's tables, can
/// have such a key.
pub(super) fn recover(
    encoder: &mut SampleEncoder,
    layout: &TopicLayout,
    owner: Option<usize>,
    decoder: &Decoder,
    key: Datum<'_>,
) -> Option<(usize, Key)> {
    let mut texts = Vec::new();
    let is_struct = decoder.fields(key, |_, value| {
        texts.push(value.and_then(|value| decoder.to_text(value).ok()).unwrap_or_default());
        ControlFlow::Continue(())
    });
    if is_struct.is_err() {
        texts = vec![decoder.to_text(key).ok()?];
    }
    let tables =
        layout.tables.iter().enumerate().filter(|(index, _)| owner.is_none_or(|it| it == *index));
    let mut found = tables.filter_map(|(index, own)| {
        let found = guess_keys(encoder.dialect, own, &texts)
            .into_iter()
            .find(|guess| gives(encoder, own, guess, key));
        Some((index, found?))
    });
    found.next().filter(|_| found.next().is_none())
}

fn gives(
    encoder: &mut SampleEncoder,
    TableLayout { table, .. }: &TableLayout,
    guess: &Key,
    key: Datum<'_>,
) -> bool {
    let rows = ChangedRows::Delete { old: OldRow { row: table.key_row(guess), whole: false } };
    encoder.encode(table, EventKind::Change { xid: 0, rows: &rows }).is_ok()
        && encoder.records.iter().next().is_some_and(|record| {
            matches!(encoder.decoder.open(record.key), Ok(Some(own)) if own.bytes == key.bytes)
        })
}

fn guess_keys(
    dialect: &dyn Dialect,
    TableLayout { table, .. }: &TableLayout,
    texts: &[String],
) -> Vec<Key> {
    if table.key.is_empty() || texts.len() < table.key.len() {
        return Vec::new();
    }
    let columns = table.key.iter().filter_map(|&index| table.columns.get(index));
    columns.zip(texts).fold(vec![Key(Vec::new())], |keys, (column, text)| {
        let guesses = dialect.guess_texts(&column.kind, text);
        let longer = keys.iter().flat_map(|Key(known)| {
            guesses.iter().map(|guess| Key([known, std::slice::from_ref(guess)].concat()))
        });
        longer.take(GUESSES_MAX).collect()
    })
}
