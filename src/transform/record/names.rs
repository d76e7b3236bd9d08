//! Replaces the characters that Avro forbids in names.

use crate::config::NameAdjustment;

pub(crate) fn schema_name(name: &str, adjustment: NameAdjustment) -> String {
    adjust(name, adjustment, true)
}

pub(crate) fn field_name(name: &str, adjustment: NameAdjustment) -> String {
    adjust(name, adjustment, false)
}

fn adjust(name: &str, adjustment: NameAdjustment, keep_dots: bool) -> String {
    if adjustment == NameAdjustment::None {
        return name.to_owned();
    }
    let mut adjusted = String::new();
    // Debezium replaces UTF-16 units, so an emoji counts twice.
    for unit in name.encode_utf16() {
        let first = adjusted.is_empty();
        match (char::from_u32(unit.into()), adjustment) {
            (Some(letter @ ('a'..='z' | 'A'..='Z')), _) => adjusted.push(letter),
            (Some(digit @ '0'..='9'), _) if !first => adjusted.push(digit),
            (Some('.'), _) if keep_dots && !first => adjusted.push('.'),
            (_, NameAdjustment::AvroUnicode) => adjusted += &format!("_u{unit:04x}"),
            (Some(digit @ '0'..='9'), _) => adjusted.extend(['_', digit]),
            _ => adjusted.push('_'),
        }
    }
    adjusted
}
