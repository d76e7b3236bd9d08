//! What Connect's `ByteArrayConverter` writes: bytes as they are. It is given nothing else.

use super::writer::{Collection, Nullability, Writer};

pub(crate) struct Raw;

impl Writer for Raw {
    const DELIMITED: bool = false;

    fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
        out.extend_from_slice(bytes);
    }

    fn null(_: &mut Vec<u8>, _: Nullability) {}
    fn boolean(_: &mut Vec<u8>, _: bool) {}
    fn integer(_: &mut Vec<u8>, _: i64) {}
    fn float(_: &mut Vec<u8>, _: f32) {}
    fn double(_: &mut Vec<u8>, _: f64) {}
    fn string(_: &mut Vec<u8>, _: &[u8]) {}
    fn close_collection(_: &mut Vec<u8>, _: Collection, _: usize, _: usize) {}
}
