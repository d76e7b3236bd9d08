//! The options that shape records, under `verify` and healing. `./dev compat` has their records.

use serde_json::json;

use crate::harness::*;

const CONVERTERS: &str = "io.debezium.connector.binlog.converters";

#[test]
fn converted_and_skipped_rows_are_verified_and_healed() {
    let mut s = Scenario::mysql(
        "SET sql_mode = '';
         CREATE TABLE t (id int COMMENT 'First', live boolean, flag boolean, day date NOT NULL, seen int, PRIMARY KEY (id, live));
         INSERT INTO t VALUES (1, 1, 5, 0, 0), (2, 0, 0, '2000-01-01', 0)",
    );
    s.set("converters", "flags,zero").set("zero.fallback.date", "1970-01-03");
    s.set("flags.type", format!("{CONVERTERS}.TinyIntOneToBooleanConverter"));
    s.set("zero.type", format!("{CONVERTERS}.ZeroDateFallbackConverter"));
    s.set("column.exclude.list", format!("{}.t.seen", s.name))
        .set("skip.messages.without.change", true);
    s.set("column.propagate.source.type", ".*").set("include.schema.comments", true);
    s.set("key.converter", "org.apache.kafka.connect.json.JsonConverter");
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET seen = 1; ALTER TABLE t MODIFY id int COMMENT 'Second'; UPDATE t SET flag = 1 WHERE id = 2");
    s.catch_up(&run);
    let records = kafka::read_bytes(&s.topic("t"));
    assert_eq!((records.len(), &records[2].key_bytes), (3, &records[1].key_bytes));
    s.command("verify", &[]).expect_exit(0);

    // The pass that follows the ALTER would mend these before `verify` saw them.
    run.wait_for_log("equals its topic");
    s.sql("SET sql_log_bin = 0; DELETE FROM t WHERE id = 2; UPDATE t SET flag = 0; SET sql_log_bin = 1");
    s.command("verify", &[]).expect_exit(1);
    s.command("verify", &["--repair"]).expect_exit(0);
    s.command("verify", &[]).expect_exit(0);

    s.sql("INSERT INTO t VALUES (1, 2, 0, 0, 0)");
    assert!(run.expect_halt("unrepresentable-value").contains("other than 0 and 1"));
}

#[test]
fn a_key_keeps_its_bytes_when_comments_are_turned_on_or_off() {
    for was_on in [false, true] {
        let mut s = Scenario::mysql(
            "CREATE TABLE t (id int PRIMARY KEY COMMENT 'Which', v int); INSERT INTO t VALUES (1, 1)",
        );
        s.set("key.converter", "org.apache.kafka.connect.json.JsonConverter");
        s.set("include.schema.comments", was_on).start_and_backfill().stop();
        let run = s.set("include.schema.comments", !was_on).start();
        s.sql("UPDATE t SET v = 2");
        s.catch_up(&run);
        let [first, second] = kafka::read_bytes(&s.topic("t")).try_into().unwrap();
        assert_eq!(first.key_bytes, second.key_bytes);
        assert_eq!(String::from_utf8(first.key_bytes.unwrap()).unwrap().contains("Which"), was_on);
    }
}

#[test]
fn a_row_has_its_own_statement_however_many_events_that_has() {
    let mut s = Scenario::mysql("CREATE TABLE t (id int PRIMARY KEY)");
    s.set("include.query", true);
    let run = s.start_and_backfill();
    let large = format!(
        "INSERT INTO t VALUES {}",
        Vec::from_iter((1000..3000).map(|id| format!("({id})"))).join(",")
    );
    if s.cluster.build != Build::Mariadb {
        s.sql("SET binlog_rows_query_log_events = ON");
    }
    s.sql(&format!(
        "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT a; INSERT INTO t VALUES (2);
         ROLLBACK TO a; {large}; DELETE FROM t WHERE id = 1; COMMIT"
    ));
    s.catch_up(&run);
    let records = s.records("t").into_iter().filter(|record| !record.value.is_null());
    let mut queries = Vec::from_iter(records.map(|record| record.value["source"]["query"].clone()));
    assert_eq!(queries.len(), 2002);
    queries.dedup();
    assert_eq!(
        json!(queries),
        json!(["INSERT INTO t VALUES (1)", large, "DELETE FROM t WHERE id = 1"])
    );
    s.command("verify", &[]).expect_exit(0);
}
