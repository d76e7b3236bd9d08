//! Rows and their values.
//!
//! A row is one run of bytes, laid out as pgoutput lays out a tuple, so that a streamed row is a
//! slice of the socket buffer. Each value is a tag, and for text a big-endian length and the bytes.

use std::fmt;

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

const NULL: u8 = b'n';
const UNCHANGED: u8 = b'u';
const TEXT: u8 = b't';
const PAGE_ROOM_MAX: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Null,
    /// A large value that an update left alone, and that the log therefore does not carry.
    Unchanged,
    /// The type's output text, under the session settings that every connection pins.
    Text(&'a [u8]),
}

impl Value<'_> {
    /// Appends this value to a row under construction.
    #[inline]
    pub fn pack(self, row: &mut impl BufMut) {
        match self {
            Value::Null => row.put_u8(NULL),
            Value::Unchanged => row.put_u8(UNCHANGED),
            Value::Text(text) => {
                // The wire protocols frame every message with 32 bits, so no value is longer.
                let [a, b, c, d] = (text.len() as u32).to_be_bytes();
                row.put_slice(&[TEXT, a, b, c, d]);
                row.put_slice(text);
            }
        }
    }

    /// Appends the text that `write` appends. `None` if that fails, or if the text is too long.
    #[inline]
    pub fn pack_written(
        row: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        row.extend_from_slice(&[TEXT, 0, 0, 0, 0]);
        let start = row.len();
        write(row)?;
        let length = u32::try_from(row.len() - start).ok()?;
        row[start - 4..start].copy_from_slice(&length.to_be_bytes());
        Some(())
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Value(..)")
    }
}

/// The values of one row, in its table's column order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Row(Bytes);

impl Row {
    /// Takes a row of `columns` values off the front of `input`; `None` if it is malformed.
    pub fn split_from(input: &mut Bytes, columns: usize) -> Option<Self> {
        let mut values = Values(input);
        for _ in 0..columns {
            values.next()?;
        }
        let length = input.len() - values.0.len();
        Some(Self(input.split_to(length)))
    }

    /// Wraps bytes that [`Value::pack`] or [`Row::packed`] gave.
    pub fn from_packed(packed: Bytes) -> Self {
        Self(packed)
    }

    pub fn packed(&self) -> &[u8] {
        &self.0
    }

    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }

    pub fn values(&self) -> Values<'_> {
        Values(&self.0)
    }

    pub fn value(&self, column: usize) -> Value<'_> {
        self.values().nth(column).unwrap_or(Value::Null)
    }

    /// Whether the log left any value out.
    pub fn is_partial(&self) -> bool {
        self.values().any(|value| matches!(value, Value::Unchanged))
    }

    /// This row, with each unchanged value taken from `base` where `base` has one.
    pub fn filled_from(&self, base: &Row) -> Row {
        let pairs = self.values().zip(base.values());
        pairs
            .map(|pair| match pair {
                (Value::Unchanged, known @ Value::Text(_)) => known,
                (own, _) => own,
            })
            .collect()
    }

    /// A copy that does not keep the socket buffer alive.
    pub fn detached(&self) -> Row {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// Replaces `key` with bytes that are equal exactly when the values in `columns` are.
    pub fn write_key(&self, columns: &[usize], key: &mut Vec<u8>) {
        key.clear();
        for &column in columns {
            self.value(column).pack(key);
        }
    }

    pub fn key(&self, columns: &[usize]) -> Key {
        let text = |&column: &usize| match self.value(column) {
            // Every connection asks for UTF-8, so nothing is replaced.
            Value::Text(text) => String::from_utf8_lossy(text).into_owned(),
            Value::Null | Value::Unchanged => String::new(),
        };
        Key(columns.iter().map(text).collect())
    }
}

impl<'a> FromIterator<Value<'a>> for Row {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        // A buffer that grew would copy a large value again, and hold room that no queue counts.
        let values = Vec::from_iter(values);
        let packed_bytes = |value: &Value<'_>| match value {
            Value::Text(text) => 5 + text.len(),
            _ => 1,
        };
        let mut packed = Vec::with_capacity(values.iter().map(packed_bytes).sum());
        values.into_iter().for_each(|value| value.pack(&mut packed));
        Self(packed.into())
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Row(..)")
    }
}

/// Rows under construction that will share one buffer.
#[derive(Default)]
pub(crate) struct RowPage {
    /// Where [`Value::pack`] appends the next row's values.
    pub packed: Vec<u8>,
    ends: Vec<usize>,
}

impl RowPage {
    /// Room that is not used is given back, and costs no memory until then.
    pub fn with_room(bytes: usize) -> Self {
        Self { packed: Vec::with_capacity(bytes.min(PAGE_ROOM_MAX)), ends: Vec::new() }
    }

    pub fn end_row(&mut self) {
        self.ends.push(self.packed.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The memory that its rows will take.
    pub fn size_bytes(&self) -> usize {
        self.packed.len() + self.ends.len() * size_of::<Row>()
    }

    pub fn into_rows(mut self) -> Vec<Row> {
        self.packed.shrink_to_fit();
        let (packed, mut start) = (Bytes::from(self.packed), 0);
        let row = |end| Row(packed.slice(std::mem::replace(&mut start, end)..end));
        self.ends.into_iter().map(row).collect()
    }
}

#[derive(Clone)]
pub(crate) struct Values<'a>(&'a [u8]);

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        let (&tag, rest) = self.0.split_first()?;
        let (value, rest) = match tag {
            TEXT => {
                let (length, rest) = rest.split_first_chunk()?;
                let length = usize::try_from(u32::from_be_bytes(*length)).ok()?;
                let (text, rest) = rest.split_at_checked(length)?;
                (Value::Text(text), rest)
            }
            NULL => (Value::Null, rest),
            UNCHANGED => (Value::Unchanged, rest),
            _ => return None,
        };
        self.0 = rest;
        Some(value)
    }
}

/// A key's values as text, in key order. Only the server can say which of two keys comes first;
/// the derived order serves sets alone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key(pub Vec<String>);

impl Key {
    /// The bytes that [`Row::write_key`] gives for a row with this key.
    pub fn packed(&self) -> Vec<u8> {
        let mut packed = Vec::new();
        self.0.iter().for_each(|text| Value::Text(text.as_bytes()).pack(&mut packed));
        packed
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_cut_short_is_refused() {
        let row: Row = [Value::Text(b"abc"), Value::Null].into_iter().collect();
        for length in 0..row.size_bytes() {
            assert!(Row::split_from(&mut row.0.slice(..length), 2).is_none());
        }
        assert_eq!(Row::split_from(&mut row.0.clone(), 2), Some(row));
    }

    #[test]
    fn composite_keys_do_not_run_together() {
        let key = |a: &[u8], b: &[u8]| {
            let row: Row = [Value::Text(a), Value::Text(b)].into_iter().collect();
            let mut key = Vec::new();
            row.write_key(&[0, 1], &mut key);
            assert_eq!(key, row.key(&[0, 1]).packed());
            key
        };
        assert_ne!(key(b"1", b"23"), key(b"12", b"3"));
    }

    #[test]
    fn an_old_image_of_the_key_alone_does_not_null_an_unchanged_value() {
        let new: Row = [Value::Unchanged, Value::Unchanged].into_iter().collect();
        let old: Row = [Value::Text(b"key"), Value::Null].into_iter().collect();
        let filled = new.filled_from(&old);
        assert!(filled.values().eq([Value::Text(b"key"), Value::Unchanged]));
    }
}
