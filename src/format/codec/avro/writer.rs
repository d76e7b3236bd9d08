//! Writes Avro's binary encoding.

use crate::format::codec::writer::{Collection, Nullability, Writer};

pub(crate) struct Avro<const COUNTS_BYTES: bool = true>;

/// For a schema that is plain `bytes`, which Confluent's serializers write without a length.
pub(crate) type BareBytes = Avro<false>;

/// A union's branch, as an Avro `long`.
const FIRST_BRANCH: u8 = 0;
const SECOND_BRANCH: u8 = 2;

impl<const COUNTS_BYTES: bool> Writer for Avro<COUNTS_BYTES> {
    const DELIMITED: bool = false;

    fn null(out: &mut Vec<u8>, nullability: Nullability) {
        let null_is_last = nullability == Nullability::OptionalWithDefault;
        out.push(if null_is_last { SECOND_BRANCH } else { FIRST_BRANCH });
    }

    fn present(out: &mut Vec<u8>, nullability: Nullability) {
        match nullability {
            Nullability::Required => {}
            Nullability::Optional => out.push(SECOND_BRANCH),
            Nullability::OptionalWithDefault => out.push(FIRST_BRANCH),
        }
    }

    fn boolean(out: &mut Vec<u8>, value: bool) {
        out.push(value.into());
    }

    #[inline]
    fn integer(out: &mut Vec<u8>, value: i64) {
        write_varint(out, ((value << 1) ^ (value >> 63)).cast_unsigned());
    }

    fn float(out: &mut Vec<u8>, value: f32) {
        out.extend_from_slice(&value.to_le_bytes());
    }

    fn double(out: &mut Vec<u8>, value: f64) {
        out.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn string(out: &mut Vec<u8>, text: &[u8]) {
        Self::bytes(out, text);
    }

    #[inline]
    fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
        if COUNTS_BYTES {
            write_count(out, bytes.len());
        }
        out.extend_from_slice(bytes);
    }

    /// One block, as Java writes it, so the count has to be moved in front of the items.
    fn close_collection(out: &mut Vec<u8>, _: Collection, start: usize, count: usize) {
        if count > 0 {
            let end = out.len();
            write_count(out, count);
            let count_bytes = out.len() - end;
            out[start..].rotate_right(count_bytes);
        }
        out.push(0);
    }
}

#[inline]
fn write_count(out: &mut Vec<u8>, count: usize) {
    write_varint(out, (count as u64) << 1);
}

#[inline]
fn write_varint(out: &mut Vec<u8>, mut rest: u64) {
    while rest >= 0x80 {
        out.push(rest.to_le_bytes()[0] | 0x80);
        rest >>= 7;
    }
    out.push(rest.to_le_bytes()[0]);
}
