//! The types, values and transforms that the fuzzer starts from.

use std::sync::LazyLock;

use crate::model::fuzz::{CANARY, Script};
use crate::model::{ColumnType, SqlType, TypeClass};

/// None, lengths or fractions' digits, and `numeric(12,2)`, `(5,-2)`, `(38,10)` and `(1000,1000)`.
pub(super) const MODIFIERS: &[i32] = &[-1, 0, 1, 3, 6, 786_438, 329_730, 2_490_382, 65_537_004];

/// Connector settings. Each transform is one that reads a value.
pub(super) const CHAINS: &[&str] = &[
    "",
    "value.converter=AvroConverter\nvalue.converter.schema.registry.url=http://127.0.0.1",
    "value.converter=StringConverter\nmessage.key.columns=.*:payload",
    "column.truncate.to.3.chars=.*payload\ncolumn.mask.hash.MD5.with.salt.s=.*aggregateid",
    "column.mask.hash.SHA-256.with.salt.s=.*payload",
    "transforms=a\ntransforms.a.type=EventRouter\ntransforms.a.table.expand.json.payload=true\n\
     transforms.a.table.fields.additional.placement=payload:header",
    "transforms=a\ntransforms.a.type=EventRouter\ntransforms.a.table.expand.json.payload=true\n\
     value.converter=AvroConverter\nvalue.converter.schema.registry.url=http://127.0.0.1",
    "transforms=a,b\ntransforms.a.type=ExtractNewRecordState\ntransforms.b.type=Cast$Value\n\
     transforms.b.spec=payload:string",
    "transforms=a,b\ntransforms.a.type=ExtractNewRecordState\ntransforms.b.type=Cast$Value\n\
     transforms.b.spec=payload:int32",
    "transforms=a,b\ntransforms.a.type=ExtractNewRecordState\ntransforms.b.type=Cast$Value\n\
     transforms.b.spec=payload:float32",
    "transforms=a,b\ntransforms.a.type=ExtractNewRecordState\ntransforms.b.field=payload\n\
     transforms.b.type=TimestampConverter$Value\ntransforms.b.target.type=string\n\
     transforms.b.format=EEE d MMM yy hh:mm a z",
    "transforms=a,b\ntransforms.a.type=ExtractNewRecordState\ntransforms.b.field=payload\n\
     transforms.b.type=TimestampConverter$Value\ntransforms.b.target.type=unix\n\
     transforms.b.format=yyyy-MM-dd HH:mm:ss.SSSX\ntransforms.b.unix.precision=nanoseconds",
];

pub(super) static TYPES: LazyLock<Vec<ColumnType>> =
    LazyLock::new(|| samples().into_iter().map(|(kind, _)| kind).collect());

fn samples() -> Vec<(ColumnType, &'static str)> {
    use SqlType::*;
    let builtin = [
        ("bool", "t"),
        ("int2", "-32768"),
        ("int8", "9223372036854775807"),
        ("float4", "1.1"),
        ("float8", "-1.5e+300"),
        ("numeric", "-12345678901234567890123456789012345678901.25"),
        ("numeric", "1200"),
        ("money", "-$1,234.56"),
        ("bytea", r"\x00ff10"),
        ("bit", "1"),
        ("varbit", "1011011101"),
        ("text", CANARY),
        ("text", "2024-02-29 01:02:03.456+01:00"),
        ("jsonb", r#"{"a": [{"b": 1}, {"b": null, "c": "é😀\n"}], "d": 1.5e3, "e": {}}"#),
        ("date", "0044-03-15 BC"),
        ("time", "24:00:00"),
        ("timetz", "01:02:03.45-05:30:15"),
        ("timestamp", "2024-02-29 01:02:03.456789"),
        ("timestamptz", "12024-02-29 01:02:03.4+00"),
        ("interval", "P1Y2M-3DT4H5M6.7S"),
        ("point", "(1,-2.5)"),
        ("circle", "<(1,2),3>"),
        ("line", "{1,2,3}"),
        ("box", "(3,4),(1,2)"),
        ("lseg", "[(1,2),(3,4)]"),
        ("path", "[(1,2),(3,4),(5,6)]"),
        ("polygon", "((0,0),(1,1),(2,0))"),
    ];
    let extensions = [
        ("hstore", r#""b"=>NULL, "k,"=>"v\"1""#),
        ("geometry", "0101000020E6100000000000000000F03F0000000000000040"),
        ("geography", "010700000000000000"),
        ("vector", "[1,-2.5]"),
        ("halfvec", "[0.5]"),
        ("sparsevec", "{1:0.5,3:2}/5"),
    ];
    let point = r"\x000000000101000000000000000000f03f0000000000000040";
    let mysql = [
        (Integer { bytes: 8, unsigned: true }, "9223372036854775807"),
        (Decimal { precision: 65, scale: 30 }, "-12.5"),
        (Float { has_scale: true }, "1.25"),
        (Bit { bits: 10 }, "0000000101"),
        (Year, "2155"),
        (Date, "0069-12-31"),
        (Time { digits: 2 }, "23:59:59.10"),
        (DateTime { digits: 3 }, "2024-02-29 01:02:03.400"),
        (Timestamp { digits: 6 }, "2038-01-19 03:14:07.000000"),
        (Blob { length_bytes: 2 }, r"\xab00"),
        (Set { labels: vec!["a".into(), "b".into()] }, "a,b"),
        (Json, r#"{"a": [1, "b c\" "]}"#),
        (Point, point),
        (Geometry, point),
        (Vector, "[1.5,-2.0]"),
    ];
    let extension =
        |name| ColumnType { class: TypeClass::Extension, ..ColumnType::builtin(name, -1) };
    let builtin = builtin.map(|(name, text)| (ColumnType::builtin(name, -1), text));
    let extensions = extensions.map(|(name, text)| (extension(name), text));
    builtin
        .into_iter()
        .chain(extensions)
        .chain(mysql.map(|(kind, text)| (kind.into(), text)))
        .collect()
}

/// Each sample alone, in an array, and through a few of the modes and chains.
pub(super) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (index, (kind, text)) in (0_u8..).zip(samples()) {
        seeds.push(Script::write(&[index, 0, 0, 0, 0], &[text]));
        if kind.declared().is_none() {
            let (quoted, comma) = (
                text.replace('\\', r"\\").replace('"', r#"\""#),
                if kind.name == "box" { ';' } else { ',' },
            );
            seeds.push(Script::write(
                &[index, 0, 1, 0, 0],
                &[format!("{{\"{quoted}\"{comma}NULL}}")],
            ));
        }
        let takes_all = matches!(&*kind.name, "text" | "jsonb" | "timestamp");
        for chain in (1..=CHAINS.len() as u8).filter(|chain| takes_all || chain % 12 == index % 12)
        {
            seeds.push(Script::write(&[index, 0, 0, chain * 21, chain], &[text]));
        }
    }
    seeds
}
