//! The forms that a transaction takes in the binlog.

use serde_json::json;

use super::*;

#[test]
fn partial_json_updates_and_compressed_transactions_arrive_whole() {
    let s = Scenario::mysql(
        "CREATE TABLE t (id int PRIMARY KEY, j json);
         INSERT INTO t VALUES (1, JSON_OBJECT('a', 1, 'pad', REPEAT('x', 500)))",
    );
    let run = s.start_and_backfill();
    s.sql(
        "SET SESSION binlog_row_value_options = 'PARTIAL_JSON';
         UPDATE t SET j = JSON_SET(j, '$.a', 2);
         SET SESSION binlog_transaction_compression = ON;
         INSERT INTO t VALUES (2, JSON_OBJECT('pad', REPEAT('y', 5000)));
         BEGIN; UPDATE t SET j = JSON_SET(j, '$.a', 3) WHERE id = 1; DELETE FROM t WHERE id = 2; COMMIT",
    );
    s.catch_up(&run);

    let records = s.records("t");
    assert_eq!(ops(&records), "rucud-");
    let document = |index: usize| {
        serde_json::from_str::<serde_json::Value>(records[index].after()["j"].as_str().unwrap())
    };
    assert_eq!(document(1).unwrap(), json!({"a": 2, "pad": "x".repeat(500)}));
    assert_eq!(document(2).unwrap(), json!({"pad": "y".repeat(5000)}));
    assert_eq!(document(3).unwrap(), json!({"a": 3, "pad": "x".repeat(500)}));
}

#[test]
fn statements_that_touch_no_rows_pass_and_show_nowhere() {
    let s = Scenario::mysql("CREATE TABLE t (id int PRIMARY KEY, d date DEFAULT (curdate()))")
        .without_healing();
    let run = s.start_and_backfill();
    let user = format!("{}_m", s.name);
    s.sql(&format!(
        "CREATE PROCEDURE p() SELECT id, '{CANARY}' FROM t FOR UPDATE SKIP LOCKED;
         CREATE PROCEDURE q() TRUNCATE t;
         CREATE VIEW v AS SELECT id FROM t; RENAME TABLE v TO w; DROP VIEW w;
         CREATE USER {user} IDENTIFIED BY '{CANARY}-one';
         ALTER USER {user} IDENTIFIED BY '{CANARY}-two' RETAIN CURRENT PASSWORD;
         DROP USER {user};
         CREATE TEMPORARY TABLE t (id int); TRUNCATE t; DROP TEMPORARY TABLE t;
         CREATE INDEX i ON t (d); ANALYZE TABLE t; OPTIMIZE TABLE t;
         SET binlog_rows_query_log_events = ON;
         INSERT /* {CANARY} */ INTO t (id) VALUES (1)"
    ));
    s.catch_up(&run);

    assert_eq!(ids(&s), [1]);
    assert!(!has_drifted(&s, &run, "t"));
    let topics = kafka::topics(&s.topic("")).into_keys();
    assert_eq!(Vec::from_iter(topics), [s.topic("t")]);
}

#[test]
fn a_rollback_undoes_only_the_rows_of_tables_with_transactions() {
    let s =
        Scenario::mysql(&format!("{TABLE}; CREATE TABLE m (id int PRIMARY KEY) ENGINE = MyISAM"));
    let run = s.start_and_backfill();
    s.sql(
        "BEGIN; INSERT INTO m VALUES (1); INSERT INTO t VALUES (1); ROLLBACK;
         BEGIN; INSERT INTO m VALUES (2); INSERT INTO t VALUES (2); SAVEPOINT a;
         INSERT INTO t VALUES (3); ROLLBACK TO a; INSERT INTO t VALUES (4); COMMIT;
         CREATE TABLE copied (PRIMARY KEY (id)) AS SELECT * FROM t",
    );
    assert!(s.db.try_sql("INSERT INTO m VALUES (3), (1), (4)").is_err());
    s.catch_up(&run);

    assert_eq!(ids(&s), [2, 4]);
    assert_eq!(column(&s.records("m"), "id"), [1, 2, 3]);
    s.assert_topic_equals_table("copied");
}

/// A server logs these only where it cannot undo everything, which GTID consistency makes rare.
#[test]
fn rows_that_are_logged_and_then_rolled_back_never_appear() {
    let mut s = Scenario::mysql(TABLE);
    let proxy = s.proxy(Server::Mysql);
    proxy.intercept(|message| {
        if message.kind == QUERY {
            reword(&mut message.bytes, "SAVEPOINT `undo_inner`", "ROLLBACK TO `INNER_ONE`");
            reword(&mut message.bytes, "SAVEPOINT `undo_outer`", "ROLLBACK TO `outer_one`");
        }
        Verdict::Forward
    });
    let run = s.start_and_backfill();
    s.db.transaction(
        "INSERT INTO t VALUES (1); SAVEPOINT outer_one; INSERT INTO t VALUES (2);
         SAVEPOINT inner_one; INSERT INTO t VALUES (3); SAVEPOINT undo_outer;
         INSERT INTO t VALUES (4); SAVEPOINT inner_one; INSERT INTO t VALUES (5);
         SAVEPOINT undo_inner; INSERT INTO t VALUES (6); SAVEPOINT undo_inner;
         INSERT INTO t VALUES (7)",
    );
    s.sql("ALTER TABLE t ENGINE = MyISAM");
    s.catch_up(&run);
    proxy.intercept(|message| {
        if message.kind == QUERY {
            reword(&mut message.bytes, "COMMIT", "ROLLBACK");
        }
        Verdict::Forward
    });
    s.sql("INSERT INTO t VALUES (8)");
    s.catch_up(&run);

    assert_eq!(ids(&s), [1, 4, 7]);
}

#[test]
fn transactions_larger_than_a_packet_and_than_the_room_in_memory_arrive_whole() {
    let mut s = private(&[], "CREATE TABLE t (id int PRIMARY KEY, pad longblob)");
    s.set("column.exclude.list", ".*pad");
    let run = s.start_and_backfill();
    // Random bytes do not shrink, so the compressed event too takes several packets.
    let insert = |first, count| {
        format!(
            "INSERT INTO t SELECT g, AES_ENCRYPT(REPEAT('x', 1000000), g, RANDOM_BYTES(16)) FROM {}",
            Mysql::series(first, first + count - 1)
        )
    };
    s.sql(&format!(
        "INSERT INTO t VALUES (1, REPEAT('x', 17000000));
         SET block_encryption_mode = 'aes-128-cbc'; {};
         XA START 'a'; {}; XA END 'a'; XA PREPARE 'a'; XA COMMIT 'a';
         SET binlog_transaction_compression = ON; {}",
        insert(2, 6),
        insert(8, 6),
        insert(14, 18)
    ));
    s.catch_up(&run);

    assert_eq!(ids(&s), Vec::from_iter(1..32));
}

#[test]
fn a_row_of_the_signal_table_is_a_signal_once() {
    let mut s = Scenario::mysql(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);
         CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32), data varchar(2048))",
    );
    let (table, signals) = (s.qualified("t"), s.qualified("signals"));
    s.set("snapshot.mode", "no_data").set("table.include.list", &table);
    s.set("signal.data.collection", signals);
    let run = s.start();
    let data = json!({"data-collections": [table],
                      "additional-conditions": [{"data-collection": table, "filter": "id = 2"}]});
    s.sql(&format!("INSERT INTO signals VALUES ('one', 'execute-snapshot', '{data}')"));
    run.wait_for_log("backfill complete");
    run.kill();
    let run = s.start();
    s.sql("UPDATE signals SET id = 'two'; INSERT INTO t VALUES (3)");
    s.catch_up(&run);

    assert_eq!((ids(&s), ops(&s.records("t"))), (vec![2, 3], "rc".to_owned()));
    assert!(!run.log().contains("backfilling"));
    assert_eq!(s.records("signals"), []);
}
