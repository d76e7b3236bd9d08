//! PostGIS's `geometry` and `geography`.

use super::Unfit;
use super::binary::from_hex;
use crate::format::codec::writer::Nullability::{Optional, Required};
use crate::format::codec::writer::Writer;

const LITTLE_ENDIAN: u8 = 1;
const HAS_SRID: u32 = 0x2000_0000;

/// The text is extended WKB in hexadecimal. Debezium passes it on whole, and repeats its SRID.
pub(super) fn write_geometry<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    has_extensions_field: bool,
    wkb: &mut Vec<u8>,
) -> Result<(), Unfit> {
    let wkb = from_hex(text, wkb)?;
    let (&order, words) = wkb.split_first().ok_or(Unfit::Malformed)?;
    let read = if order == LITTLE_ENDIAN { u32::from_le_bytes } else { u32::from_be_bytes };
    let word = |index| words.as_chunks().0.get(index).copied().map(read).ok_or(Unfit::Malformed);
    let srid = (word(0)? & HAS_SRID != 0).then(|| word(1)).transpose()?;
    W::open_struct(out);
    W::field(out, "wkb", Required, |out| W::bytes(out, wkb));
    match srid {
        Some(srid) => {
            W::field(out, "srid", Optional, |out| W::integer(out, srid.cast_signed().into()))
        }
        None => W::null_field(out, "srid", Optional),
    }
    if has_extensions_field {
        W::null_field(out, "extensions", Optional);
    }
    W::close_struct(out);
    Ok(())
}
