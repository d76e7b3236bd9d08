//! What the comparison with Debezium cannot show: halts, differences, and the caching of plans.

use serde_json::json;

use super::*;
use crate::transform::{Kind, Node, Template};

const UNWRAP: &str = "ExtractNewRecordState";
const FILTER: &str = "org.apache.kafka.connect.transforms.Filter";

pub(super) fn encoder(steps: &[&str], others: &[(&str, &str)]) -> Encoder {
    let bare =
        [("key.converter.schemas.enable", "false"), ("value.converter.schemas.enable", "false")];
    encoder_for(&ConnectorConfig::with_chain(steps, &[&bare, others].concat()).unwrap())
}

/// Each record as its topic, headers, key and value, with `-` for no bytes.
pub(super) fn lines(records: &Records) -> Vec<String> {
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap_or(b"-").to_vec()).unwrap();
    let line = |record: Record<'_>| {
        let header = |it: &Header| format!(" {}={}", it.name, text(it.value.as_deref()));
        let headers: String = record.headers.iter().map(header).collect();
        format!("{}{headers} {} {}", record.topic, text(record.key), text(record.value))
    };
    records.iter().map(line).collect()
}

fn run(steps: &[&str], table: &Arc<Table>, rows: &ChangedRows) -> Result<Vec<String>, Fault> {
    encode(&mut encoder(steps, &[]), table, rows).map(|records| lines(&records))
}

/// What a step makes of the field `v`.
fn changed_value(step: &str, column: Column, text: &str) -> Result<Json, Fault> {
    let records =
        encode(&mut encoder(&[UNWRAP, step], &[]), &table([column]), &insert(&["1", text]));
    records.map(|records| parsed(first(&records).value)["v"].take())
}

fn delete(values: &[&str]) -> ChangedRows {
    ChangedRows::Delete { old: identity(values) }
}

fn outbox() -> Arc<Table> {
    table(["aggregatetype", "aggregateid", "payload"].map(|name| nullable(name, "text", -1)))
}

#[test]
fn each_option_for_deletes_gives_its_records() {
    let [null, tombstone] = [r#"shop.public.t {"id":1} null"#, r#"shop.public.t {"id":1} -"#];
    let rewritten = r#"shop.public.t {"id":1} {"id":1,"__deleted":"true"}"#;
    for (options, expected) in [
        ("", &[null][..]),
        (" delete.tombstone.handling.mode=drop", &[]),
        (" delete.tombstone.handling.mode=delete-to-tombstone", &[tombstone]),
        (" delete.tombstone.handling.mode=rewrite drop.tombstones=false", &[rewritten]),
        (" drop.tombstones=true", &[]),
        (" drop.tombstones=false", &[tombstone]),
        (" delete.handling.mode=none", &[null]),
        (" delete.handling.mode=rewrite drop.tombstones=false", &[rewritten, tombstone]),
    ] {
        let step = format!("{UNWRAP}{options}");
        assert_eq!(run(&[&step], &table([]), &delete(&["1"])).unwrap(), expected, "{options}");
    }
}

#[test]
fn rows_keep_their_own_topics_however_many_there_are() {
    let (mut encoder, table) = (encoder(&["EventRouter"], &[]), outbox());
    for number in (0..1100).chain([0, 1099, 0]) {
        let text = number.to_string();
        let records = encode(&mut encoder, &table, &insert(&[&text, &text, "k", &text])).unwrap();
        assert_eq!(lines(&records), [format!(r#"outbox.event.{text} id={text} "k" "{text}""#)]);
    }
}

#[test]
fn a_row_cannot_pick_a_topic_that_is_illegal_or_the_connectors_own() {
    let step = "ExtractNewRecordState route.by.field=v";
    for (topic, code) in [
        ("can ary", HaltCode::BadConfig),
        ("..", HaltCode::BadConfig),
        ("rowferry.shop.state", HaltCode::NameCollision),
        ("rowferry_shop.signals", HaltCode::NameCollision),
    ] {
        let halt = halt(run(&[step], &table([nullable("v", "text", -1)]), &insert(&["1", topic])));
        assert_eq!(halt.code(), code);
        let cause = halt.cause();
        assert!(cause.contains("public.t") && cause.contains("0/20") && !cause.contains("can ary"));
    }
}

#[test]
fn an_outbox_halts_on_a_null_route_and_if_told_to_on_an_update() {
    let update = ChangedRows::Update { old: None, new: row(&["1", "a", "k", "p"]) };
    assert!(run(&["EventRouter"], &outbox(), &update).unwrap().is_empty());
    let fatal = run(&["EventRouter table.op.invalid.behavior=fatal"], &outbox(), &update);
    assert!(halt(fatal).cause().contains("was updated"));
    let unrouted = run(&["EventRouter"], &outbox(), &insert(&["1", NULL, "k", "p"]));
    assert!(halt(unrouted).cause().contains("aggregatetype is null"));
}

#[test]
fn an_outbox_row_stamps_its_record_or_halts() {
    let step =
        "EventRouter table.field.event.timestamp=at table.fields.additional.placement=p:partition";
    let stamp = |kind, at, partition| {
        let more = [nullable("at", kind, -1), nullable("p", "int4", -1)];
        let table = changed(&outbox(), |table| table.columns.extend(more));
        let records = encode(
            &mut encoder(&[step], &[]),
            &table,
            &insert(&["1", "a", "k", "p", at, partition]),
        )?;
        let Stamp { timestamp_millis, partition, .. } = first(&records).stamp;
        Ok::<_, Fault>((timestamp_millis.unwrap().get(), partition))
    };
    assert_eq!(stamp("timestamp", "1970-01-01 00:00:01.2349", "2").unwrap(), (1234, Some(2)));
    assert_eq!(stamp("timestamptz", "1970-01-01 00:00:01.5+00", NULL).unwrap(), (1500, None));
    assert_eq!(stamp("timestamptz", "1970-01-01 00:00:00+00", "0").unwrap(), (1, Some(0)));
    for (at, partition) in [("1969-01-01 00:00:00", "0"), (NULL, "-1")] {
        assert_eq!(halt(stamp("timestamp", at, partition)).code(), HaltCode::UnrepresentableValue);
    }
    assert!(halt(stamp("text", NULL, NULL)).cause().contains("at is not a timestamp"));
}

#[test]
fn avro_bytes_have_no_length_if_they_are_the_whole_value_and_required() {
    let avro = [
        ("value.converter", "AvroConverter"),
        ("value.converter.schema.registry.url", "http://127.0.0.1:1"),
    ];
    let config = ConnectorConfig::with_chain(&["EventRouter"], &avro).unwrap();
    for (nullable, expected) in [(false, &b"ab"[..]), (true, b"\x02\x04ab")] {
        let payload = Column { nullable, ..required("payload", "bytea", -1) };
        let table = changed(&outbox(), |table| table.columns[3] = payload);
        let mut encoder = Encoder::offline(&config, &PostgresDialect, &Default::default());
        let records = encode(&mut encoder, &table, &insert(&["1", "a", "k", "\\x6162"])).unwrap();
        assert_eq!(&first(&records).value.unwrap()[5..], expected);
    }
}

#[test]
fn an_expanded_payload_keeps_every_value_or_stays_a_string() {
    let mut encoder = encoder(&["EventRouter table.expand.json.payload=true"], &[]);
    let mut value = |payload| {
        let records = encode(&mut encoder, &outbox(), &insert(&["1", "a", "k", payload])).unwrap();
        parsed(first(&records).value)
    };
    for payload in [
        r#"{"a":1,"b":"12345678901234567890 \" 12345678901234567890","t":true}"#,
        r#"{"a":-9223372036854775808,"b":"\\","t":false}"#,
        r#"{"a":2.2250738585072011e-8,"b":[[1],[]]}"#,
    ] {
        assert_eq!(value(payload), parsed(Some(payload.as_bytes())));
    }
    assert_eq!(
        value(r#"{"l":[{"p":{"a":1}},{"p":{"b":2}}]}"#),
        json!({"l": [{"p": {"a": 1, "b": null}}, {"p": {"a": null, "b": 2}}]})
    );
    for payload in
        [r#"{"a":9223372036854775808}"#, r#"{"a":0.123456789012345678}"#, r#"{"a":[{},1]}"#, "{"]
    {
        assert_eq!(value(payload), payload);
    }
}

#[test]
fn later_transforms_reach_into_an_expanded_payload() {
    let steps = [
        "EventRouter table.expand.json.payload=true",
        "MaskField$Value fields=card",
        "ValueToKey fields=to.id field.syntax.version=V2",
    ];
    let rows = insert(&["1", "a", "k", r#"{"card":"4111","to":{"id":7}}"#]);
    assert_eq!(
        run(&steps, &outbox(), &rows).unwrap(),
        [r#"outbox.event.a id=1 {"to.id":7} {"card":"","to":{"id":7}}"#]
    );
}

#[test]
fn a_number_that_does_not_fit_its_cast_halts() {
    let cast = |target, kind, text| {
        changed_value(&format!("Cast$Value spec=v:{target}"), nullable("v", kind, -1), text)
    };
    assert_eq!(cast("int8", "int4", "-128").unwrap(), -128);
    assert_eq!(cast("int64", "float8", "-2.9").unwrap(), -2);
    for (target, kind, text) in [
        ("int8", "int4", "777"),
        ("int32", "int8", "7770000000"),
        ("int64", "float8", "7.77e30"),
        ("int64", "float8", "NaN"),
        ("float32", "float8", "7.77e300"),
        ("float64", "text", "777e777"),
        ("int16", "text", "777x"),
    ] {
        let halt = halt(cast(target, kind, text));
        assert_eq!(halt.code(), HaltCode::UnrepresentableValue);
        assert!(halt.cause().starts_with("field v of public.t") && !halt.cause().contains("77"));
    }
}

#[test]
fn a_stand_in_for_what_a_delete_lacks_does_not_fail_a_cast() {
    let steps = ["ExtractNewRecordState delete.handling.mode=rewrite", "Cast$Value spec=v:int32"];
    let table = table([required("v", "text", -1)]);
    assert_eq!(
        run(&steps, &table, &delete(&["1", NULL])).unwrap(),
        [r#"shop.public.t {"id":1} {"id":1,"v":0,"__deleted":"true"}"#]
    );
    let old = OldRow { row: row(&["1", ""]), whole: true };
    halt(run(&steps, &table, &ChangedRows::Delete { old }));
}

#[test]
fn a_fraction_of_a_second_stays_one_and_a_date_must_exist() {
    let convert = |target: &str, format: &str, kind, text| {
        let step = format!("TimestampConverter$Value field=v target.type={target} format={format}");
        changed_value(&step, nullable("v", kind, -1), text)
    };
    let read = |format, text| convert("unix", format, "text", text);
    assert_eq!(read("ss.SSSSSS", "01.123456").unwrap(), 1123);
    assert_eq!(read("ss.SSS", "01.5").unwrap(), 1500);
    assert_eq!(read("yyMMddHHXXX", "70010201-01:30").unwrap(), 95_400_000);
    assert_eq!(convert("string", "s.SSSSSS", "int8", "1023").unwrap(), "1.023000");
    for text in ["2023-02-30", "2023-13-01", "2023/01/01", "0044-03-15 BC", "é"] {
        assert_eq!(halt(read("yyyy-MM-dd", text)).code(), HaltCode::UnrepresentableValue);
    }
    halt(convert("string", "yyyy", "timestamp", "infinity"));
}

#[test]
fn a_mask_covers_types_that_connect_fails_on() {
    let money = || nullable("v", "numeric", numeric(6, 2));
    assert_eq!(changed_value("MaskField$Value fields=v", money(), "NaN").unwrap(), "AA==");
    let replaced = changed_value("MaskField$Value fields=v replacement=1.5", money(), "9.99");
    assert_eq!(replaced.unwrap(), "AJY=");
    assert_eq!(
        changed_value("MaskField$Value fields=v", nullable("v", "bytea", -1), "\\x01").unwrap(),
        ""
    );
}

#[test]
fn what_a_transform_hides_shows_in_no_header_or_default() {
    let secret = Column { default: Some("canary".into()), ..required("v", "text", -1) };
    let table = changed(&table([secret]), |table| table.key = vec![0, 1]);
    let old = identity(&["1", "canary"]);
    let rows = ChangedRows::Update { old: Some(old), new: row(&["2", "canary"]) };
    let schemas =
        [("key.converter.schemas.enable", "true"), ("value.converter.schemas.enable", "true")];
    for class in ["MaskField$ fields=v", "ReplaceField$ exclude=v", "ReplaceField$ include=id"] {
        let steps = [UNWRAP, &class.replace('$', "$Key"), &class.replace('$', "$Value")];
        let shown = lines(&encode(&mut encoder(&steps, &schemas), &table, &rows).unwrap()).concat();
        assert!(shown.contains("oldkey") && !shown.contains("canary"), "{shown}");
    }
    for step in ["MaskField$Value fields=v", "ReplaceField$Value exclude=after.v"] {
        assert!(halt(run(&[step], &table, &rows)).cause().contains("inside the envelope"));
    }
}

#[test]
fn a_key_from_the_value_is_never_made_up() {
    let table = table([nullable("v", "text", -1)]);
    let rewrite = "ExtractNewRecordState delete.tombstone.handling.mode=rewrite";
    let run = |steps: &[&str]| run(steps, &table, &delete(&["1", NULL]));
    assert_eq!(run(&[UNWRAP, "ValueToKey fields=id"]).unwrap(), [r#"shop.public.t {"id":1} null"#]);
    assert_eq!(halt(run(&[UNWRAP, "ValueToKey fields=v"])).code(), HaltCode::BadConfig);
    assert_eq!(halt(run(&[rewrite, "ValueToKey fields=v"])).code(), HaltCode::UnrepresentableValue);
}

#[test]
fn a_value_that_turns_out_null_is_a_tombstone() {
    let table = table([nullable("v", "text", -1)]);
    let steps = [UNWRAP, "ExtractField$Value field=v", &format!("{FILTER} if RecordIsTombstone")];
    for (steps, when_null) in [(&steps[..2], &[r#"shop.public.t {"id":1} -"#][..]), (&steps, &[])] {
        let mut encoder = encoder(steps, &[("value.converter", "StringConverter")]);
        let mut run = |text| lines(&encode(&mut encoder, &table, &insert(&["1", text])).unwrap());
        assert_eq!(run("null"), [r#"shop.public.t {"id":1} null"#]);
        assert_eq!(run(NULL), when_null);
    }
}

#[test]
fn records_that_are_not_rows_pass_through_the_chain() {
    let steps = [
        UNWRAP,
        &format!("{FILTER} if TopicNameMatches pattern=noise"),
        "Cast$Value spec=n:string",
        "RegexRouter regex=.* replacement=$0s",
        "ExtractField$Key field=id unless TopicNameMatches pattern=beats",
    ];
    let (mut encoder, mut records) = (encoder(&steps, &[]), Records::default());
    let tree = || Node::group("Beat", None, [("n", Node::constant(Kind::Int32.required(), 1))]);
    let mut encode = |topic: &str| {
        encoder.encode_constants(
            crate::transform::Template::new(topic.into(), Some(tree()), Some(tree())),
            &mut records,
        )
    };
    encode("noise").unwrap();
    encode("beat").unwrap();
    assert!(halt(encode("other")).cause().contains("transform 4 fails on a record of topic other"));
    assert_eq!(lines(&records), [r#"beats {"n":1} {"n":"1"}"#]);
}

fn update(old: &[&str], new: &[&str]) -> ChangedRows {
    ChangedRows::Update { old: Some(OldRow { row: row(old), whole: true }), new: row(new) }
}

#[test]
fn a_tombstone_goes_to_the_partition_of_its_delete() {
    let partition = "PartitionRouting partition.payload.fields=change.v partition.topic.num=1000";
    let steps = ["InsertField$Value static.field=a static.value=b", partition];
    let (mut encoder, table) = (encoder(&steps, &[]), table([nullable("v", "int4", -1)]));
    for (value, partition) in [("5123", Some(123)), (NULL, None), ("77", Some(77))] {
        let delete = ChangedRows::Delete { old: OldRow { row: row(&["1", value]), whole: true } };
        let records = encode(&mut encoder, &table, &delete).unwrap();
        assert_eq!(Vec::from_iter(records.iter().map(|it| it.stamp.partition)), [partition; 2]);
    }
}

#[test]
fn a_tombstone_stays_one_where_connect_would_fail_or_fill_it() {
    for step in ["HoistField$Value field=a", "HeaderFrom$Value fields=op headers=h operation=copy"]
    {
        assert_eq!(
            run(&[step], &table([]), &delete(&["1"])).unwrap()[1],
            r#"shop.public.t {"id":1} -"#
        );
    }
}

#[test]
fn no_transform_tells_anything_of_a_masked_column() {
    let steps = [
        "ExtractChangedRecordState header.changed.name=changed",
        "PartitionRouting partition.payload.fields=change.v partition.topic.num=1000",
        "Flatten$Value",
        "HeaderFrom$Value fields=after.v headers=h operation=copy",
    ];
    let mut encoder = encoder(&steps, &[("column.mask.with.1.chars", "public.t.v")]);
    let rows = update(&["1", "canary"], &["1", "canary2"]);
    let records = encode(&mut encoder, &table([nullable("v", "text", -1)]), &rows).unwrap();
    let line = &lines(&records)[0];
    assert!(
        line.starts_with("shop.public.t changed=[] h=* ") && !line.contains("canary"),
        "{line}"
    );
    assert_eq!(first(&records).stamp.partition, Some(b'*'.into()));
}

#[test]
fn a_mask_that_flattening_or_hoisting_has_put_out_of_reach_halts() {
    const HOIST: &str = "HoistField$Value field=a";
    let (table, rows) = (table([nullable("v", "text", -1)]), insert(&["1", "canary"]));
    for steps in [
        &["Flatten$Value delimiter=_", "MaskField$Value fields=v"][..],
        &["HoistField$Value field=a", "ReplaceField$Value exclude=v"],
        &[UNWRAP, HOIST, "MaskField$Value fields=v"],
        &[UNWRAP, HOIST, "MaskField$Value fields=a.v"],
        &[UNWRAP, HOIST, "InsertField$Value topic.field=t", "ReplaceField$Value exclude=v"],
        &[UNWRAP, HOIST, "Flatten$Value delimiter=_", "MaskField$Value fields=v"],
        &[HOIST, "InsertField$Value topic.field=t", "MaskField$Value fields=after.v"],
        &[HOIST, "MaskField$Value fields=a.after.v"],
    ] {
        assert!(halt(run(steps, &table, &rows)).cause().contains("cannot hide the field"));
    }
    let masked = run(&["Flatten$Value", "MaskField$Value fields=after.v"], &table, &rows).unwrap();
    assert!(!masked[0].contains("canary"));
}

#[test]
fn an_exclusion_that_names_no_column_of_the_table_passes() {
    let columns = [("before_balance", "int4"), ("after_balance", "int4"), ("n", "numeric")];
    let table = table(columns.map(|(name, kind)| nullable(name, kind, -1)));
    let exclude = "ReplaceField$Value exclude=balance,scale,table";
    for steps in [&[UNWRAP, exclude][..], &[UNWRAP, "Flatten$Value", exclude], &[exclude]] {
        let lines = run(steps, &table, &insert(&["1", "2", "3", "4"])).unwrap();
        assert!(lines[0].contains(r#""before_balance":2,"after_balance":3"#), "{lines:?}");
    }
}

#[test]
fn an_unchanged_vector_or_geometry_stays_a_placeholder() {
    let rows = ChangedRows::Update { old: None, new: row(&["1", UNCHANGED]) };
    let unchanged = |steps, kind| run(steps, &table([nullable("v", kind, -1)]), &rows).unwrap();
    for kind in ["vector", "halfvec", "sparsevec"] {
        assert_eq!(
            unchanged(&["VectorToJsonConverter", UNWRAP][..], kind),
            [r#"shop.public.t {"id":1} {"id":1,"v":"__debezium_unavailable_value"}"#]
        );
    }
    assert_eq!(
        unchanged(&["GeometryFormatTransformer format=ewkb", UNWRAP], "geometry"),
        unchanged(&[UNWRAP], "geometry")
    );
}

#[test]
fn a_converter_of_bytes_takes_nothing_else_without_a_delegate() {
    let settings = [("value.converter", "io.debezium.converters.BinaryDataConverter")];
    let halt = halt(encode(
        &mut encoder(&["EventRouter"], &settings),
        &outbox(),
        &insert(&["1", "a", "k", "p"]),
    ));
    assert!(halt.remedy().contains("delegate.converter.type"), "{halt}");

    let delegate = ("value.converter.delegate.converter.type", "AvroConverter");
    let error = ConnectorConfig::minimal_with(&[settings[0], delegate]).unwrap_err();
    assert!(error.errors()[0].starts_with(&format!("{}.schema.registry.url must", delegate.0)));
}

#[test]
fn a_time_that_no_calendar_has_keeps_its_value_in_any_zone() {
    let step = "TimezoneConverter converted.timezone=America/New_York";
    for (kind, text) in [
        ("timestamptz", "infinity"),
        ("timestamp", "-infinity"),
        ("timestamptz", "0044-03-15 12:00:00+00 BC"),
    ] {
        let (table, rows) = (table([nullable("v", kind, -1)]), insert(&["1", text]));
        assert_eq!(
            run(&[step, UNWRAP], &table, &rows).unwrap(),
            run(&[UNWRAP], &table, &rows).unwrap()
        );
    }
}

#[test]
fn a_schema_change_is_filtered_by_its_kind() {
    let mut encoder =
        encoder(&["SchemaChangeEventFilter schema.change.event.exclude.list=DROP,DATABASE"], &[]);
    let changes = Kind::array(Kind::fields([("type", Kind::String.required())]).required());
    for (listed, count) in
        [(json!([{"type": "DROP"}]), 0), (json!([]), 0), (json!([{"type": "ALTER"}]), 1)]
    {
        let field = ("tableChanges", Node::constant(changes.clone().required(), listed));
        let value = Node::group("io.debezium.connector.mysql.SchemaChangeValue", None, [field]);
        let mut records = Records::default();
        encoder
            .encode_constants(Template::new("shop".into(), None, Some(value)), &mut records)
            .unwrap();
        assert_eq!(records.len(), count);
    }
}
