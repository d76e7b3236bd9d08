//! Geometries, from lists of coordinates such as `((0,0),(1,1))` or from well-known binary (WKB).

use super::binary::from_hex;
use super::error::{ConvertError, Result};
use super::text::parse;
use crate::format::codec::Nullability::{Optional, Required};
use crate::format::codec::{Collection, Writer};
use crate::transform::Shape;

const LITTLE_ENDIAN: u8 = 1;
const HAS_SRID: u32 = 0x2000_0000;
/// The byte order, and the type 1.
const WKB_POINT_HEADER: [u8; 5] = [LITTLE_ENDIAN, 1, 0, 0, 0];
const WKB_LINE_STRING: u32 = 2;
const WKB_POLYGON: u32 = 3;
const WKB_POINT_BYTES: usize = 16;

pub(super) fn write_shape<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    shape: Shape,
    wkb: &mut Vec<u8>,
) -> Result<()> {
    let number = |out: &mut Vec<u8>, name, value| {
        W::field(out, name, Required, |out| W::double(out, value));
    };
    W::open_struct(out);
    match shape {
        Shape::Point => {
            let [x, y] = exactly(text)?;
            write_point_fields::<W>(out, x, y, point_wkb(x, y, wkb), None);
        }
        Shape::Circle => {
            let [x, y, radius] = exactly(text)?;
            W::field(out, "center", Required, |out| {
                W::open_struct(out);
                write_point_fields::<W>(out, x, y, point_wkb(x, y, wkb), None);
                W::close_struct(out);
            });
            number(out, "radius", radius);
        }
        Shape::Line => {
            for (name, value) in ["a", "b", "c"].into_iter().zip(exactly::<3>(text)?) {
                number(out, name, value);
            }
        }
        Shape::Box => {
            let [x1, y1, x2, y2] = exactly(text)?;
            let ring = [x1, y1, x1, y2, x2, y2, x2, y1, x1, y1];
            append_wkb(wkb, WKB_POLYGON, ring.into_iter().map(Ok))?;
            write_geometry_fields::<W>(out, wkb, &[("type", "box")])?;
        }
        Shape::Polygon => {
            // A ring ends where it starts.
            let last = numbers(text).skip(numbers(text).count().saturating_sub(2));
            let closing = numbers(text).take(if last.eq(numbers(text).take(2)) { 0 } else { 2 });
            append_wkb(wkb, WKB_POLYGON, numbers(text).chain(closing))?;
            write_geometry_fields::<W>(out, wkb, &[("type", "polygon")])?;
        }
        Shape::Segment => {
            append_wkb(wkb, WKB_LINE_STRING, numbers(text))?;
            write_geometry_fields::<W>(out, wkb, &[("type", "lseg")])?;
        }
        Shape::Path => {
            append_wkb(wkb, WKB_LINE_STRING, numbers(text))?;
            let closed = if text.starts_with(b"[") { "false" } else { "true" };
            write_geometry_fields::<W>(out, wkb, &[("type", "path"), ("closed", closed)])?;
        }
    }
    W::close_struct(out);
    Ok(())
}

fn numbers(text: &[u8]) -> impl Iterator<Item = Result<f64>> {
    text.split(|byte| b"()[]{}<>,".contains(byte)).filter(|part| !part.is_empty()).map(parse)
}

fn exactly<const COUNT: usize>(text: &[u8]) -> Result<[f64; COUNT]> {
    let (mut numbers, mut all) = (numbers(text), [0.0; COUNT]);
    for number in &mut all {
        *number = numbers.next().ok_or(ConvertError::Malformed)??;
    }
    numbers.next().map_or(Ok(all), |_| Err(ConvertError::Malformed))
}

fn point_wkb(x: f64, y: f64, wkb: &mut Vec<u8>) -> &[u8] {
    wkb.extend(WKB_POINT_HEADER);
    wkb.extend(x.to_le_bytes());
    wkb.extend(y.to_le_bytes());
    wkb
}

/// A line string, or a polygon of one ring.
fn append_wkb(
    wkb: &mut Vec<u8>,
    kind: u32,
    coordinates: impl Iterator<Item = Result<f64>>,
) -> Result<()> {
    wkb.push(LITTLE_ENDIAN);
    wkb.extend(kind.to_le_bytes());
    if kind == WKB_POLYGON {
        wkb.extend(1_u32.to_le_bytes());
    }
    let start = wkb.len();
    for coordinate in coordinates {
        wkb.extend(coordinate?.to_le_bytes());
    }
    let points = u32::try_from((wkb.len() - start) / WKB_POINT_BYTES);
    wkb.splice(start..start, points.map_err(|_| ConvertError::Malformed)?.to_le_bytes());
    Ok(())
}

fn write_geometry_fields<W: Writer>(
    out: &mut Vec<u8>,
    wkb: &[u8],
    extensions: &[(&str, &str)],
) -> Result<()> {
    write_wkb_fields::<W>(out, wkb, None);
    W::field(out, "extensions", Optional, |out| {
        W::collection(out, Collection::Map, extensions, |out, (name, value)| {
            W::string(out, name.as_bytes());
            W::close_key(out, Collection::Map);
            W::string(out, value.as_bytes());
            Ok(())
        })
    })
}

/// The text is extended WKB in hexadecimal. Debezium passes it on whole, and repeats its SRID.
pub(super) fn write_extended<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    has_extensions_field: bool,
    wkb: &mut Vec<u8>,
) -> Result<()> {
    let wkb = from_hex(text, wkb)?;
    let (&order, words) = wkb.split_first().ok_or(ConvertError::Malformed)?;
    let read = if order == LITTLE_ENDIAN { u32::from_le_bytes } else { u32::from_be_bytes };
    let word =
        |index| words.as_chunks().0.get(index).copied().map(read).ok_or(ConvertError::Malformed);
    let srid = (word(0)? & HAS_SRID != 0).then(|| word(1)).transpose()?;
    W::open_struct(out);
    write_wkb_fields::<W>(out, wkb, srid.map(u32::cast_signed));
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
) -> Result<()> {
    let stored = from_hex(text.strip_prefix(b"\\x").ok_or(ConvertError::Malformed)?, bytes)?;
    let (&srid, wkb) = stored.split_first_chunk().ok_or(ConvertError::Malformed)?;
    let srid = Some(i32::from_le_bytes(srid)).filter(|&srid| srid != 0);
    W::open_struct(out);
    if is_point {
        let coordinates = wkb.strip_prefix(&WKB_POINT_HEADER).ok_or(ConvertError::Malformed)?;
        let (&[x, y], []) = coordinates.as_chunks() else { return Err(ConvertError::Malformed) };
        write_point_fields::<W>(out, f64::from_le_bytes(x), f64::from_le_bytes(y), wkb, srid);
    } else {
        write_wkb_fields::<W>(out, wkb, srid);
        W::null_field(out, "extensions", Optional);
    }
    W::close_struct(out);
    Ok(())
}

fn write_point_fields<W: Writer>(out: &mut Vec<u8>, x: f64, y: f64, wkb: &[u8], srid: Option<i32>) {
    W::field(out, "x", Required, |out| W::double(out, x));
    W::field(out, "y", Required, |out| W::double(out, y));
    W::field(out, "wkb", Optional, |out| W::bytes(out, wkb));
    write_srid::<W>(out, srid);
}

fn write_wkb_fields<W: Writer>(out: &mut Vec<u8>, wkb: &[u8], srid: Option<i32>) {
    W::field(out, "wkb", Required, |out| W::bytes(out, wkb));
    write_srid::<W>(out, srid);
}

fn write_srid<W: Writer>(out: &mut Vec<u8>, srid: Option<i32>) {
    match srid {
        Some(srid) => W::field(out, "srid", Optional, |out| W::integer(out, srid.into())),
        None => W::null_field(out, "srid", Optional),
    }
}
