//! Takes numbers and strings off the front of a packet or an event. `None` means that it is malformed.

use crate::model::{Halt, HaltCode};

#[derive(Clone, Copy)]
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    #[inline]
    pub fn array<const COUNT: usize>(&mut self) -> Option<[u8; COUNT]> {
        self.take(COUNT)?.try_into().ok()
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Of at most eight bytes.
    #[inline]
    pub fn little_endian(&mut self, bytes: u8) -> Option<u64> {
        Some(self.take(bytes.into())?.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    #[inline]
    pub fn big_endian(&mut self, bytes: u8) -> Option<u64> {
        Some(self.take(bytes.into())?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    #[inline]
    pub fn size(&mut self, bytes: u8) -> Option<usize> {
        self.little_endian(bytes)?.try_into().ok()
    }

    /// A string whose length comes first, in so many bytes.
    #[inline]
    pub fn prefixed(&mut self, length_bytes: u8) -> Option<&'a [u8]> {
        let length = self.size(length_bytes)?;
        self.take(length)
    }

    /// The protocol's length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Option<usize> {
        match self.byte()? {
            small @ ..=250 => Some(small.into()),
            252 => self.size(2),
            253 => self.size(3),
            254 => self.size(8),
            _ => None,
        }
    }

    #[inline]
    pub fn packed_string(&mut self) -> Option<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }

    #[inline]
    pub fn bitmap(&mut self, bits: usize) -> Option<Bitmap<'a>> {
        self.take(bits.div_ceil(8)).map(Bitmap)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// Bytes that end with a zero.
    pub fn terminated(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.byte().map(|_| text)
    }

    /// A value of a row in the text protocol, in which the inner `None` is NULL.
    #[inline]
    pub fn value(&mut self) -> Option<Option<&'a [u8]>> {
        const NULL: u8 = 251;
        if self.0.first() == Some(&NULL) {
            return self.byte().map(|_| None);
        }
        self.packed_string().map(Some)
    }

    /// The integer of the newer events, whose lowest bits count its bytes in unary.
    pub fn varying(&mut self) -> Option<u64> {
        match self.0.first()?.trailing_ones() as u8 + 1 {
            9 => self.byte().and_then(|_| self.little_endian(8)),
            bytes => Some(self.little_endian(bytes)? >> bytes),
        }
    }

    /// Reads items until nothing is left. `item` must take at least a byte.
    pub fn all<T>(mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.is_empty()).then(|| item(&mut self))).collect()
    }
}

/// Its first bit is the lowest of its first byte.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bitmap<'a>(&'a [u8]);

impl Bitmap<'_> {
    #[inline]
    pub fn has(self, index: usize) -> bool {
        self.0.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
    }
}

pub(crate) fn malformed(what: impl std::fmt::Display) -> Halt {
    Halt::new(
        HaltCode::Protocol,
        format!("the server sent {what} that cannot be read"),
        "check that the server is MySQL or MariaDB, and report this as a bug if it is",
    )
}
