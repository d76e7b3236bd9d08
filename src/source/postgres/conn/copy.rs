//! Parses rows from `COPY`'s text format, whose values are the same text that the stream carries.

use std::pin::Pin;

use futures_util::TryStreamExt;
use tokio_postgres::CopyOutStream;

use super::client::{Client, QueryResult};
use crate::model::{Halt, HaltCode, Row, RowPage, Value};

pub(crate) struct Copy<'a> {
    client: &'a Client,
    lines: Pin<Box<CopyOutStream>>,
    columns: usize,
    is_finished: bool,
}

impl<'a> Copy<'a> {
    pub async fn start(client: &'a Client, select: &str, columns: usize) -> QueryResult<Self> {
        let lines = Box::pin(client.copy_out(select).await?);
        Ok(Self { client, lines, columns, is_finished: false })
    }

    /// All the rows of a statement that has few.
    pub async fn all(client: &'a Client, select: &str, columns: usize) -> QueryResult<Vec<Row>> {
        Self::start(client, select, columns).await?.read(usize::MAX).await
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Throws the next row away, and says whether there was one.
    pub async fn skip(&mut self) -> QueryResult<bool> {
        if !self.is_finished {
            let line = self.lines.try_next().await.map_err(|error| self.client.error(error))?;
            self.is_finished = line.is_none();
        }
        Ok(!self.is_finished)
    }

    /// The next rows, up to the one that takes them past `bytes_max`. They share one buffer.
    pub async fn read(&mut self, bytes_max: usize) -> QueryResult<Vec<Row>> {
        let (mut page, mut unescaped) = (RowPage::with_room(bytes_max), Vec::new());
        while !self.is_finished && page.size_bytes() <= bytes_max {
            // The server sends each row as a message of its own.
            match self.lines.try_next().await.map_err(|error| self.client.error(error))? {
                // Such a line would otherwise read as one empty value.
                Some(line) if self.columns == 0 && *line == *b"\n" => page.end_row(),
                Some(line)
                    if pack_line(&line, &mut page.packed, &mut unescaped) == Some(self.columns) =>
                {
                    page.end_row()
                }
                Some(_) => {
                    let cause = format!("{} sent a malformed row", self.client.target);
                    let remedy = "connect to the database directly rather than through a proxy";
                    return Err(Halt::new(HaltCode::Protocol, cause, remedy).into());
                }
                None => self.is_finished = true,
            }
        }
        Ok(page.into_rows())
    }
}

/// Appends the line's values to `packed`, and says how many there were.
pub(crate) fn pack_line(
    line: &[u8],
    packed: &mut Vec<u8>,
    unescaped: &mut Vec<u8>,
) -> Option<usize> {
    let line = line.strip_suffix(b"\n")?;
    let has_escapes = memchr::memchr(b'\\', line).is_some();
    let (mut start, mut count) = (0, 0);
    for end in memchr::memchr_iter(b'\t', line).chain([line.len()]) {
        let value = match line.get(start..end)? {
            text if !has_escapes => Value::Text(text),
            b"\\N" => Value::Null,
            text => Value::Text(unescape(text, unescaped)?),
        };
        value.pack(packed);
        (start, count) = (end + 1, count + 1);
    }
    Some(count)
}

fn unescape<'a>(mut text: &'a [u8], unescaped: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    unescaped.clear();
    while let Some(index) = memchr::memchr(b'\\', text) {
        let (plain, [_, escaped, rest @ ..]) = text.split_at(index) else { return None };
        unescaped.extend_from_slice(plain);
        unescaped.push(match escaped {
            b'b' => 0x08,
            b'f' => 0x0C,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0B,
            b'\\' => b'\\',
            _ => return None,
        });
        text = rest;
    }
    if unescaped.is_empty() {
        return Some(text);
    }
    unescaped.extend_from_slice(text);
    Some(unescaped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_the_empty_string_and_escapes_stay_apart() {
        let mut packed = Vec::new();
        assert_eq!(
            pack_line(b"\\N\t\t\\\\N\ta\\tb\\n\tplain\n", &mut packed, &mut Vec::new()),
            Some(5)
        );
        let texts = [b"".as_slice(), b"\\N", b"a\tb\n", b"plain"].map(Value::Text);
        assert!(
            Row::from_packed(packed.into()).values().eq([Value::Null].into_iter().chain(texts))
        );
    }

    #[divan::bench]
    fn line_of_ten_values(bencher: divan::Bencher) {
        let line = ["twenty-two characters."; 10].join("\t") + "\n";
        let (mut packed, mut unescaped) = Default::default();
        bencher.bench_local(|| {
            Vec::clear(&mut packed);
            assert_eq!(pack_line(line.as_bytes(), &mut packed, &mut unescaped), Some(10));
        });
    }

    #[test]
    fn a_line_that_the_server_would_not_write_is_refused() {
        for line in [b"no newline".as_slice(), b"ends in\\\n", b"\\q\n"] {
            assert_eq!(pack_line(line, &mut Vec::new(), &mut Vec::new()), None);
        }
    }
}
