use serde_json::json;

use super::*;

const BARE: [(&str, &str); 2] =
    [("key.converter.schemas.enable", "false"), ("value.converter.schemas.enable", "false")];

fn update(old: OldRow, new: &[&str]) -> ChangedRows {
    ChangedRows::Update { old: Some(old), new: row(new) }
}

/// Each record as its key, operation and headers.
fn outline(settings: &[(&str, &str)], table: &Arc<Table>, rows: &ChangedRows) -> Vec<String> {
    let records = encode(&mut encoder_for(&config(&[&BARE, settings].concat())), table, rows);
    let line = |record: Record<'_>| {
        let header =
            |header: &Header| format!(" {}={}", header.name, parsed(header.value.as_deref()));
        let headers: String = record.headers.iter().map(header).collect();
        format!("{} {}{headers}", parsed(record.key), parsed(record.value)["op"])
    };
    records.unwrap().iter().map(line).collect()
}

fn key_text(settings: &[(&str, &str)], table: &Arc<Table>, values: &[&str]) -> String {
    let records = encode(&mut encoder_for(&config(settings)), table, &insert(values)).unwrap();
    String::from_utf8(first(&records).key.unwrap().to_vec()).unwrap()
}

#[test]
fn the_envelope_is_debeziums() {
    let table = changed(&table([]), |table| table.name.table = "d".into());
    let mut value = envelope(&[("topic.prefix", "p")], &table, &insert(&["1"])).unwrap();
    assert_eq!(value["schema"].to_string(), include_str!("debezium_envelope.json").trim());
    let [millis, micros, nanos] =
        ["ts_ms", "ts_us", "ts_ns"].map(|name| value["payload"][name].take().as_i64().unwrap());
    assert!(millis == micros / 1000 && micros == nanos / 1000 && millis > 1_700_000_000_000);
    let source = json!({
        "version": "3.7.1.Final", "connector": "postgresql", "name": "p",
        "ts_ms": 1_700_000_000_123_i64, "snapshot": "false", "db": "shop",
        "sequence": r#"["16","32"]"#, "ts_us": 1_700_000_000_123_456_i64,
        "ts_ns": 1_700_000_000_123_456_000_i64, "schema": "public", "table": "d", "txId": 7,
        "lsn": 32, "xmin": null, "origin": null, "origin_lsn": null,
    });
    let payload = json!({
        "before": null, "after": {"id": 1}, "source": source, "transaction": null, "op": "c",
        "ts_ms": null, "ts_us": null, "ts_ns": null,
    });
    assert_eq!(value["payload"], payload);
}

#[test]
fn a_backfilled_row_has_the_same_key_and_image_as_a_streamed_one() {
    let (table, rows) = (table([nullable("v", "text", -1)]), insert(&["1", "a"]));
    let (mut encoder, mut records) = (encoder_for(&config(&BARE)), Records::default());
    let streamed = event(&table, &rows);
    let kind = EventKind::Read { row: rows.new_row().unwrap(), mark: SnapshotMark::LastInTable };
    for event in [streamed, Event { kind, previous_commit: None, ..streamed }] {
        encoder.encode(&event, &mut records).unwrap();
    }
    let read = records.iter().last().unwrap();
    let value = parsed(read.value);
    assert_eq!(
        (read.key, &value["after"]),
        (first(&records).key, &parsed(first(&records).value)["after"])
    );
    let source = &value["source"];
    assert_eq!(
        json!([value["op"], source["snapshot"], source["txId"], source["sequence"]]),
        json!(["r", "last_in_data_collection", null, r#"[null,"32"]"#])
    );
}

#[test]
fn key_bytes_are_javas() {
    let serial = changed(&table([]), |table| table.columns[0].default = Some("0".into()));
    assert_eq!(
        key_text(&[("topic.prefix", "p")], &serial, &["1"]),
        r#"{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"default":0,"field":"id"}],"optional":false,"name":"p.public.t.Key"},"payload":{"id":1}}"#
    );
    let columns = [
        required("s", "text", -1),
        nullable("none", "text", -1),
        required("f", "_float8", -1),
        required("n", "numeric", numeric(12, 9)),
    ];
    let table = changed(&table(columns), |table| table.key = vec![3, 4, 1, 2]);
    let values = ["1", "é😀\u{1f}\n,", NULL, "{1e+07,-0.00012,100,NaN}", "0.000000150"];
    assert_eq!(
        key_text(&BARE, &table, &values),
        r#"{"f":[1.0E7,-1.2E-4,100.0,"NaN"],"n":"AJY=","s":"é\uD83D\uDE00\u001F\n,","none":null}"#
    );
    assert_eq!(
        key_text(&[("key.converter", "StringConverter")], &table, &values),
        "Struct{f=[1.0E7, -1.2E-4, 100.0, NaN],n=1.50E-7,s=é😀\u{1f}\n,}"
    );
}

#[test]
fn a_key_change_is_a_delete_a_tombstone_and_a_create() {
    let rows = update(identity(&["1"]), &["2"]);
    let [delete, tombstone, create] = [
        r#"{"id":1} "d" __debezium.newkey={"id":2}"#,
        r#"{"id":1} null __debezium.newkey={"id":2}"#,
        r#"{"id":2} "c" __debezium.oldkey={"id":1}"#,
    ];
    assert_eq!(outline(&[], &table([]), &rows), [delete, tombstone, create]);
    assert_eq!(outline(&[("tombstones.on.delete", "false")], &table([]), &rows), [delete, create]);
    assert_eq!(outline(&[("skipped.operations", "d,t")], &table([]), &rows), [create]);
    assert!(outline(&[("skipped.operations", "c,t")], &table([]), &insert(&["1"])).is_empty());
}

#[test]
fn a_key_that_only_changed_its_text_is_an_update() {
    let table = changed(&table([]), |table| table.columns[0] = required("id", "numeric", -1));
    let rows = update(identity(&["1.0"]), &["1.00"]);
    assert_eq!(outline(&[], &table, &rows), [r#"{"id":{"scale":0,"value":"AQ=="}} "u""#]);
}

#[test]
fn a_keyless_table_has_null_keys_and_a_key_is_never_made_up() {
    let keyless = changed(&table([]), |table| table.key.clear());
    assert_eq!(outline(&[], &keyless, &insert(&["1"])), [r#"null "c""#]);
    for rows in [ChangedRows::Delete { old: identity(&[NULL]) }, insert(&[UNCHANGED])] {
        assert_eq!(halt(envelope(&[], &table([]), &rows)).code(), HaltCode::UnrepresentableValue);
    }
}

#[test]
fn only_an_old_row_that_is_not_whole_is_filled_in() {
    let table = table([Column { default: Some("7".into()), ..required("n", "int4", -1) }]);
    let delete = |whole| ChangedRows::Delete { old: OldRow { row: row(&["1", NULL]), whole } };
    assert_eq!(
        envelope(&BARE, &table, &delete(false)).unwrap()["before"],
        json!({"id": 1, "n": 7})
    );
    assert_eq!(halt(envelope(&BARE, &table, &delete(true))).code(), HaltCode::UnrepresentableValue);
}

#[test]
fn a_failure_takes_back_the_events_earlier_records() {
    let table = table([nullable("n", "numeric", -1)]);
    let (mut encoder, mut records) = (encoder_for(&config(&[])), Records::default());
    encoder.encode(&event(&table, &insert(&["1", "1"])), &mut records).unwrap();
    let rows = update(identity(&["1", NULL]), &["2", "NaN"]);
    halt(encoder.encode(&event(&table, &rows), &mut records));
    assert_eq!(records.len(), 1);
}

#[test]
fn an_unchanged_value_comes_from_the_old_row_or_is_marked() {
    let kinds = ["text", "jsonb", "bytea", "_text", "_int4", "_uuid"];
    let table = table(kinds.map(|kind| nullable(kind, kind, -1)));
    let old = identity(&["1", "kept", NULL, NULL, NULL, NULL, NULL]);
    let rows = update(old, &[&["1"][..], &[UNCHANGED; 6]].concat());
    let value = envelope(&[("unavailable.value.placeholder", "hex:6162")], &table, &rows).unwrap();
    let expected = json!({
        "id": 1, "text": "kept", "jsonb": "ab", "bytea": "YWI=", "_text": ["ab"],
        "_int4": [97, 98], "_uuid": ["187ef443-6122-31cc-af40-dc2b92f0eba0"],
    });
    assert_eq!(value["payload"]["after"], expected);
}

#[test]
fn each_shape_of_each_table_is_written_by_its_own_plan() {
    let (narrow, wide) = (table([]), table([nullable("v", "text", -1)]));
    let other = changed(&wide, |table| table.name.table = "other".into());
    let mut encoder = encoder_for(&config(&BARE));
    for table in [&narrow, &wide, &other, &narrow, &table([]), &other] {
        let records =
            encode(&mut encoder, table, &insert(&["1", "a"][..table.columns.len()])).unwrap();
        assert_eq!(**first(&records).topic, format!("shop.{}", table.name));
        assert_eq!(
            parsed(first(&records).value)["after"].as_object().unwrap().len(),
            table.columns.len()
        );
    }
}

#[test]
fn names_that_would_collide_halt() {
    let named = |name: &str| changed(&table([]), |table| table.name.table = name.into());
    let mut encoder = encoder_for(&config(&[("state.topic", "shop.public.state")]));
    assert_eq!(encoder.topic(&named("a b😀").name), "shop.public.a_b__");
    encoder.check_tables(&[named("a b"), named("a-b"), named("a b")]).unwrap();
    for tables in
        [&[named("a b"), named("a_b")][..], &[named("a.b"), named("a_b")], &[named("state")]]
    {
        assert_eq!(encoder.check_tables(tables).unwrap_err().code(), HaltCode::NameCollision);
    }
    encode(&mut encoder, &named("a b"), &insert(&["1"])).unwrap();
    assert_eq!(
        halt(encode(&mut encoder, &named("a$b"), &insert(&["1"]))).code(),
        HaltCode::NameCollision
    );

    let tables = [table([nullable("a b", "text", -1), nullable("a_b", "text", -1)])];
    let check = |settings: &[_]| encoder_for(&config(settings)).check_tables(&tables);
    let avro = [
        ("value.converter", "AvroConverter"),
        ("value.converter.schema.registry.url", "http://127.0.0.1"),
    ];
    check(&[]).unwrap();
    assert!(check(&avro).unwrap_err().cause().contains("columns a b and a_b of public.t"));
    check(&[avro[0], avro[1], ("field.name.adjustment.mode", "avro_unicode")]).unwrap();
}

#[test]
fn a_notice_is_a_notification_if_there_is_a_topic_for_it() {
    let step = NoticeStep::TableDone { table: TableName::new("public", "t"), rows: 3 };
    let notice = Notice { reason: Reason::Requested("r1".into()), step };
    let mut records = Records::default();
    encoder_for(&config(&[])).encode_notice(&notice, &mut records).unwrap();
    assert!(records.is_empty());
    let sink =
        [("notification.enabled.channels", "sink"), ("notification.sink.topic.name", "done")];
    encoder_for(&config(&sink)).encode_notice(&notice, &mut records).unwrap();
    let record = first(&records);
    assert_eq!((&**record.topic, &parsed(record.key)["payload"]), ("done", &json!({"id": "r1"})));
    let value = &parsed(record.value)["payload"];
    assert_eq!(
        json!([
            value["type"],
            value["aggregate_type"],
            value["additional_data"]["total_rows_scanned"]
        ]),
        json!(["TABLE_SCAN_COMPLETED", "Incremental Snapshot", "3"])
    );
}
