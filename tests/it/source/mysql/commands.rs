//! The operator's commands, and the set-up that the manual gives.

use serde_json::{Value, json};

use crate::commands::verify::{assert_equal, verify};
use crate::commands::{Converter, await_state, behind_its_back, output_of, status};
use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";

/// The checks that did not pass, each as `verdict subject code detail remedy`.
#[track_caller]
fn objections(s: &Scenario<Mysql>, code: i32) -> Vec<String> {
    let report: Value = serde_json::from_str(&output_of(s, "check", &["--json"], code)).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    let line = |check: &Value| {
        let fields = ["verdict", "subject", "code", "detail", "remedy"];
        Vec::from_iter(fields.iter().filter_map(|field| check[field].as_str())).join(" ")
    };
    checks.filter(|check| check["verdict"] != "pass").map(line).collect()
}

#[track_caller]
fn assert_has(lines: &[String], start: &str, text: &str) {
    assert!(lines.iter().any(|line| line.starts_with(start) && line.contains(text)), "{lines:#?}");
}

#[test]
fn the_manuals_set_up_is_enough_and_each_of_its_global_privileges_is_needed() {
    let mut s = Scenario::on(Mysql::of(Build::Stock, &["--sync-binlog=1"]), TABLE);
    let (_, manual) = include_str!("../../../../docs/mysql.md").split_once("```sql\n").unwrap();
    let set_up = manual.split_once("```").unwrap().0.replace("shop", &s.name);
    s.sql(set_up.replace("change-me", CANARY).trim());
    s.set("database.user", "rowferry").set("database.password", CANARY);
    let advice = objections(&s, 0);
    assert!(advice.len() == 1 && advice[0].starts_with("warn failover gtid_mode"), "{advice:?}");
    assert!(kafka::topics(&s.name).is_empty());
    for privilege in ["REPLICATION SLAVE", "REPLICATION CLIENT"] {
        s.sql(&format!("REVOKE {privilege} ON *.* FROM rowferry"));
        assert_has(&objections(&s, 1), "fail", "permission-denied");
        s.sql(&format!("GRANT {privilege} ON *.* TO rowferry"));
    }

    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (2, 'b')");
    s.catch_up(&run);
    assert_eq!(objections(&s, 0), advice);
    assert_equal(&s);
    assert_eq!(ops(&s.records("t")), "rc");
    assert_eq!(run.log().matches("WARN").count(), 1, "{}", run.log());
}

#[test]
fn check_warns_of_what_is_costly_or_may_go_unseen_and_fails_on_a_table_it_cannot_read() {
    let mut s = Scenario::mysql(&format!(
        "{TABLE}; CREATE TABLE log (v varchar(20) DEFAULT '{CANARY}') ENGINE MyISAM;
         CREATE TABLE pages (url text, PRIMARY KEY (url(99)));
         CREATE TABLE child (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)"
    ));
    let name = s.name.clone();
    s.set("database.include.list", format!("{name},{name}x"));
    let found = objections(&s, 0);
    assert_has(&found, "warn patterns", &format!("database name; the nearest is {name}"));
    assert_has(&found, "warn retention", "sync_binlog");
    assert_has(&found, "warn keys", ".log has no key");
    assert_has(&found, "warn keys", ".pages has only a prefix");
    assert_has(&found, "warn tables", ".log is read in one transaction");
    assert_has(&found, "warn tables", ".log is not in InnoDB");
    let logs_cascades = s.db.holds("SELECT variable_value = 'OFF' FROM performance_schema.global_variables WHERE variable_name = 'innodb_native_foreign_keys'");
    assert_eq!(found.iter().any(|line| line.contains(".t cascade to")), !logs_cascades);

    s.sql(&format!("REVOKE SELECT ON {name}.* FROM {name}; GRANT SELECT (id) ON t TO {name}"));
    assert_has(&objections(&s, 1), "fail privileges permission-denied", "SELECT");
}

#[test]
fn an_old_version_is_refused_by_name() {
    let mut s = Scenario::mysql(TABLE);
    let database = s.proxy(Server::Mysql);
    database.intercept(|message| {
        if message.kind == Kind::QUERY && message.contains("@@version ") {
            message.bytes.splice(.., *b"\x18\0\0\0\x03SELECT '10.5.2-MariaDB'");
        }
        Verdict::Forward
    });
    assert!(s.spawn().expect_refusal("source-settings").contains("10.6.0 or later"));
    assert_has(&objections(&s, 1), "fail database", "is version 10.5.2-MariaDB");
}

#[test]
fn a_preview_needs_only_select_and_shows_the_first_rows() {
    let s = Scenario::mysql(&format!(
        "{TABLE}; INSERT INTO t VALUES (0, 'b'), (5, 'c'); CREATE TABLE log (n int); INSERT INTO log VALUES (7)"
    ));
    s.sql(&format!("REVOKE ALL, GRANT OPTION FROM {0}; GRANT SELECT ON {0}.* TO {0}", s.name));
    let preview = Process::rowferry(&["preview", &s.connector_file(), "--json", "--rows", "2"]);
    preview.expect_exit(0);

    let rows = |line: &str| {
        let table: Value = serde_json::from_str(line).unwrap();
        let records = table["records"].as_array().unwrap().iter();
        json!([table["topic"], Vec::from_iter(records.map(|record| &record["value"]["after"]))])
    };
    let expected = [
        json!([s.topic("log"), [{"n": 7}]]),
        json!([s.topic("t"), [{"id": 0, "v": "b"}, {"id": 1, "v": "a"}]]),
    ];
    assert_eq!(Vec::from_iter(preview.output().lines().map(rows)), expected);
}

#[test]
fn status_follows_a_connector_into_a_purge_and_a_reset_gets_it_out() {
    let s = Scenario::on(Mysql::private(&["--binlog-expire-logs-seconds=7200"]), TABLE);
    assert_eq!(status(&s)["state"], "never-run");
    assert_has(&objections(&s, 0), "warn retention", "kept for 7200 s");
    let run = s.start_and_backfill();
    let running = await_state(&s, &run, "streaming");
    assert_eq!(running["position"], s.cluster.executed());
    assert_eq!(
        running["binlog"],
        json!({"retention_seconds": 7200, "retention_known": true, "problem": null})
    );
    assert_eq!((&running["lag_transactions"], &running["lag_bytes"]), (&json!(0), &json!(null)));

    run.stop();
    s.sql("DELETE FROM t; INSERT INTO t VALUES (2, 'b')");
    wait_until("the stream to end", || status(&s)["state"] == "stopped");
    assert!(output_of(&s, "status", &[], 0).contains("2 transactions"));
    s.sql("FLUSH BINARY LOGS; PURGE BINARY LOGS BEFORE now() + INTERVAL 1 DAY");
    assert_eq!(status(&s)["binlog"]["problem"]["code"], "gtids-purged");
    assert_has(&objections(&s, 1), "fail binlog gtids-purged", "rowferry reset");

    let plan = output_of(&s, "reset", &[], 2);
    assert!(plan.contains("send a delete") && !plan.contains("slot"), "{plan}");
    s.spawn().expect_halt("gtids-purged");
    output_of(&s, "reset", &["--yes"], 0);
    s.assert_topic_equals_table("t");
    assert_eq!(status(&s)["drift"], json!([]));
    s.sql("INSERT INTO t VALUES (3, 'c')");
    s.catch_up(&s.start());
    assert_eq!(column(&s.records("t"), "id"), [1, 2, 3]);
}

#[test]
fn retiring_waits_for_a_stop_and_a_yes_and_then_leaves_only_the_data() {
    let s = Scenario::mysql(TABLE);
    let run = s.start_and_backfill();
    await_state(&s, &run, "streaming");
    assert!(
        s.command("retire", &["--yes", "--wait", "0"])
            .expect_halt("slot-unavailable")
            .contains("is running")
    );
    run.stop();
    wait_until("the stream to end", || status(&s)["state"] == "stopped");

    assert!(output_of(&s, "retire", &[], 2).contains(&format!("delete topic {}", s.state_topic())));
    assert_eq!(kafka::topics(&s.name).len(), 4);
    output_of(&s, "retire", &["--yes"], 0);
    assert_eq!(Vec::from_iter(kafka::topics(&s.name).into_keys()), [s.name.clone(), s.topic("t")]);
    assert!(output_of(&s, "retire", &[], 0).contains("nothing to do"));
}

#[test]
fn keys_of_the_usual_types_are_repaired_with_and_without_schemas() {
    for converter in [Converter::Avro, Converter::Json] {
        let mut s = converter.set_on(Scenario::mysql(&format!(
            r#"CREATE TABLE t (a bigint unsigned, b varchar(9), c binary(3), d decimal(6,2), e date, f datetime,
                g datetime(5), h timestamp(3), i time(1), j enum('x', 'y'), k year, v text,
                l bit(9), m json, n point, o set('p'), p float, q blob,
                PRIMARY KEY (b, a, c, d, e, f, g, h, i, j, k));
             INSERT INTO t SELECT g, 'it''s "é"', 0xFF00, -1.5, '2024-02-29', '2024-02-29 10:00:00',
                '2024-02-29 10:00:00.5', '2024-02-29 10:00:00.25', '-01:02:03', 'y', 2000, '',
                5, '[1]', point(1, 2), 'p', 1.1, 0x00 FROM {}"#,
            Mysql::series(1, 3)
        )));
        s.set("bigint.unsigned.handling.mode", "precise");
        let run = s.start_and_backfill();
        assert_equal(&s);
        let damage = "DELETE FROM t WHERE a = 1; UPDATE t SET v = 'new' WHERE a = 2;
                      UPDATE t SET b = upper(b) WHERE a = 3";
        let _run = behind_its_back(&mut s, run, damage);
        let (found, _) = verify(&s, &["--repair"], 0);
        let problems = found.iter().map(|line| line.split(' ').next().unwrap());
        assert_eq!(Vec::from_iter(problems), ["extra", "extra", "missing", "stale"]);
        assert_equal(&s);
    }
}
