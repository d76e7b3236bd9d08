//! Checked reads from a message that the server sent.

use bytes::{Buf, Bytes, TryGetError};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

pub(crate) struct Cursor(pub Bytes);

impl Cursor {
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        Ok(self.0.try_get_u8()?)
    }

    pub fn u16(&mut self) -> Result<u16, Malformed> {
        Ok(self.0.try_get_u16()?)
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        Ok(self.0.try_get_u32()?)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        Ok(self.0.try_get_i32()?)
    }

    pub fn u64(&mut self) -> Result<u64, Malformed> {
        Ok(self.0.try_get_u64()?)
    }

    /// A time, which the server counts from 2000, in microseconds since 1970.
    pub fn time_micros(&mut self) -> Result<i64, Malformed> {
        Ok(self.0.try_get_i64()?.saturating_add(EPOCH_MICROS))
    }

    pub fn bytes(&mut self, length: usize) -> Result<Bytes, Malformed> {
        if length <= self.0.len() { Ok(self.0.split_to(length)) } else { Err(Malformed) }
    }

    /// Text that ends with a zero byte.
    pub fn text(&mut self) -> Result<String, Malformed> {
        let text = self.bytes(memchr::memchr(0, &self.0).ok_or(Malformed)?)?;
        self.u8()?;
        String::from_utf8(text.into()).map_err(|_| Malformed)
    }
}

pub(crate) const EPOCH_MICROS: i64 = 946_684_800_000_000;
