//! Reads a table in the order of its pages, if the order of its keys would jump between them.
//!
//! With random keys, an index scan fetches a page for each row, and from disk once the table has
//! outgrown the cache. A row that nobody updates stays in its place until the table gets a new
//! file, and the stream has the others.
//!
//! A chunk is *all* the rows of a span of places, so nothing rests on the order in which they come.
//! If they do not fit, they are thrown away and a shorter span is tried.

use std::fmt;

use super::select::Select;
use crate::model::{Key, KeyRange};
use crate::source::postgres::conn::{Client, QueryResult};

/// More than the rows of a page of any size.
const PLACES_PER_PAGE: u64 = 2048;
/// A smaller table is in the cache after its first chunk.
const PAGES_MIN: u64 = 1024;
const PAGES_TO_SAMPLE: f64 = 128.0;
/// The share of the rows for which the index leads back to a page that it has left.
const SCATTER_MIN: f64 = 0.25;
const FIRST_SPAN: u64 = 4 * PLACES_PER_PAGE;
/// Bounds the time of a read among empty pages.
const SPAN_MAX: u64 = 4096 * PLACES_PER_PAGE;
const GROWTH_MAX: u64 = 8;

/// The file and the pages of table `$1`, if its rows can be read by their places. Large values are
/// stored apart, and where they far outweigh the rows, a chunk could not hold a page.
///
/// With a `LIMIT`, the planner might scan from the first page for each chunk.
const STORAGE: &str = "
    SELECT pg_catalog.pg_relation_filenode(c.oid), bytes / current_setting('block_size')::int,
           coalesce(pg_catalog.pg_relation_size(nullif(c.reltoastrelid, 0)), 0) <= 16 * bytes,
           CASE WHEN $2 THEN pg_catalog.set_config('enable_seqscan', 'off', true)
                          || pg_catalog.set_config('enable_tidscan', 'on', true) END
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_am am ON am.oid = c.relam,
         pg_catalog.pg_relation_size(c.oid) bytes
    WHERE c.oid = $1 AND c.relkind = 'r' AND am.amname = 'heap' AND has_table_privilege(c.oid, 'SELECT')";

/// A row's `ctid`, as one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Place(u64);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'({},{})'::tid", self.0 / PLACES_PER_PAGE, self.0 % PLACES_PER_PAGE)
    }
}

/// The ranges for the table or partition `stored_in`, unless its keys will do.
pub(super) async fn divide(
    client: &mut Client,
    select: &Select,
    (stored_in, partition): (u32, Option<u32>),
    ranges_max: usize,
) -> QueryResult<Option<Vec<KeyRange>>> {
    let Some(storage) = client.rows(STORAGE, &[&stored_in, &false]).await?.pop() else {
        return Ok(None);
    };
    let pages = storage.get::<_, i64>(1).unsigned_abs();
    if pages < PAGES_MIN || !storage.get::<_, bool>(2) {
        return Ok(None);
    }
    let scatter = client.rows_once(&select.scatter(100.0 * PAGES_TO_SAMPLE / pages as f64)).await?;
    if scatter
        .first()
        .and_then(|row| row.get::<_, Option<f64>>(0))
        .is_none_or(|it| it < SCATTER_MIN)
    {
        return Ok(None);
    }
    let parts = ranges_max as u64;
    let end = |part: u64| Key(vec![(pages * part / parts * PLACES_PER_PAGE).to_string()]);
    let ranges = KeyRange::ending_at((1..=parts).map(end).collect(), partition);
    Ok(Some(ranges.map(|range| KeyRange { file: storage.get(0), ..range }).collect()))
}

/// The places that one chunk covers. A cursor has the last of them, and the next chunk's length.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Span {
    after: u64,
    length: u64,
    range_end: u64,
}

impl Span {
    /// `None` if the range means nothing any more, as after `VACUUM FULL`.
    pub async fn next(
        client: &mut Client,
        stored_in: u32,
        range: &KeyRange,
    ) -> QueryResult<Option<Self>> {
        let file = client.rows(STORAGE, &[&stored_in, &true]).await?.pop().and_then(|it| it.get(0));
        Ok(Self::of(range).filter(|_| file == range.file))
    }

    fn of(range: &KeyRange) -> Option<Self> {
        let number = |key: Option<&Key>, index, otherwise| match key.and_then(|it| it.0.get(index))
        {
            Some(digits) => str::parse::<u64>(String::as_str(digits)).ok(),
            None => otherwise,
        };
        let after = number(range.after.as_ref(), 0, Some(0))?;
        let length = number(range.after.as_ref(), 1, Some(FIRST_SPAN))?;
        let range_end = number(Some(&range.through), 0, None)?;
        Some(Self { after, length: length.min(range_end.checked_sub(after)?), range_end })
    }

    pub fn condition(&self) -> String {
        format!("ctid > {} AND ctid <= {}", Place(self.after), Place(self.after + self.length))
    }

    /// The cursor once all its `rows` have been read, unless the range ends there. Pages differ, so
    /// the next span aims a little below `rows_max`.
    pub fn passed(&self, rows: usize, rows_max: usize) -> Option<Key> {
        let fitting = (self.length * rows_max as u64 * 7 / 8).checked_div(rows as u64);
        let mut length =
            fitting.unwrap_or(u64::MAX).min(self.length * GROWTH_MAX).clamp(1, SPAN_MAX);
        if length > PLACES_PER_PAGE {
            length -= length % PLACES_PER_PAGE;
        }
        let end = self.after + self.length;
        (end < self.range_end).then(|| cursor(end, length))
    }

    /// The cursor if its rows did not fit. One place has one row at most, which always fits.
    pub fn shortened(&self) -> Key {
        cursor(self.after, (self.length / 4).max(1))
    }
}

fn cursor(after: u64, length: u64) -> Key {
    Key(vec![after.to_string(), length.to_string()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_cover_each_row_once_however_uneven_the_pages() {
        let mut random = fastrand::Rng::with_seed(1);
        for rows_max in [1, 7, 300, 5000] {
            let mut places = Vec::new();
            for page in (0..400).filter(|page| !(100..300).contains(page)) {
                let count = [0, 1, 30, 291][random.usize(..4)];
                places.extend((1..=count).map(|offset| page * PLACES_PER_PAGE + offset));
            }
            let through = Key(vec![(400 * PLACES_PER_PAGE).to_string()]);
            let mut range = KeyRange { after: None, through, partition: None, file: Some(1) };
            let (mut read, mut chunks) = (Vec::new(), 0);
            while chunks == 0 || range.after.is_some() {
                let span = Span::of(&range).unwrap();
                let [from, to] = [span.after, span.after + span.length]
                    .map(|end| places.partition_point(|&place| place <= end));
                range.after = if to - from > rows_max {
                    Some(span.shortened())
                } else {
                    read.extend_from_slice(&places[from..to]);
                    span.passed(to - from, rows_max)
                };
                chunks += 1;
            }
            assert_eq!(read, places);
            assert!(chunks < 20 + 15 * places.len() / rows_max, "{chunks} chunks of {rows_max}");
        }
    }
}
