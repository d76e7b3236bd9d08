//! The hashes of `PartitionRouting`. They are Java's, so that a row stays in its partition after a
//! switch from Debezium.

use num_bigint::{BigInt, Sign};

use super::Operand;
use crate::config::PartitionHash;
use crate::transform::{DATE, Kind, Schema};

const MILLIS_PER_DAY: i64 = 86_400_000;

/// `None` for null.
pub(super) fn of(hash: PartitionHash, schema: &Schema, value: Operand<'_>) -> Option<i32> {
    Some(match (hash, value) {
        (PartitionHash::Java, _) => hash_code(schema, value)?,
        (PartitionHash::Murmur, Operand::Text(text)) => murmur(text.as_bytes()),
        (PartitionHash::Murmur, _) => murmur(&hash_code(schema, value)?.to_le_bytes()),
    })
}

/// `hashCode` of the object that Connect holds the value in.
fn hash_code(schema: &Schema, value: Operand<'_>) -> Option<i32> {
    let long = |value: i64| (value ^ (value >> 32)) as i32;
    let step = |sum: i32, part: i32| sum.wrapping_mul(31).wrapping_add(part);
    Some(match value {
        Operand::Null | Operand::Compound => return None,
        Operand::Boolean(true) => 1231,
        Operand::Boolean(false) => 1237,
        Operand::Integer(days) if schema.is_named(DATE) => long(days.wrapping_mul(MILLIS_PER_DAY)),
        Operand::Integer(value) if matches!(schema.kind, Kind::Int64) => long(value),
        Operand::Integer(value) => value as i32,
        Operand::Float(value) => value.to_bits().cast_signed(),
        Operand::Double(value) => long(value.to_bits().cast_signed()),
        Operand::Text(text) => text.encode_utf16().map(i32::from).fold(0, step),
        Operand::Bytes(bytes) => bytes.iter().rev().map(|it| it.cast_signed().into()).fold(1, step),
        Operand::Decimal { unscaled, scale } => {
            let number = BigInt::from_signed_bytes_be(unscaled);
            let digits = number.iter_u32_digits().rev().map(u32::cast_signed).fold(0, step);
            step(
                if number.sign() == Sign::Minus { digits.wrapping_neg() } else { digits },
                scale.into(),
            )
        }
    })
}

/// Debezium's MurmurHash3 is a draft of that algorithm, with other results than any library's.
fn murmur(bytes: &[u8]) -> i32 {
    const SEED: u64 = 9001;
    let (mut h1, mut h2) = (0x9368_E53C_2F6A_F274 ^ SEED, 0x586D_CD20_8F7C_D3FD ^ SEED);
    let (mut c1, mut c2) = (0x87C3_7B91_1142_53D5_u64, 0x4CF5_AD43_2745_937F_u64);
    for block in bytes.chunks(16) {
        // The bytes of a short block count as signed.
        let widen = |byte: u8| match block.len() {
            16 => u64::from(byte),
            _ => i64::from(byte.cast_signed()).cast_unsigned(),
        };
        let word =
            |bytes: &[u8]| (0..).zip(bytes).fold(0, |word, (at, &it)| word ^ widen(it) << (8 * at));
        let (k1, k2) = block.split_at(block.len().min(8));
        h1 = (h1 ^ word(k1).wrapping_mul(c1).rotate_left(23).wrapping_mul(c2)).wrapping_add(h2);
        h2 = h2.rotate_left(41) ^ word(k2).wrapping_mul(c2).rotate_left(23).wrapping_mul(c1);
        h2 = h2.wrapping_add(h1);
        h1 = h1.wrapping_mul(3).wrapping_add(0x52DC_E729);
        h2 = h2.wrapping_mul(3).wrapping_add(0x3849_5AB5);
        c1 = c1.wrapping_mul(5).wrapping_add(0x7B7D_159C);
        c2 = c2.wrapping_mul(5).wrapping_add(0x6BCE_6396);
    }
    h2 ^= bytes.len() as u64;
    h1 = h1.wrapping_add(h2);
    h2 = h2.wrapping_add(h1);
    (mix(h1).wrapping_add(mix(h2)) >> 32) as i32
}

fn mix(mut word: u64) -> u64 {
    for factor in [0xFF51_AFD7_ED55_8CCD, 0xC4CE_B9FE_1A85_EC53] {
        word = (word ^ word >> 33).wrapping_mul(factor);
    }
    word ^ word >> 33
}
