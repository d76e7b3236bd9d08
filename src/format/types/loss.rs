//! Whether a mapping that can lose something did, for one value.

use std::io::Write;

use super::text::split_at_byte;

/// A double keeps any number of up to this many digits.
const EXACT_DIGITS_MAX: usize = 15;

/// Whether a reader who prints `value` would not get the decimal `text` back.
#[inline]
pub(super) fn is_rounded(text: &[u8], value: f64) -> bool {
    text.len() > EXACT_DIGITS_MAX && value.is_finite() && !prints_as(value, text)
}

#[cold]
fn prints_as(value: f64, text: &[u8]) -> bool {
    // No double is longer when it is written out.
    let mut buffer = [0; 400];
    let mut rest = &mut buffer[..];
    let _ = write!(rest, "{value}");
    let unused = rest.len();
    let (whole, fraction) = split_at_byte(&buffer[..buffer.len() - unused], b'.');
    let (text_whole, text_fraction) = split_at_byte(text, b'.');
    let zeros = text_fraction.strip_prefix(fraction);
    whole == text_whole && zeros.is_some_and(|zeros| zeros.iter().all(|&digit| digit == b'0'))
}

/// Whether a time or timestamp has a fraction of a millisecond.
#[inline]
pub(super) fn is_finer_than_millis(text: &[u8]) -> bool {
    let fraction = split_at_byte(text, b'.').1.iter().take_while(|byte| byte.is_ascii_digit());
    fraction.skip(3).any(|&digit| digit != b'0')
}

/// Whether an ISO 8601 interval has years or months, which have no fixed length.
pub(super) fn has_months(text: &[u8]) -> bool {
    split_at_byte(text, b'T').0.iter().any(|byte| matches!(byte, b'Y' | b'M'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_digits_that_are_lost_count() {
        let tiny = format!("0.{}1", "0".repeat(400));
        for (text, expected) in [
            ("0.1", false),
            ("-12.500000000000000000", false),
            ("0.000000000000000000", false),
            ("100000000000000000000000", false),
            ("9007199254740992", false),
            ("9007199254740993", true),
            ("0.10000000000000000001", true),
            (&tiny, true),
        ] {
            assert_eq!(is_rounded(text.as_bytes(), text.parse().unwrap()), expected, "{text}");
        }
        assert!(is_finer_than_millis(b"0044-03-15 10:00:00.0001 BC"));
        assert!(!is_finer_than_millis(b"0044-03-15 10:00:00.123 BC"));
        assert!(!is_finer_than_millis(b"10:00:00.123000"));
        assert!(has_months(b"P1M") && !has_months(b"P3DT1M"));
    }
}
