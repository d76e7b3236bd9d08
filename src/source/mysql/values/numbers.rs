//! The text of numbers, bits and bytes.

use crate::source::mysql::conn::Input;

const DIGITS_PER_GROUP: u8 = 9;
/// The bytes that hold a group of so many digits.
const GROUP_BYTES: [u8; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

#[inline]
pub(super) fn append_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The last `WIDTH` digits.
#[inline]
pub(super) fn digits<const WIDTH: usize>(mut number: u64) -> [u8; WIDTH] {
    let mut digits = [b'0'; WIDTH];
    for digit in digits.iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    digits
}

/// The fewest digits that read back as the same number.
#[inline]
pub(super) fn append_float(out: &mut Vec<u8>, number: impl zmij::Float) {
    out.extend_from_slice(zmij::Buffer::new().format(number).as_bytes());
}

/// A `DECIMAL` is groups of nine digits, with the odd ones at both ends. Its first bit is set
/// unless it is negative, and then all its bits are inverted.
pub(super) fn append_decimal(
    out: &mut Vec<u8>,
    input: &mut Input<'_>,
    precision: u8,
    scale: u8,
) -> Option<()> {
    let whole = precision.checked_sub(scale).filter(|_| precision > 0)?;
    let is_negative = input.0.first()? & 0x80 == 0;
    let (mut is_first, mut is_zero) = (true, true);
    let mut group = |out: &mut Vec<u8>, count: u8| {
        if count == 0 {
            return Some(());
        }
        let bytes = GROUP_BYTES[usize::from(count)];
        let mut number = input.big_endian(bytes)?;
        if is_negative {
            number ^= (1 << (8 * bytes)) - 1;
        }
        if std::mem::take(&mut is_first) {
            number ^= 1 << (8 * bytes - 1);
        }
        is_zero &= number == 0;
        out.extend_from_slice(&digits::<9>(number)[usize::from(DIGITS_PER_GROUP - count)..]);
        (number < 10_u64.pow(count.into())).then_some(())
    };
    let start = out.len();
    out.push(b'0');
    group(out, whole % DIGITS_PER_GROUP)?;
    (0..whole / DIGITS_PER_GROUP).try_for_each(|_| group(out, DIGITS_PER_GROUP))?;
    let padding = out.len() - start - without_padding(&out[start..]).len();
    out.drain(start..start + padding);
    if scale > 0 {
        out.push(b'.');
        (0..scale / DIGITS_PER_GROUP).try_for_each(|_| group(out, DIGITS_PER_GROUP))?;
        group(out, scale % DIGITS_PER_GROUP)?;
    }
    if is_negative && !is_zero {
        out.insert(start, b'-');
    }
    Some(())
}

/// Without the zeros that `ZEROFILL` puts first.
pub(super) fn without_padding(mut number: &[u8]) -> &[u8] {
    while let [b'0', b'0'..=b'9', ..] = number {
        number = &number[1..];
    }
    number
}

/// `None` unless `bytes` are the big-endian form of so many bits.
pub(super) fn append_bits(out: &mut Vec<u8>, bytes: &[u8], bits: u8) -> Option<()> {
    let width = bits.div_ceil(8);
    if bits > 64 || bytes.len() != usize::from(width) {
        return None;
    }
    let number = Input(bytes).big_endian(width)?;
    out.extend((0..bits).rev().map(|bit| b'0' + u8::from(number >> bit & 1 == 1)));
    Some(())
}

pub(super) fn append_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(b"\\x");
    append_hex(out, bytes);
}

pub(super) fn append_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 0xF)]));
}

/// As `[1.5,-2.0]`.
pub(super) fn append_vector(out: &mut Vec<u8>, bytes: &[u8]) -> Option<()> {
    let (items, []) = bytes.as_chunks() else { return None };
    out.push(b'[');
    for &item in items {
        append_float(out, f32::from_le_bytes(item));
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b']');
    Some(())
}
