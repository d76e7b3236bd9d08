//! Divides a table into ranges of keys that can be read side by side.
//!
//! Only the server orders keys, so every bound is the key of a row, as the server gave it. A
//! poorly chosen bound only makes the ranges uneven.

use crate::model::{Key, KeyRange};

const ALPHABET: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";

/// The queries on the key's index of one table, or of one partition.
pub(crate) trait KeyIndex {
    type Error;

    /// `None` if there are no rows.
    async fn last_key(&mut self) -> Result<Option<Key>, Self::Error>;

    /// Keys before `last`, in order, that cut the rows into at most `parts` of similar size. None
    /// if the table is too small to be worth dividing.
    async fn split_keys(&mut self, last: &Key, parts: usize) -> Result<Vec<Key>, Self::Error>;
}

pub(crate) async fn divide<I: KeyIndex>(
    mut index: I,
    partition: Option<u32>,
    ranges_max: usize,
) -> Result<Vec<KeyRange>, I::Error> {
    let Some(last) = index.last_key().await? else { return Ok(Vec::new()) };
    let mut ends =
        if ranges_max > 1 { index.split_keys(&last, ranges_max).await? } else { Vec::new() };
    ends.dedup();
    ends.push(last);
    Ok(KeyRange::ending_at(ends, partition).collect())
}

/// The items that cut a sorted sample into `parts` of equal size.
pub(crate) fn quantiles<T>(sample: &[T], parts: usize) -> impl Iterator<Item = &T> {
    (1..parts).filter_map(move |part| sample.get(part * sample.len() / parts))
}

/// A text that is about `part / parts` of the way from one value to another, and has their form.
pub(crate) fn interpolate(from: &str, to: &str, part: usize, parts: usize) -> Option<String> {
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
            assert_eq!(interpolate(from, to, 1, 2).as_deref(), half);
        }
    }
}
