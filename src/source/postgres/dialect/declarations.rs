//! The lengths and scales that PostgreSQL's JDBC driver reports, which Debezium passes on.

use super::fields::{HEADER_BYTES, precision_and_scale};
use crate::model::{Column, ColumnType, Declaration, TypeClass};

const UNLIMITED: i32 = i32::MAX;

pub(super) fn of(column: &Column) -> Declaration {
    let type_name = column.declaration.as_ref().map_or(&column.kind.name, |it| &it.type_name);
    let (length, scale) = length_and_scale(&column.kind);
    Declaration { type_name: type_name.clone(), length: Some(length), scale, ..Default::default() }
}

fn length_and_scale(kind: &ColumnType) -> (i32, Option<i32>) {
    if let TypeClass::Array { element, .. } = &kind.class {
        return length_and_scale(element);
    }
    let modifier = (kind.modifier >= 0).then_some(kind.modifier);
    // A time's length is that of its text, which has a dot before any fraction.
    let time = |whole: i32| match modifier.unwrap_or(6) {
        0 => (whole, 0),
        1 => (whole + 3, 1),
        digits => (whole + 1 + digits, digits),
    };
    let (length, scale) = match &*kind.name {
        "bool" | "char" => (1, 0),
        "int2" => (5, 0),
        "int4" | "oid" => (10, 0),
        "int8" => (19, 0),
        "float4" => (8, 8),
        "float8" => (17, 17),
        "numeric" => match precision_and_scale(kind.modifier) {
            Some(sizes) => sizes,
            None => return (0, None),
        },
        "varchar" | "bpchar" => (modifier.map_or(UNLIMITED, |it| it - HEADER_BYTES), 0),
        "bit" | "varbit" | "vector" | "halfvec" | "sparsevec" => (modifier.unwrap_or(UNLIMITED), 0),
        "date" => (13, 0),
        "time" => time(8),
        "timetz" => time(14),
        "timestamp" => time(22),
        "timestamptz" => time(28),
        "interval" => (49, modifier.map_or(6, |it| (it & 0xFFFF).min(6))),
        _ => (UNLIMITED, 0),
    };
    (length, Some(scale))
}
