//! Dividing a table into ranges of keys that can be read side by side.
//!
//! MySQL cannot sample a table, so the bounds are guessed from the first and last keys. The server
//! turns each guess into a row's key that lies after the one before, so a poor guess costs only balance.

use super::select::Select;
use crate::model::{Key, KeyRange, Plan, ReadOutcome};
use crate::source::mysql::catalog::discovery;
use crate::source::mysql::conn::client::Client;
use crate::source::mysql::conn::pool::QueryResult;

/// A table of fewer rows is read as one range.
const ROWS_TO_DIVIDE: u64 = 4096;
const ALPHABET: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";

pub(crate) async fn divide(
    client: &mut Client,
    select: &Select,
    ranges_max: usize,
) -> QueryResult<ReadOutcome> {
    if select.table().key.is_empty() {
        return Ok(ReadOutcome::Keyless);
    }
    let (select, mut ends) = (&select.of_keys(), Vec::new());
    if let Some(last) = key_from(client, select, &select.last_row()).await? {
        if ranges_max > 1
            && discovery::rows_estimate(client, &select.table().name).await? >= ROWS_TO_DIVIDE
        {
            ends = inner_bounds(client, select, &last, ranges_max).await?;
        }
        ends.push(last);
    }
    let ranges = KeyRange::ending_at(ends, None);
    Ok(ReadOutcome::Planned(Plan { key_shape: select.key_shape(), ranges: ranges.collect() }))
}

async fn inner_bounds(
    client: &mut Client,
    select: &Select,
    last: &Key,
    ranges: usize,
) -> QueryResult<Vec<Key>> {
    let mut bounds = Vec::new();
    let Some(first) = key_from(client, select, &select.first_row()).await? else {
        return Ok(bounds);
    };
    let Some((from, to)) = first.0.first().zip(last.0.first()) else { return Ok(bounds) };
    let mut guesses: Vec<_> =
        (1..ranges).filter_map(|part| between(from, to, part, ranges)).collect();
    guesses.dedup();
    for guess in guesses.iter().filter(|&guess| guess != from) {
        let Some(statement) = select.row_between(bounds.last().unwrap_or(&first), guess, last)
        else {
            continue;
        };
        match key_from(client, select, &statement).await {
            Ok(bound) => bounds.extend(bound),
            // The guess is no value of the column, as 30 February is none.
            Err(error) if error.is(super::reader::BAD_VALUE_CODES) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(bounds)
}

async fn key_from(
    client: &mut Client,
    select: &Select,
    statement: &str,
) -> QueryResult<Option<Key>> {
    let key = select.all(client, statement).await?.first().map(|row| row.key(&select.table().key));
    if let Some(key) = &key {
        select.check_cursor(client, key).await?;
    }
    Ok(key)
}

/// A text that is about `part / parts` of the way from one value to another, and has their form.
fn between(from: &str, to: &str, part: usize, parts: usize) -> Option<String> {
    let along = |from: i128, to: i128| {
        Some(from + to.checked_sub(from)?.checked_mul(part as i128)? / parts as i128)
    };
    if let (Ok(from), Ok(to)) = (from.parse(), to.parse()) {
        return along(from, to).map(|number| number.to_string());
    }
    let mut pairs = from.char_indices().zip(to.chars());
    let ((at, low), high) = pairs.find(|((_, low), high)| low != high)?;
    let place = |character: char| character.to_digit(36).map(i128::from);
    let (low, high) = (place(low)?, place(high)?);
    let middle = along(low, high + (high - low).signum())?;
    let middle = char::from(*ALPHABET.get(usize::try_from(middle).ok()?)?);
    Some(format!("{}{middle}{}", &from[..at], &from[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_keep_the_form_of_the_keys() {
        for (from, to, half) in [
            ("-100", "18446744073709551615", Some("9223372036854775757")),
            ("900", "100", Some("500")),
            ("\\x00a1", "\\xfe02", Some("\\x80a1")),
            ("2020-03-01", "2025-01-09", Some("2023-03-01")),
            ("éa", "éz", Some("én")),
            ("é", "ü", None),
            ("same", "same", None),
        ] {
            assert_eq!(between(from, to, 1, 2).as_deref(), half);
        }
    }
}
