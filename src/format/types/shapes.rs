//! Geometric figures whose text is a list of coordinates, such as `((0,0),(1,1))`.

use super::error::ConvertError;
use super::text::parse;
use crate::format::codec::Nullability::{Optional, Required};
use crate::format::codec::{Collection, Writer};
use crate::transform::Shape;

const LITTLE_ENDIAN: u8 = 1;
const WKB_POINT: u32 = 1;
const WKB_LINE_STRING: u32 = 2;
const WKB_POLYGON: u32 = 3;
const WKB_POINT_BYTES: usize = 16;

pub(super) fn write_shape<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    shape: Shape,
    wkb: &mut Vec<u8>,
) -> Result<(), ConvertError> {
    let number = |out: &mut Vec<u8>, name, value| {
        W::field(out, name, Required, |out| W::double(out, value));
    };
    W::open_struct(out);
    match shape {
        Shape::Point => {
            let [x, y] = exactly(text)?;
            write_point_fields::<W>(out, x, y, wkb);
        }
        Shape::Circle => {
            let [x, y, radius] = exactly(text)?;
            W::field(out, "center", Required, |out| {
                W::open_struct(out);
                write_point_fields::<W>(out, x, y, wkb);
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

fn numbers(text: &[u8]) -> impl Iterator<Item = Result<f64, ConvertError>> {
    text.split(|byte| b"()[]{}<>,".contains(byte)).filter(|part| !part.is_empty()).map(parse)
}

fn exactly<const COUNT: usize>(text: &[u8]) -> Result<[f64; COUNT], ConvertError> {
    let (mut numbers, mut all) = (numbers(text), [0.0; COUNT]);
    for number in &mut all {
        *number = numbers.next().ok_or(ConvertError::Malformed)??;
    }
    numbers.next().map_or(Ok(all), |_| Err(ConvertError::Malformed))
}

fn write_point_fields<W: Writer>(out: &mut Vec<u8>, x: f64, y: f64, wkb: &mut Vec<u8>) {
    wkb.push(LITTLE_ENDIAN);
    wkb.extend(WKB_POINT.to_le_bytes());
    wkb.extend(x.to_le_bytes());
    wkb.extend(y.to_le_bytes());
    W::field(out, "x", Required, |out| W::double(out, x));
    W::field(out, "y", Required, |out| W::double(out, y));
    W::field(out, "wkb", Optional, |out| W::bytes(out, wkb));
    W::null_field(out, "srid", Optional);
}

/// A line string, or a polygon of one ring.
fn append_wkb(
    wkb: &mut Vec<u8>,
    kind: u32,
    coordinates: impl Iterator<Item = Result<f64, ConvertError>>,
) -> Result<(), ConvertError> {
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
) -> Result<(), ConvertError> {
    W::field(out, "wkb", Required, |out| W::bytes(out, wkb));
    W::null_field(out, "srid", Optional);
    W::field(out, "extensions", Optional, |out| {
        W::collection(out, Collection::Map, extensions, |out, (name, value)| {
            W::string(out, name.as_bytes());
            W::close_key(out, Collection::Map);
            W::string(out, value.as_bytes());
            Ok(())
        })
    })
}
