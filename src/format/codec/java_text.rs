//! Bytes and numbers as Java prints them, which is how Connect's converters write them.

use std::fmt::{Debug, UpperExp};
use std::io::Write;

use base64::Engine;
use num_bigint::{BigInt, Sign};

pub(crate) fn append_base64(out: &mut Vec<u8>, bytes: &[u8], engine: &impl Engine) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    engine.encode_slice(bytes, &mut out[start..]).expect("there is room for the padded text");
}

pub(crate) fn append_plain(out: &mut Vec<u8>, negative: bool, digits: &str, scale: usize) {
    out.extend(negative.then_some(b'-'));
    let _ = write!(out, "{digits:0>width$}", width = scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

/// As Java's `BigDecimal.toString`.
pub(super) fn append_decimal(out: &mut Vec<u8>, unscaled: &[u8], scale: u16) {
    let number = BigInt::from_signed_bytes_be(unscaled);
    let (negative, digits) = (number.sign() == Sign::Minus, number.magnitude().to_string());
    match usize::from(scale).checked_sub(digits.len() - 1) {
        Some(exponent @ 7..) => {
            append_plain(out, negative, &digits, digits.len() - 1);
            let _ = write!(out, "E-{exponent}");
        }
        _ => append_plain(out, negative, &digits, scale.into()),
    }
}

/// As Java's `Double.toString` and `Float.toString`.
pub(super) fn append_java_float<F: Copy + Debug + UpperExp + Into<f64>>(
    out: &mut Vec<u8>,
    value: F,
) {
    let (start, wide) = (out.len(), value.into());
    if wide.is_infinite() {
        out.extend_from_slice(if wide > 0.0 { b"Infinity" } else { b"-Infinity" });
    } else if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        let _ = write!(out, "{value:?}");
    } else {
        let _ = write!(out, "{value:E}");
        let first_digit = start + usize::from(wide < 0.0);
        if out.get(first_digit + 1) == Some(&b'E') {
            out.splice(first_digit + 1..first_digit + 1, *b".0");
        }
    }
}
