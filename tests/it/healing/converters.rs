//! Healing, `verify`, `tail` and `replay` read whatever the converters' options write.

use super::*;
use crate::commands::{Converter, lines};

fn apicurio_url() -> String {
    variable("TEST_REGISTRY").replace("ccompat/v6", "registry/v2")
}

fn under_apicurio(sql: &str, options: &[(&str, &str)]) -> Scenario {
    let (mut s, url) = (Scenario::new(sql), apicurio_url());
    for side in ["key.converter", "value.converter"] {
        s.set(side, "io.apicurio.registry.utils.converter.AvroConverter");
        for (name, value) in [("url", &*url), ("auto-register", "true")].iter().chain(options) {
            s.set(&format!("{side}.apicurio.registry.{name}"), value);
        }
    }
    s.set("table.discovery.interval.ms", 300);
    s
}

#[track_caller]
fn read(s: &Scenario, registry: &str, command: &[&str]) -> Vec<Value> {
    let place =
        [&*s.topic("t"), "--bootstrap-servers", &s.bootstrap, "--schema-registry", registry];
    lines(&Process::rowferry(&[command, &place].concat()), 0)
}

#[track_caller]
fn assert_replays_to_table(s: &Scenario, registry: &str) {
    let [mut replayed, mut rows] = [read(s, registry, &["replay"]), s.rows("t")];
    [&mut replayed, &mut rows].into_iter().for_each(|it| it.sort_by_key(Value::to_string));
    assert_eq!(replayed, rows);
    assert_eq!(live_keys(&kafka::read_bytes(&s.topic("t"))), rows.len());
    assert_eq!(verified(s, &[])["result"], "equal");
}

#[test]
fn apicurios_ids_are_found_in_headers_and_in_payloads() {
    // Without an id before them, these keys start as Confluent's wire format does.
    let table = "CREATE TABLE t (tenant int, id text, v int, PRIMARY KEY (tenant, id));
        INSERT INTO t SELECT 0, 'key' || g, g FROM generate_series(1, 9) g";
    let in_payload = ("headers.enabled", "false");
    for (options, registry, key_start) in [
        (&[("use-id", "contentId")][..], apicurio_url(), &[0, 8, b'k'][..]),
        (&[in_payload], apicurio_url(), &[0; 5]),
        (&[in_payload, ("use-id", "contentId")], variable("TEST_REGISTRY"), &[0; 5]),
    ] {
        let s = under_apicurio(table, options);
        let run = s.start_and_backfill();
        let change =
            "ALTER TABLE t ADD note text; TRUNCATE t; INSERT INTO t VALUES (0, 'key2', 0, 'a')";
        assert_eq!(healed_after(&s, &run, "t", || s.sql(change)).len(), 16, "{options:?}");
        assert!(
            kafka::read_bytes(&s.topic("t"))[0].key_bytes.as_ref().unwrap().starts_with(key_start)
        );
        assert_replays_to_table(&s, &registry);
        let of_key = read(&s, &registry, &["tail", "--exit", "--key", r#"{"id": "key1"}"#]);
        assert_eq!(
            Vec::from_iter(of_key.iter().map(|it| it["value"]["op"].as_str())),
            [Some("r"), Some("d"), None]
        );
    }
}

#[test]
fn with_its_id_in_a_header_an_old_key_is_deleted_under_its_schema_unless_a_row_has_its_bytes() {
    let s = under_apicurio(
        "CREATE TABLE t (a int PRIMARY KEY, b int NOT NULL); INSERT INTO t VALUES (1, 2), (2, 3)",
        &[],
    );
    let run = s.start_and_backfill();
    healed_after(&s, &run, "t", || {
        s.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b)")
    });
    assert_replays_to_table(&s, &apicurio_url());
    let records = read(&s, &apicurio_url(), &["tail", "--exit"]);
    let deleted = records.iter().filter(|it| it["value"].is_null()).map(|it| &it["key"]);
    assert_eq!(Vec::from_iter(deleted), [&json!({"a": 1})]);
}

#[test]
fn a_key_that_is_a_numeric_decimal_is_healed_and_a_replaced_null_is_no_difference() {
    let mut s = Converter::JsonWithSchemas.set_on(Scenario::new(
        "CREATE TABLE t (id numeric(5,2) PRIMARY KEY, v int DEFAULT 7); INSERT INTO t VALUES (1.5, 1), (2.25, NULL)",
    ));
    s.set("key.converter.decimal.format", "NUMERIC")
        .set("value.converter.decimal.format", "NUMERIC");
    let run = s.set("value.converter.replace.null.with.default", true).start_and_backfill();
    let healed =
        healed_after(&s, &run, "t", || s.sql("TRUNCATE t; INSERT INTO t VALUES (2.25, NULL)"));
    assert_eq!(healed.len(), 2);
    assert_eq!(kafka::read_text(&s.topic("t"))[3].value["payload"]["before"]["id"], 1.5);
    assert_eq!(read(&s, &variable("TEST_REGISTRY"), &["replay"]), [json!({"id": 2.25, "v": 7})]);
    assert_eq!(verified(&s, &[])["result"], "equal");
}

#[test]
fn a_row_whose_former_key_bytes_are_deleted_is_sent_again() {
    let mut s = under_apicurio(
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)",
        &[("headers.enabled", "false")],
    );
    s.start_and_backfill().stop();
    s.sql("UPDATE t SET v = 2");
    let run = s.unset("key.converter.apicurio.registry.headers.enabled").start();
    await_state(&s, &run, "t", "equal");
    let records = read(&s, &apicurio_url(), &["tail", "--exit"]);
    let operations = Vec::from_iter(records.iter().filter_map(|it| it["value"]["op"].as_str()));
    assert_eq!(operations, ["r", "u", "d", "r"]);
}
