//! MariaDB's compression, of events and of columns.

use std::io::Read;

use flate2::read::{DeflateDecoder, ZlibDecoder};

use crate::source::mysql::conn::Input;

const ZLIB: u8 = 0x80;
const HAS_NO_WRAPPER: u8 = 0x08;
/// The largest packet that a server takes.
const BYTES_MAX: u64 = 1 << 30;

/// Appends what the bytes hold. They start with the method, and the length that they had.
pub(in crate::source::mysql) fn inflate(out: &mut Vec<u8>, mut input: Input<'_>) -> Option<()> {
    let header = input.byte()?;
    if header == 0 {
        out.extend_from_slice(input.0);
        return Some(());
    }
    let length =
        input.big_endian(header & 7).filter(|&it| header & 0xF0 == ZLIB && it <= BYTES_MAX)?;
    let read = match header & HAS_NO_WRAPPER {
        0 => ZlibDecoder::new(input.0).take(length + 1).read_to_end(out),
        _ => DeflateDecoder::new(input.0).take(length + 1).read_to_end(out),
    };
    (read.ok()? as u64 == length).then_some(())
}
