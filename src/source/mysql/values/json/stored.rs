//! The layout of binary JSON.
//!
//! An object or array has its count and size, an entry for each key, an entry for each value, and
//! then the keys and values that the entries point to. A value that fits its entry is in it.

use crate::source::mysql::conn::Input;

pub(super) mod tag {
    pub const SMALL_OBJECT: u8 = 0;
    pub const LARGE_OBJECT: u8 = 1;
    pub const SMALL_ARRAY: u8 = 2;
    pub const LARGE_ARRAY: u8 = 3;
    pub const LITERAL: u8 = 4;
    pub const INT16: u8 = 5;
    pub const UINT16: u8 = 6;
    pub const INT32: u8 = 7;
    pub const UINT32: u8 = 8;
    pub const INT64: u8 = 9;
    pub const UINT64: u8 = 10;
    pub const DOUBLE: u8 = 11;
    pub const STRING: u8 = 12;
    pub const OPAQUE: u8 = 15;
}

#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub tag: u8,
    /// It starts with the value, and may go on past it.
    pub bytes: &'a [u8],
}

impl<'a> Stored<'a> {
    pub fn document(bytes: &'a [u8]) -> Self {
        // A row that got no value for a required column has no bytes, which read as null.
        let (&tag, bytes) = bytes.split_first().unwrap_or((&tag::LITERAL, &[0]));
        Self { tag, bytes }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Container<'a> {
    pub is_object: bool,
    pub count: usize,
    /// Of counts and offsets.
    width: u8,
    bytes: &'a [u8],
}

impl<'a> Container<'a> {
    /// `Some(None)` for a scalar.
    pub fn of(Stored { tag, bytes }: Stored<'a>) -> Option<Option<Self>> {
        let width = match tag {
            tag::SMALL_OBJECT | tag::SMALL_ARRAY => 2,
            tag::LARGE_OBJECT | tag::LARGE_ARRAY => 4,
            _ => return Some(None),
        };
        let mut header = Input(bytes);
        let (count, size) = (header.size(width)?, header.size(width)?);
        let is_object = matches!(tag, tag::SMALL_OBJECT | tag::LARGE_OBJECT);
        let container = Self { is_object, count, width, bytes: bytes.get(..size)? };
        (count <= size && container.entries_bytes() <= size).then_some(Some(container))
    }

    pub fn entries_bytes(&self) -> usize {
        self.value_entry(self.count)
    }

    fn key_entry(&self, index: usize) -> usize {
        let width = usize::from(self.width);
        2 * width + index * (width + 2)
    }

    fn value_entry(&self, index: usize) -> usize {
        let keys = if self.is_object { self.count } else { 0 };
        self.key_entry(keys) + index * (usize::from(self.width) + 1)
    }

    pub fn key(&self, index: usize) -> Option<&'a [u8]> {
        let mut entry = Input(self.bytes.get(self.key_entry(index)..)?);
        let (offset, length) = (entry.size(self.width)?, entry.size(2)?);
        self.bytes.get(offset..)?.get(..length)
    }

    pub fn value(&self, index: usize) -> Option<Stored<'a>> {
        let mut entry = Input(self.bytes.get(self.value_entry(index)..)?);
        let tag = entry.byte()?;
        let bytes = match tag {
            tag::LITERAL | tag::INT16 | tag::UINT16 => entry.0,
            tag::INT32 | tag::UINT32 if self.width == 4 => entry.0,
            _ => self.bytes.get(entry.size(self.width)?..)?,
        };
        Some(Stored { tag, bytes })
    }
}
