//! An encoding that hands one value to a function: a tag, and then the value's bytes.

use crate::format::codec::{Collection, Nullability, Writer};

const NULL: u8 = 0;
const BOOLEAN: u8 = 1;
const INTEGER: u8 = 2;
const FLOAT: u8 = 3;
const DOUBLE: u8 = 4;
const TEXT: u8 = 5;
const BYTES: u8 = 6;
const DECIMAL: u8 = 7;
const COMPOUND: u8 = 8;

/// It has no `Debug`, as it is a row value.
#[derive(Clone, Copy)]
pub(crate) enum Operand<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Decimal {
        unscaled: &'a [u8],
        scale: u16,
    },
    /// A struct, array or map, which no function looks into.
    Compound,
}

impl<'a> Operand<'a> {
    /// What is read as a text when any follows it.
    pub const TEXT_OPENING: [u8; 1] = [TEXT];

    pub fn read(encoded: &'a [u8]) -> Self {
        let scalar = || {
            let (&tag, rest) = encoded.split_first()?;
            Some(match tag {
                NULL => Self::Null,
                BOOLEAN => Self::Boolean(rest == [1]),
                INTEGER => Self::Integer(i64::from_ne_bytes(rest.try_into().ok()?)),
                FLOAT => Self::Float(f32::from_ne_bytes(rest.try_into().ok()?)),
                DOUBLE => Self::Double(f64::from_ne_bytes(rest.try_into().ok()?)),
                TEXT => Self::Text(str::from_utf8(rest).ok()?),
                BYTES => Self::Bytes(rest),
                DECIMAL => {
                    let (scale, unscaled) = rest.split_first_chunk()?;
                    Self::Decimal { unscaled, scale: u16::from_ne_bytes(*scale) }
                }
                _ => return None,
            })
        };
        scalar().unwrap_or(Self::Compound)
    }
}

pub(crate) struct OperandWriter;

fn tagged(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    out.push(tag);
    out.extend_from_slice(bytes);
}

impl Writer for OperandWriter {
    const DELIMITED: bool = false;

    fn null(out: &mut Vec<u8>, _: Nullability) {
        out.push(NULL);
    }

    fn boolean(out: &mut Vec<u8>, value: bool) {
        tagged(out, BOOLEAN, &[value.into()]);
    }

    fn integer(out: &mut Vec<u8>, value: i64) {
        tagged(out, INTEGER, &value.to_ne_bytes());
    }

    fn float(out: &mut Vec<u8>, value: f32) {
        tagged(out, FLOAT, &value.to_ne_bytes());
    }

    fn double(out: &mut Vec<u8>, value: f64) {
        tagged(out, DOUBLE, &value.to_ne_bytes());
    }

    fn string(out: &mut Vec<u8>, text: &[u8]) {
        tagged(out, TEXT, text);
    }

    fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
        tagged(out, BYTES, bytes);
    }

    fn decimal(out: &mut Vec<u8>, unscaled: &[u8], scale: u16) {
        tagged(out, DECIMAL, &scale.to_ne_bytes());
        out.extend_from_slice(unscaled);
    }

    fn open_struct(out: &mut Vec<u8>) {
        out.push(COMPOUND);
    }

    fn open_collection(out: &mut Vec<u8>, _: Collection) {
        out.push(COMPOUND);
    }

    fn close_collection(_: &mut Vec<u8>, _: Collection, _: usize, _: usize) {}
}
