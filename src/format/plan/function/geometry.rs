//! Edits a geometry's well-known binary (WKB).

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::FunctionError;
use crate::config::{GeometryEdit, GeometryFormat};

const HAS_Z: u32 = 0x8000_0000;
const HAS_M: u32 = 0x4000_0000;
const HAS_SRID: u32 = 0x2000_0000;
/// The byte order and the type.
const HEADER_BYTES: usize = 5;

/// `json` is the geometry's struct.
pub(super) fn edit(edit: &GeometryEdit, json: &str) -> Result<Value, FunctionError> {
    let mut geometry: Value = serde_json::from_str(json).map_err(|_| FunctionError::WrongType)?;
    let wkb = geometry["wkb"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let (mut wkb, srid) = (wkb.ok_or(FunctionError::WrongType)?, geometry["srid"].as_i64());
    match (edit, srid) {
        (_, None) => {}
        (GeometryEdit::Swap(srids), Some(srid)) if !srids.contains(&srid) => {}
        (GeometryEdit::Swap(_), _) => swap_axes(&mut wkb).ok_or(FunctionError::NotAGeometry)?,
        (GeometryEdit::Format(format), Some(srid)) => {
            reformat(&mut wkb, *format, srid as u32).ok_or(FunctionError::WrongType)?;
        }
    }
    geometry["wkb"] = BASE64_STANDARD.encode(wkb).into();
    Ok(geometry)
}

/// Reads one geometry after another. Those of a collection simply follow its count.
struct Cursor<'a> {
    rest: &'a mut [u8],
    is_little_endian: bool,
}

impl Cursor<'_> {
    /// Gives the type.
    fn header(&mut self) -> Option<u32> {
        self.is_little_endian = self.rest.split_off_mut(..1)? == [1];
        self.word()
    }

    fn word(&mut self) -> Option<u32> {
        let bytes = (&*self.rest.split_off_mut(..4)?).try_into().ok()?;
        Some(if self.is_little_endian {
            u32::from_le_bytes(bytes)
        } else {
            u32::from_be_bytes(bytes)
        })
    }

    fn swap_points(&mut self, count: u32, axes: usize) -> Option<()> {
        (0..count)
            .try_for_each(|_| self.rest.split_off_mut(..8 * axes).map(|it| it[..16].rotate_left(8)))
    }

    fn swap_line(&mut self, axes: usize) -> Option<()> {
        let count = self.word()?;
        self.swap_points(count, axes)
    }
}

fn swap_axes(wkb: &mut [u8]) -> Option<()> {
    let mut cursor = Cursor { rest: wkb, is_little_endian: true };
    while !cursor.rest.is_empty() {
        let kind = cursor.header()?;
        let axes = 2 + (kind & (HAS_Z | HAS_M)).count_ones() as usize;
        if kind & HAS_SRID != 0 {
            cursor.word()?;
        }
        match kind & !(HAS_Z | HAS_M | HAS_SRID) {
            1 => cursor.swap_points(1, axes)?,
            2 => cursor.swap_line(axes)?,
            3 => (0..cursor.word()?).try_for_each(|_| cursor.swap_line(axes))?,
            4..=7 => _ = cursor.word()?,
            _ => return None,
        }
    }
    Some(())
}

fn reformat(wkb: &mut Vec<u8>, format: GeometryFormat, srid: u32) -> Option<()> {
    let mut cursor = Cursor { rest: wkb, is_little_endian: true };
    let kind = cursor.header()?;
    let bytes = if cursor.is_little_endian { u32::to_le_bytes } else { u32::to_be_bytes };
    match (kind & HAS_SRID != 0, format) {
        (true, GeometryFormat::Wkb) => {
            cursor.word()?;
            wkb.splice(1..HEADER_BYTES + 4, bytes(kind & !HAS_SRID));
        }
        (false, GeometryFormat::Ewkb) => {
            wkb.splice(1..HEADER_BYTES, [bytes(kind | HAS_SRID), bytes(srid)].concat());
        }
        _ => {}
    }
    Some(())
}
