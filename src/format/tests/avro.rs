//! The Avro writer against `apache-avro`, with no registry.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use num_bigint::BigInt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::types::for_each_captured_case;
use super::*;
use crate::format::codec::Compiled;
use crate::format::codec::avro::schema::schema_text;
use crate::format::codec::avro::writer as avro;
use crate::format::debezium::envelope::{RecordKind, TableTemplates};
use crate::format::plan::frame::{Frame, Workspace};
use crate::format::plan::program::{ConstantEvaluator, Program};
use crate::transform::Template;

fn template(settings: &[(&str, &str)], table: &Table, kind: RecordKind) -> Template {
    let avro = [
        ("value.converter", "AvroConverter"),
        ("value.converter.schema.registry.url", "http://127.0.0.1"),
    ];
    let config = config(&[&avro, settings].concat());
    TableTemplates::of(table, &config, &PostgresDialect, Box::new(ConstantEvaluator))
        .unwrap()
        .template(kind)
        .unwrap()
}

/// The record's bytes, and the schema to read them with.
fn write(
    settings: &[(&str, &str)],
    table: &Arc<Table>,
    rows: &ChangedRows,
) -> (Vec<u8>, apache_avro::Schema) {
    let kind = match (rows.old_row(), rows.new_row()) {
        (None, _) => RecordKind::Create,
        (_, None) => RecordKind::Delete,
        _ => RecordKind::Update,
    };
    let root = template(settings, table, kind).value.unwrap();
    let (event, mut bytes) = (event(table, rows), Vec::new());
    let mut workspace = Workspace::default();
    let mut frame =
        Frame::new(&event, rows.old_row(), rows.new_row(), &PostgresDialect, &mut workspace);
    let program = Program::compile::<avro::Avro>(&root, b"", b"").unwrap();
    program.write(&mut frame, &mut bytes).unwrap();
    (bytes, apache_avro::Schema::parse_str(&schema_text(&root.schema(), true)).unwrap())
}

/// Fails unless the crate uses up the bytes, and would write the same ones.
pub(super) fn read(bytes: &[u8], schema: &apache_avro::Schema) -> Avro {
    let value =
        GenericDatumReader::builder(schema).build().unwrap().read_value(&mut &*bytes).unwrap();
    let writer = GenericDatumWriter::builder(schema).build().unwrap();
    let again = writer.write_value_to_vec(value.clone()).unwrap();
    // The crate's maps have no order.
    assert!(
        again == bytes || (again.len() == bytes.len() && format!("{value:?}").contains("Map("))
    );
    value
}

fn after(envelope: Avro) -> Vec<Avro> {
    let Avro::Record(mut fields) = envelope else { panic!() };
    let Avro::Union(1, after) = fields.remove(1).1 else { panic!() };
    let Avro::Record(fields) = *after else { panic!() };
    fields.into_iter().map(|(_, value)| value).collect()
}

/// A type, its modifier, the server's text for a value, and what Avro should make of it.
type Sample = (&'static str, i32, String, Avro);

fn decimal_text(unscaled: &BigInt, scale: usize) -> String {
    let digits = format!("{:0>width$}", unscaled.magnitude().to_string(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if *unscaled < BigInt::ZERO { "-" } else { "" };
    format!("{sign}{whole}.{fraction}").trim_end_matches('.').to_owned()
}

fn timestamp_text(micros: i64, date_only: bool) -> String {
    let time =
        jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(micros).unwrap());
    let (year, era) = if time.year() > 0 { (time.year(), "") } else { (1 - time.year(), " BC") };
    let clock = if date_only { String::new() } else { format!(" {}", time.time()) };
    format!("{year:04}-{:02}-{:02}{clock}{era}", time.month(), time.day())
}

fn sample() -> impl Strategy<Value = Sample> {
    const DAY: i64 = 86_400_000_000;
    let micros = -200_000_000_000_000_000..200_000_000_000_000_000_i64;
    let bytes = |most| prop::collection::vec(any::<u8>(), 0..most);
    let item = |text: &Option<String>| match text {
        Some(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        None => "NULL".to_owned(),
    };
    prop_oneof![
        any::<bool>().prop_map(|v| (
            "bool",
            -1,
            if v { "t" } else { "f" }.into(),
            Avro::Boolean(v)
        )),
        any::<i16>().prop_map(|v| ("int2", -1, v.to_string(), Avro::Int(v.into()))),
        (any::<i64>(), 0..64_u32).prop_map(|(v, shift): (i64, u32)| (
            "int8",
            -1,
            (v >> shift).to_string(),
            Avro::Long(v >> shift)
        )),
        any::<f32>().prop_map(|v| ("float4", -1, format!("{v:e}"), Avro::Float(v))),
        any::<f64>().prop_map(|v| ("float8", -1, format!("{v:e}"), Avro::Double(v))),
        "[^\0]{0,80}".prop_map(|v| ("text", -1, v.clone(), Avro::String(v))),
        bytes(200).prop_map(|v| {
            let hex: String = v.iter().map(|byte| format!("{byte:02x}")).collect();
            ("bytea", -1, format!("\\x{hex}"), Avro::Bytes(v))
        }),
        (bytes(20), 0..30_u8).prop_map(|(v, scale)| {
            let v = BigInt::from_signed_bytes_be(&v);
            let decimal = Avro::Decimal(apache_avro::Decimal::new(v.to_signed_bytes_be()).unwrap());
            ("numeric", numeric(60, scale.into()), decimal_text(&v, scale.into()), decimal)
        }),
        micros.clone().prop_map(|v| ("timestamp", -1, timestamp_text(v, false), Avro::Long(v))),
        micros.prop_map(|v| (
            "date",
            -1,
            timestamp_text(v, true),
            Avro::Int(v.div_euclid(DAY).try_into().unwrap())
        )),
        prop::collection::vec(prop::option::of(r#"[a\\",{} ]{0,4}"#), 0..80).prop_map(move |v| {
            let text = format!("{{{}}}", v.iter().map(item).collect::<Vec<_>>().join(","));
            ("_text", -1, text, Avro::Array(v.into_iter().map(Avro::from).collect()))
        }),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_compiled_writer_equals_the_crate(samples in prop::collection::vec((sample(), 0..5), 1..10)) {
        let (mut columns, mut texts, mut expected) = (vec![], vec!["1"], vec![Avro::Int(1)]);
        for (index, ((kind, modifier, text, value), form)) in samples.iter().enumerate() {
            // Required; then optional without and with a default, each with a value and null.
            let has_default = *form >= 3 && !matches!(*kind, "bytea" | "_text");
            let is_null = matches!(form, 2 | 4);
            let default = has_default.then(|| text.clone());
            columns.push(Column { nullable: *form > 0, default, ..required(&format!("c{index}"), kind, *modifier) });
            texts.push(if is_null { NULL } else { text });
            let value = if is_null { Avro::Null } else { value.clone() };
            let branch = u32::from(is_null == has_default);
            expected.push(if *form == 0 { value } else { Avro::Union(branch, Box::new(value)) });
        }
        let (bytes, schema) = write(&[], &table(columns), &insert(&texts));
        prop_assert_eq!(after(read(&bytes, &schema)), expected);
    }
}

#[test]
fn every_type_is_readable_as_a_value_a_filler_and_a_mark_and_can_be_added() {
    let check = |settings: &[(&str, &str)], column: Column, text: &str| {
        let column = Column { nullable: false, ..column };
        let default = Some(text.into());
        let defaulted = Column { name: "d".into(), nullable: true, default, ..column.clone() };
        let (earlier, later) = (table([column.clone()]), table([column, defaulted]));
        let rows = ChangedRows::Update {
            old: Some(identity(&["1", NULL, NULL])),
            new: row(&["1", text, UNCHANGED]),
        };
        let (bytes, schema) = write(settings, &later, &rows);
        read(&bytes, &schema);

        let (bytes, earlier) = write(settings, &earlier, &insert(&["1", text]));
        let reader = GenericDatumReader::builder(&earlier).reader_schema(&schema).build().unwrap();
        // The crate cannot resolve a decimal that has fewer bytes than its precision allows.
        if !schema_text(
            &template(settings, &later, RecordKind::Create).value.unwrap().schema(),
            true,
        )
        .contains("\"decimal\"")
        {
            assert_eq!(after(reader.read_value(&mut &*bytes).expect(text)).len(), 3);
        }
    };
    for_each_captured_case(|settings, column, text, _| check(settings, column, text));
    for (kind, text) in [
        ("geometry", "0107000020E610000000000000"),
        ("vector", "[1,2]"),
        ("sparsevec", "{1:0.5}/5"),
        ("hstore", r#""a"=>"b""#),
        ("float8", "NaN"),
    ] {
        check(&[], required("c", kind, -1), text);
    }
}

#[test]
fn schema_text_is_confluents() {
    let with_default = |column, text: &str| Column { default: Some(text.into()), ..column };
    let table = table([
        with_default(required("small", "int2", -1), "7"),
        with_default(nullable("price", "numeric", numeric(5, 2)), "1.50"),
        nullable("1 a", "_int4", -1),
    ]);
    let template = template(&[("topic.prefix", "my-shop")], &table, RecordKind::Create);
    assert_eq!(
        schema_text(&template.key.unwrap().schema(), true),
        r#"{"type":"record","name":"Key","namespace":"my_shop.public.t","fields":[{"name":"id","type":"int"}],"connect.name":"my-shop.public.t.Key"}"#
    );
    let text = schema_text(&template.value.unwrap().schema(), true).replace('\u{96}', "~");
    for part in [
        r#"{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},"#,
        r#"{"name":"small","type":{"type":"int","connect.default":7,"connect.type":"int16"},"default":7}"#,
        r#"{"name":"price","type":[{"type":"bytes","scale":2,"precision":5,"connect.version":1,"connect.parameters":{"scale":"2","connect.decimal.precision":"5"},"connect.default":"\u0000~","connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"},"null"],"default":"\u0000~"}"#,
        r#"{"name":"_1_a","type":["null",{"type":"array","items":["null","int"]}],"default":null}"#,
        r#"{"name":"after","type":["null","Value"],"default":null}"#,
        r#"{"type":"record","name":"block","namespace":"event","fields":"#,
        r#"],"connect.version":2,"connect.name":"my-shop.public.t.Envelope"}"#,
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}
