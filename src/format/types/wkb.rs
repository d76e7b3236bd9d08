//! Geometries in the well-known binary (WKB) form.

use super::binary::from_hex;
use super::error::ConvertError;
use crate::format::codec::Nullability::{Optional, Required};
use crate::format::codec::Writer;

const LITTLE_ENDIAN: u8 = 1;
const HAS_SRID: u32 = 0x2000_0000;

/// The text is extended WKB in hexadecimal. Debezium passes it on whole, and repeats its SRID.
pub(super) fn write_extended<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    has_extensions_field: bool,
    wkb: &mut Vec<u8>,
) -> Result<(), ConvertError> {
    let wkb = from_hex(text, wkb)?;
    let (&order, words) = wkb.split_first().ok_or(ConvertError::Malformed)?;
    let read = if order == LITTLE_ENDIAN { u32::from_le_bytes } else { u32::from_be_bytes };
    let word =
        |index| words.as_chunks().0.get(index).copied().map(read).ok_or(ConvertError::Malformed);
    let srid = (word(0)? & HAS_SRID != 0).then(|| word(1)).transpose()?;
    W::open_struct(out);
    W::field(out, "wkb", Required, |out| W::bytes(out, wkb));
    write_srid::<W>(out, srid.map(u32::cast_signed));
    if has_extensions_field {
        W::null_field(out, "extensions", Optional);
    }
    W::close_struct(out);
    Ok(())
}

/// The text is `\x`, and then in hexadecimal an SRID and little-endian WKB.
pub(super) fn write_after_srid<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    is_point: bool,
    bytes: &mut Vec<u8>,
) -> Result<(), ConvertError> {
    let stored = from_hex(text.strip_prefix(b"\\x").ok_or(ConvertError::Malformed)?, bytes)?;
    let (&srid, wkb) = stored.split_first_chunk().ok_or(ConvertError::Malformed)?;
    W::open_struct(out);
    if is_point {
        let coordinates = wkb.strip_prefix(&[1, 1, 0, 0, 0]).ok_or(ConvertError::Malformed)?;
        let (&[x, y], []) = coordinates.as_chunks() else { return Err(ConvertError::Malformed) };
        W::field(out, "x", Required, |out| W::double(out, f64::from_le_bytes(x)));
        W::field(out, "y", Required, |out| W::double(out, f64::from_le_bytes(y)));
    }
    W::field(out, "wkb", if is_point { Optional } else { Required }, |out| W::bytes(out, wkb));
    write_srid::<W>(out, Some(i32::from_le_bytes(srid)).filter(|&srid| srid != 0));
    if !is_point {
        W::null_field(out, "extensions", Optional);
    }
    W::close_struct(out);
    Ok(())
}

fn write_srid<W: Writer>(out: &mut Vec<u8>, srid: Option<i32>) {
    match srid {
        Some(srid) => W::field(out, "srid", Optional, |out| W::integer(out, srid.into())),
        None => W::null_field(out, "srid", Optional),
    }
}
