//! Writes values as Java's `toString` does.

use base64::prelude::BASE64_STANDARD;

use crate::format::codec::java_text::{append_base64, append_decimal, append_java_float};
use crate::format::codec::json::writer::Json;
use crate::format::codec::writer::{Collection, Nullability, Writer};

const ITEM_SEPARATOR: &[u8] = b", ";

pub(crate) struct JavaString;

impl Writer for JavaString {
    fn null(out: &mut Vec<u8>, nullability: Nullability) {
        Json::null(out, nullability);
    }

    fn boolean(out: &mut Vec<u8>, value: bool) {
        Json::boolean(out, value);
    }

    fn integer(out: &mut Vec<u8>, value: i64) {
        Json::integer(out, value);
    }

    fn float(out: &mut Vec<u8>, value: f32) {
        append_java_float(out, value);
    }

    fn double(out: &mut Vec<u8>, value: f64) {
        append_java_float(out, value);
    }

    fn string(out: &mut Vec<u8>, text: &[u8]) {
        out.extend_from_slice(text);
    }

    /// Java writes the object's identity here, and loses the bytes.
    fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
        append_base64(out, bytes, &BASE64_STANDARD);
    }

    fn decimal(out: &mut Vec<u8>, unscaled: &[u8], scale: u16) {
        append_decimal(out, unscaled, scale);
    }

    fn open_struct(out: &mut Vec<u8>) {
        out.extend_from_slice(b"Struct{");
    }

    fn open_field(out: &mut Vec<u8>, name: &str) {
        out.extend_from_slice(name.as_bytes());
        out.push(b'=');
    }

    fn null_field(_: &mut Vec<u8>, _: &str, _: Nullability) {}

    fn open_collection(out: &mut Vec<u8>, collection: Collection) {
        out.push(if collection == Collection::Array { b'[' } else { b'{' });
    }

    fn close_key(out: &mut Vec<u8>, _: Collection) {
        out.push(b'=');
    }

    fn close_item(out: &mut Vec<u8>, _: Collection) {
        out.extend_from_slice(ITEM_SEPARATOR);
    }

    fn close_collection(out: &mut Vec<u8>, collection: Collection, _: usize, count: usize) {
        if count > 0 {
            out.truncate(out.len() - ITEM_SEPARATOR.len());
        }
        out.push(if collection == Collection::Array { b']' } else { b'}' });
    }
}
