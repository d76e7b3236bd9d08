//! Bytes in hexadecimal (`\x00ff`), and bit strings (`0101`).

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};

use super::error::{ConvertError, Result};
use super::text::{boolean, checked_utf8};
use crate::config::BinaryMode;
use crate::format::codec::{Writer, append_base64};

const NOT_HEX: u8 = 0xFF;
const HEX_VALUES: [u8; 256] = {
    let mut values = [NOT_HEX; 256];
    let mut value = 0_u8;
    while value < 16 {
        let digit = b"0123456789abcdef"[value as usize];
        values[digit as usize] = value;
        values[digit.to_ascii_uppercase() as usize] = value;
        value += 1;
    }
    values
};

pub(super) fn write_bytea<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    mode: BinaryMode,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let digits = text.strip_prefix(b"\\x").ok_or(ConvertError::Malformed)?;
    match mode {
        BinaryMode::Bytes => W::bytes(out, from_hex(digits, bytes)?),
        BinaryMode::Hex => W::string(out, checked_utf8(digits)?),
        BinaryMode::Base64 | BinaryMode::Base64UrlSafe => {
            let engine =
                if mode == BinaryMode::Base64 { &BASE64_STANDARD } else { &BASE64_URL_SAFE };
            // The text is built at the end of `out`, to save a second buffer.
            let start = out.len();
            append_base64(out, from_hex(digits, bytes)?, engine);
            bytes.clear();
            bytes.extend(out.drain(start..));
            W::string(out, bytes);
        }
    }
    Ok(())
}

pub(super) fn from_hex<'a>(digits: &[u8], bytes: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let (pairs, odd) = digits.as_chunks();
    let mut seen = 0;
    bytes.extend(pairs.iter().map(|pair: &[u8; 2]| {
        let [high, low] = pair.map(|digit| HEX_VALUES[usize::from(digit)]);
        seen |= high | low;
        high << 4 | low
    }));
    if odd.is_empty() && seen != NOT_HEX { Ok(bytes) } else { Err(ConvertError::Malformed) }
}

/// The bits as a number, least significant byte first, in as few bytes as hold it.
pub(super) fn bits<'a>(text: &[u8], bytes: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    for chunk in text.rchunks(8) {
        let bit = |byte: u8, &digit: &u8| Ok(byte << 1 | u8::from(boolean(&[digit])?));
        bytes.push(chunk.iter().try_fold(0, bit)?);
    }
    while bytes.pop_if(|byte| *byte == 0).is_some() {}
    Ok(bytes)
}
