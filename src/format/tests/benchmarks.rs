//! The writers, on the row of `benches/schema.sql`.

use divan::Bencher;

use super::*;
use crate::format::OfflineSchemas;

const AVRO: &[(&str, &str)] = &[
    ("key.converter", "io.confluent.connect.avro.AvroConverter"),
    ("key.converter.schema.registry.url", "http://127.0.0.1"),
    ("value.converter", "io.confluent.connect.avro.AvroConverter"),
    ("value.converter.schema.registry.url", "http://127.0.0.1"),
];
const SCHEMALESS: &[(&str, &str)] =
    &[("key.converter.schemas.enable", "false"), ("value.converter.schemas.enable", "false")];
const FLATTENED: &[(&str, &str)] = &[
    ("transforms", "flat"),
    ("transforms.flat.type", "io.debezium.transforms.ExtractNewRecordState"),
];

const NAME: &str = "customer number 512345";
const VALUES: [&str; 10] = [
    "512345",
    "0",
    "8f14e45f-ceea-167a-5a36-dedd4bea2543",
    NAME,
    "74687a12d3915d3c4d83f1af7b3683d5 left with the front desk of the annex",
    "5123.45",
    "465.25",
    "f",
    "2024-01-06 22:20:08.018435+00",
    r#"{"tier": 0, "region": "north-5"}"#,
];

fn write(bencher: Bencher, settings: &[(&str, &str)], rows: ChangedRows) {
    let table = table([
        required("version", "int4", -1),
        required("account", "uuid", -1),
        required("name", "text", -1),
        nullable("note", "text", -1),
        required("amount", "numeric", numeric(12, 2)),
        nullable("score", "float8", -1),
        required("active", "bool", -1),
        required("created", "timestamptz", -1),
        nullable("details", "jsonb", -1),
    ]);
    let mut encoder =
        Encoder::offline(&config(settings), &PostgresDialect, &OfflineSchemas::default());
    let mut records = encode(&mut encoder, &table, &rows).unwrap();
    let event = event(&table, &rows);
    bencher.bench_local(|| {
        records.truncate(RecordsMark::default());
        encoder.encode(&event, &mut records).unwrap()
    });
    assert!(memchr::memmem::find(first(&records).value.unwrap(), NAME.as_bytes()).is_some());
}

#[divan::bench]
fn avro_insert(bencher: Bencher) {
    write(bencher, AVRO, insert(&VALUES));
}

#[divan::bench]
fn avro_update_with_old_row(bencher: Bencher) {
    let old = Some(OldRow { row: row(&VALUES), whole: true });
    write(bencher, AVRO, ChangedRows::Update { old, new: row(&VALUES) });
}

#[divan::bench]
fn avro_flattened(bencher: Bencher) {
    write(bencher, &[AVRO, FLATTENED].concat(), insert(&VALUES));
}

#[divan::bench]
fn json_insert(bencher: Bencher) {
    write(bencher, SCHEMALESS, insert(&VALUES));
}
