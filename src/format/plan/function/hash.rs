//! Debezium's salted hashes of strings.

use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512, Sha512_224, Sha512_256};

use crate::config::{HashAlgorithm, Hashing};

/// Starts a stream of serialized Java objects: a magic number and a version.
const STREAM_HEADER: [u8; 4] = [0xAC, 0xED, 0, 5];
const SHORT_STRING: u8 = 0x74;
const LONG_STRING: u8 = 0x7C;

pub(super) fn write_hex(hashing: &Hashing, value: &str, out: &mut Vec<u8>) {
    let write = match hashing.algorithm {
        HashAlgorithm::Md5 => write_with::<Md5>,
        HashAlgorithm::Sha1 => write_with::<Sha1>,
        HashAlgorithm::Sha224 => write_with::<Sha224>,
        HashAlgorithm::Sha256 => write_with::<Sha256>,
        HashAlgorithm::Sha384 => write_with::<Sha384>,
        HashAlgorithm::Sha512 => write_with::<Sha512>,
        HashAlgorithm::Sha512Cut224 => write_with::<Sha512_224>,
        HashAlgorithm::Sha512Cut256 => write_with::<Sha512_256>,
    };
    write(hashing, value, out);
}

/// `out` is empty.
fn write_with<D: Digest>(hashing: &Hashing, value: &str, out: &mut Vec<u8>) {
    let mut digest = D::new();
    digest.update(hashing.salt.expose());
    if hashing.serializes {
        write_modified_utf8(value, out);
        digest.update(STREAM_HEADER);
        match u16::try_from(out.len()).map(u16::to_be_bytes) {
            Ok([high, low]) => digest.update([SHORT_STRING, high, low]),
            Err(_) => {
                digest.update([LONG_STRING]);
                digest.update((out.len() as u64).to_be_bytes());
            }
        }
        digest.update(&*out);
        out.clear();
    } else {
        digest.update(value);
    }
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend(digest.finalize().iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 0xF)]));
}

/// Java encodes each UTF-16 unit on its own, and NUL in two bytes.
fn write_modified_utf8(text: &str, out: &mut Vec<u8>) {
    for unit in text.encode_utf16() {
        let bits = |shift: u16| (unit >> shift).to_le_bytes()[0] & 0x3F;
        match unit {
            1..0x80 => out.push(unit.to_le_bytes()[0]),
            ..0x800 => out.extend([0xC0 | bits(6), 0x80 | bits(0)]),
            _ => out.extend([0xE0 | bits(12), 0x80 | bits(6), 0x80 | bits(0)]),
        }
    }
}
