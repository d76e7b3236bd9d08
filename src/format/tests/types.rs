use serde_json::json;

use super::*;

fn value(settings: &[(&str, &str)], kind: &str, modifier: i32, text: &str) -> Result<Json, Fault> {
    let envelope =
        envelope(settings, &table([nullable("c", kind, modifier)]), &insert(&["1", text]));
    envelope.map(|envelope| envelope["payload"]["after"]["c"].clone())
}

/// Each case of the captured output, with the settings that it was captured under.
pub(super) fn for_each_captured_case(mut check: impl FnMut(&[(&str, &str)], Column, &str, &Json)) {
    let lines: Vec<_> = include_str!("debezium_types.jsonl")
        .lines()
        .map(|line| parsed(Some(line.as_bytes())))
        .collect();
    assert!(lines.len() > 150);
    let mut settings = Vec::new();
    for case in &lines {
        if let Some(next) = case["settings"].as_object() {
            settings = next.iter().map(|(key, value)| (&**key, value.as_str().unwrap())).collect();
        } else {
            let modifier = case["modifier"].as_i64().unwrap().try_into().unwrap();
            let column = nullable("c", case["type"].as_str().unwrap(), modifier);
            check(&settings, column, case["text"].as_str().unwrap(), case);
        }
    }
}

#[test]
fn schemas_values_defaults_and_fillers_are_debeziums_in_every_mode() {
    let mut differences = Vec::new();
    for_each_captured_case(|settings, column, text, case| {
        let mut expect = |what: &str, ours: &Json| {
            // As text, since the order of a schema's members is part of a key's bytes.
            let same = |theirs: &Json| {
                theirs == ours && (what != "schema" || format!("{theirs}") == format!("{ours}"))
            };
            if !case.get(what).is_none_or(same) {
                differences.push(format!("{what} is {ours} under {settings:?} for {case}"));
            }
        };
        let run = |column, rows| envelope(settings, &table([column]), &rows).unwrap();
        let field = |envelope: &Json| envelope["schema"]["fields"][1]["fields"][1].clone();

        let plain = run(column.clone(), insert(&["1", text]));
        expect("value", &plain["payload"]["after"]["c"]);
        let mut schema = field(&plain);
        schema.as_object_mut().unwrap().shift_remove("field");
        expect("schema", &schema);

        // The source states no default for the types of which Debezium states none.
        let default = (!case["default"].is_null()).then(|| text.into());
        let defaulted = run(Column { default, ..column.clone() }, insert(&["1", NULL]));
        expect("default", &field(&defaulted)["default"]);
        assert_eq!(defaulted["payload"]["after"]["c"], Json::Null);

        let delete = ChangedRows::Delete { old: identity(&["1", NULL]) };
        expect(
            "zero",
            &run(Column { nullable: false, ..column }, delete)["payload"]["before"]["c"],
        );
    });
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn what_debezium_drops_or_alters_is_kept() {
    let iso = [("time.precision.mode", "isostring")];
    assert_eq!(value(&iso, "time", -1, "24:00:00").unwrap(), "24:00:00Z");
    for (kind, modifier, text, expected) in [
        ("name", -1, "x", json!("x")),
        ("macaddr8", -1, "08:00", json!("08:00")),
        ("numeric", numeric(5, -2), "1200", json!("BLA=")),
        ("_money", -1, r#"{"-$1,234.56"}"#, json!(["/h3A"])),
        ("_interval", -1, "{P1D,NULL}", json!([86_400_000_000_i64, null])),
        ("_mood", -1, "{ok,NULL}", json!(["ok", null])),
        ("_line", -1, r#"{"{1,2,3}"}"#, json!([{"a": 1.0, "b": 2.0, "c": 3.0}])),
        ("_text", -1, r#"{"{",NULLABLE,"\\"}"#, json!(["{", "NULLABLE", "\\"])),
        ("_hstore", -1, r#"{"\"a\"=>\"\\\\\""}"#, json!([r#"{"a":"\\"}"#])),
    ] {
        assert_eq!(value(&[], kind, modifier, text).unwrap(), expected, "{kind}");
    }
}

#[test]
fn extension_types_are_taken_apart() {
    let point = "0101000020E6100000000000000000F03F0000000000000040";
    let wkb = "AQEAACDmEAAAAAAAAAAA8D8AAAAAAAAAQA==";
    for (kind, text, expected) in [
        ("geometry", point, json!({"wkb": wkb, "srid": 4326, "extensions": null})),
        ("geography", "010700000000000000", json!({"wkb": "AQcAAAAAAAAA", "srid": null})),
        ("vector", "[1,-2.5]", json!([1.0, -2.5])),
        ("halfvec", "[0.5]", json!([0.5])),
        ("sparsevec", "{1:0.5,3:2}/5", json!({"dimensions": 5, "vector": [[1, 0.5], [3, 2.0]]})),
        ("hstore", r#""b"=>NULL, "k,"=>"v\"1""#, json!(r#"{"b":null,"k,":"v\"1"}"#)),
    ] {
        assert_eq!(value(&[], kind, -1, text).unwrap(), expected, "{kind}");
    }
}

#[test]
fn a_value_that_does_not_fit_halts_and_the_remedy_lets_it_through() {
    let huge = format!("1{}", "0".repeat(400));
    let (double, nanos) =
        (("decimal.handling.mode", "double"), ("time.precision.mode", "nanoseconds"));
    for (settings, kind, modifier, text, remedied) in [
        (&[][..], "numeric", numeric(12, 2), "NaN", "NAN"),
        (&[], "numeric", -1, "-Infinity", "NEGATIVE_INFINITY"),
        (&[], "numeric", numeric(12, 2), "1.239", "1.239"),
        (&[double], "numeric", -1, &huge, &huge),
        (&[], "timestamp", -1, "294276-12-31 23:59:59", "+294276-12-31T23:59:59Z"),
        (&[nanos], "timestamp", -1, "0044-03-15 12:00:00 BC", "-0043-03-15T12:00:00Z"),
        (&[], "interval", -1, "P-178000000Y", "P-178000000Y0M0DT0H0M0S"),
        (&[], "varbit", -1, "0111011", "0111011"),
        (&[], "_int4", -1, "{{1,2},{3,4}}", "{{1,2},{3,4}}"),
        (&[], "_int4", -1, "[0:1]={7,8}", "[0:1]={7,8}"),
    ] {
        let halt = halt(value(settings, kind, modifier, text));
        assert_eq!(halt.code(), HaltCode::UnrepresentableValue);
        let cause = halt.cause();
        assert!(cause.starts_with("column c of public.t ") && cause.ends_with(" 0/20"), "{cause}");
        assert!(text == "NaN" || !halt.to_string().contains(text));
        let setting = halt.remedy().split([' ', ',']).find_map(|word| word.split_once('='));
        assert_eq!(value(&[setting.unwrap()], kind, modifier, text).unwrap(), remedied);
    }
}

#[test]
fn money_has_its_currencys_decimal_places() {
    for (digits, expected) in [("0", "-5"), ("2", "-0.05"), ("3", "-0.005")] {
        let settings = [("money.fraction.digits", digits), ("decimal.handling.mode", "string")];
        assert_eq!(value(&settings, "money", -1, "-$0.05").unwrap(), expected);
    }
}

#[test]
fn damaged_text_gives_a_halt_or_valid_json_and_never_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for_each_captured_case(|settings, column, text, _| {
        let (mut encoder, table) = (encoder_for(&config(settings)), table([column]));
        for _ in 0..40 {
            let mut damaged = text.as_bytes().to_vec();
            let index = random.usize(..damaged.len());
            match random.u8(..3) {
                0 => damaged.truncate(index),
                1 => damaged[index] = *random.choice(b"\"\\{}-.,9 \xF0").unwrap(),
                _ => drop(damaged.splice(index..index, [b'9'; 18])),
            }
            let new = [Value::Text(b"1"), Value::Text(&damaged)].into_iter().collect();
            match encode(&mut encoder, &table, &ChangedRows::Insert { new }) {
                Ok(records) => assert!(parsed(first(&records).value).is_object()),
                failed => assert_eq!(halt(failed).code(), HaltCode::UnrepresentableValue),
            }
        }
    });
}
