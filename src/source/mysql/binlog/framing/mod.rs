//! Cuts events out of packets, checks their checksums, and inflates compressed transactions.

use std::io::{self, BufRead, BufReader, Read};

use zstd::zstd_safe::DCtx;

use super::events::{Event, kind};
use super::packets::LOST;
use crate::model::Fault;
use crate::source::mysql::conn::Input;

const HEADER_BYTES: usize = 19;
const CHECKSUM_BYTES: usize = 4;
/// A length is not believed until its bytes have come, and no more than this is kept for reuse.
const STEP_BYTES: usize = 1 << 20;
/// A server sends no event over 1 GiB, but a few compressed bytes could claim four, and give them.
const BODY_BYTES_MAX: usize = (1 << 30) + STEP_BYTES;

pub(crate) struct Framer {
    /// Each file's first event says whether its others have one.
    has_checksums: bool,
    buffer: Vec<u8>,
    inflater: DCtx<'static>,
}

#[derive(Debug)]
pub(crate) enum FrameError {
    Lost(io::Error),
    /// What is wrong with the event.
    Damaged(&'static str),
    Handler(Fault),
}

type Handler<'a> = dyn FnMut(&Event<'_>) -> Result<(), Fault> + 'a;

struct Header {
    bytes: [u8; HEADER_BYTES],
    kind: u8,
    server_id: u32,
    body_bytes: usize,
    seconds: u32,
    /// Where it starts and ends in its file.
    span: (u32, u32),
    flags: u16,
}

impl Framer {
    pub fn new() -> Self {
        Self { has_checksums: true, buffer: Vec::new(), inflater: DCtx::create() }
    }

    /// Reads a packet's event. Those inside a compressed one reach `handle` before their checksum
    /// has come, so nothing may be delivered until this has returned.
    pub fn read(
        &mut self,
        packet: &mut impl Read,
        handle: &mut Handler<'_>,
    ) -> Result<(), FrameError> {
        let header = Header::read(packet)?;
        if header.kind == kind::COMPRESSED {
            return self.read_compressed(&header, packet, handle);
        }
        read_body(packet, header.body_bytes, &mut self.buffer)?;
        expect_end(packet)?;
        let mut body = &self.buffer[..];
        if header.kind == kind::FORMAT {
            self.has_checksums = match body.iter().nth_back(CHECKSUM_BYTES) {
                Some(0) => false,
                Some(1) => true,
                _ => return Err(FrameError::Damaged("names an unknown kind of checksum")),
            };
        }
        if self.has_checksums {
            let (content, stated) = body.split_last_chunk().ok_or(WRONG_LENGTH)?;
            let mut checksum = header.checksum();
            checksum.update(content);
            verify(checksum, *stated)?;
            body = content;
        }
        let handled = handle(&header.event(header.span, body));
        release(&mut self.buffer);
        handled.map_err(FrameError::Handler)
    }

    fn read_compressed(
        &mut self,
        header: &Header,
        packet: &mut impl Read,
        handle: &mut Handler<'_>,
    ) -> Result<(), FrameError> {
        let trailer = if self.has_checksums { CHECKSUM_BYTES } else { 0 };
        let length = header.body_bytes.checked_sub(trailer).ok_or(WRONG_LENGTH)?;
        let mut body = Summed { inner: packet.take(length as u64), checksum: header.checksum() };
        let inflated = self.inflate(header.span, &mut BufReader::new(&mut body), handle);
        if matches!(inflated, Err(FrameError::Lost(_) | FrameError::Handler(Fault::Stopped))) {
            return inflated;
        }
        // Whatever else went wrong may be damage on the way, which a retry would mend.
        io::copy(&mut body, &mut io::sink())?;
        let checksum = body.checksum;
        if self.has_checksums {
            let mut stated = [0; CHECKSUM_BYTES];
            packet.read_exact(&mut stated)?;
            verify(checksum, stated)?;
        }
        expect_end(packet).and(inflated)
    }

    fn inflate(
        &mut self,
        span: (u32, u32),
        body: &mut impl BufRead,
        handle: &mut Handler<'_>,
    ) -> Result<(), FrameError> {
        const ZSTD: usize = 0;
        const NONE: usize = 255;
        let mut inflated;
        let events: &mut dyn BufRead = match read_algorithm(body)? {
            Some(ZSTD) => {
                inflated = BufReader::new(zstd::Decoder::with_context(body, &mut self.inflater));
                &mut inflated
            }
            Some(NONE) => body,
            _ => return Err(FrameError::Damaged("is compressed in an unknown way")),
        };
        while !events.fill_buf()?.is_empty() {
            let header = Header::read(events)?;
            read_body(events, header.body_bytes, &mut self.buffer)?;
            handle(&header.event(span, &self.buffer)).map_err(FrameError::Handler)?;
            release(&mut self.buffer);
        }
        Ok(())
    }
}

const WRONG_LENGTH: FrameError = FrameError::Damaged("is not as long as it says");

impl From<io::Error> for FrameError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            LOST => Self::Lost(error),
            io::ErrorKind::UnexpectedEof => WRONG_LENGTH,
            _ => Self::Damaged("cannot be inflated"),
        }
    }
}

impl Header {
    fn read(input: &mut (impl Read + ?Sized)) -> Result<Self, FrameError> {
        let mut bytes = [0; HEADER_BYTES];
        input.read_exact(&mut bytes)?;
        Self::parse(bytes).ok_or(WRONG_LENGTH)
    }

    fn parse(bytes: [u8; HEADER_BYTES]) -> Option<Self> {
        let mut fields = Input(&bytes);
        let (seconds, kind, server_id) = (fields.u32()?, fields.byte()?, fields.u32()?);
        let (size, end, flags) = (fields.u32()?, fields.u32()?, fields.u16()?);
        let body_bytes = usize::try_from(size).ok()?.checked_sub(HEADER_BYTES)?;
        let span = (if end == 0 { 0 } else { end.wrapping_sub(size) }, end);
        Some(Self { bytes, kind, server_id, body_bytes, seconds, span, flags })
    }

    fn checksum(&self) -> crc32fast::Hasher {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&self.bytes);
        checksum
    }

    fn event<'a>(&self, (offset, end): (u32, u32), body: &'a [u8]) -> Event<'a> {
        let Self { kind, server_id, flags, seconds, .. } = *self;
        Event { kind, server_id, flags, seconds, offset, end, body }
    }
}

fn read_body(
    input: &mut (impl Read + ?Sized),
    length: usize,
    body: &mut Vec<u8>,
) -> Result<(), FrameError> {
    if length > BODY_BYTES_MAX {
        return Err(FrameError::Damaged("is larger than the 1 GiB that a server allows"));
    }
    body.clear();
    while body.len() < length {
        let start = body.len();
        body.resize(length.min(start + STEP_BYTES), 0);
        input.read_exact(&mut body[start..])?;
    }
    Ok(())
}

/// Reads the fields before a compressed transaction's content: each a kind, a length and a value.
fn read_algorithm(body: &mut impl Read) -> Result<Option<usize>, FrameError> {
    const LAST_FIELD: u8 = 0;
    const ALGORITHM: u8 = 2;
    let (mut algorithm, mut byte, mut value) = (None, [0], Vec::new());
    loop {
        body.read_exact(&mut byte)?;
        let [field] = byte;
        if field == LAST_FIELD {
            return Ok(algorithm);
        }
        body.read_exact(&mut byte)?;
        read_body(body, byte[0].into(), &mut value)?;
        if field == ALGORITHM {
            algorithm = Input(&value).packed();
        }
    }
}

/// A large event's room is given back before its rows are decoded.
fn release(body: &mut Vec<u8>) {
    body.clear();
    body.shrink_to(STEP_BYTES);
}

fn expect_end(packet: &mut impl Read) -> Result<(), FrameError> {
    if packet.read(&mut [0])? == 0 { Ok(()) } else { Err(WRONG_LENGTH) }
}

fn verify(checksum: crc32fast::Hasher, stated: [u8; CHECKSUM_BYTES]) -> Result<(), FrameError> {
    match checksum.finalize() == u32::from_le_bytes(stated) {
        true => Ok(()),
        false => Err(FrameError::Damaged("does not match its checksum")),
    }
}

struct Summed<R> {
    inner: R,
    checksum: crc32fast::Hasher,
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.checksum.update(&buffer[..count]);
        Ok(count)
    }
}

#[cfg(test)]
mod tests;
