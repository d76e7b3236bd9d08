//! Takes little-endian fields off the front of a packet or an event. `None` if it is too short.

pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// A number of eight bytes at most.
    pub fn number(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes that follow their count, which is one byte.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let count = self.u8()?;
        self.take(count.into())
    }

    /// Bytes that end with a zero.
    pub fn terminated(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.u8().map(|_| text)
    }

    /// The protocol's length-encoded integer.
    pub fn packed(&mut self) -> Option<u64> {
        match self.u8()? {
            small @ ..=250 => Some(small.into()),
            252 => self.number(2),
            253 => self.number(3),
            254 => self.number(8),
            _ => None,
        }
    }

    /// A value of a row in the text protocol, in which the inner `None` is NULL.
    #[inline]
    pub fn value(&mut self) -> Option<Option<&'a [u8]>> {
        const NULL: u8 = 251;
        if self.0.first() == Some(&NULL) {
            return self.u8().map(|_| None);
        }
        let length = self.packed()?.try_into().ok()?;
        self.take(length).map(Some)
    }

    /// The integer of the newer events, whose lowest bits count its bytes in unary.
    pub fn varying(&mut self) -> Option<u64> {
        match self.0.first()?.trailing_ones() as usize + 1 {
            9 => self.u8().and_then(|_| self.number(8)),
            bytes => Some(self.number(bytes)? >> bytes),
        }
    }
}
