//! An update that leaves a large value unchanged still carries it, and never a later one.

use serde_json::json;

use crate::harness::*;

const MARK: &str = "__debezium_unavailable_value";

/// Row 1 is backfilled, so the stream has never carried its body.
fn with_large_row() -> Scenario {
    Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text);
         ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, 0, repeat('a', 9000))",
    )
}

/// Each new row as its operation, `n`, and the first letter of its body or `?` for the mark.
fn history(s: &Scenario) -> String {
    let step = |record: &Record| {
        let body = record.after()["body"].as_str()?;
        let letter =
            if body == MARK { "?" } else { body.get(..1).filter(|_| body.len() == 9000)? };
        Some(format!("{}{}{letter}", record.op(), record.after()["n"]))
    };
    s.records("t").iter().filter_map(step).collect::<Vec<_>>().join(" ")
}

#[test]
fn values_of_any_type_come_from_the_table_or_the_old_image() {
    let s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int, j jsonb, a int[], b bytea);
         ALTER TABLE t ALTER j SET STORAGE EXTERNAL, ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
         INSERT INTO t SELECT 1, 0, jsonb_agg(g), array_agg(g), repeat('z', 9000)::bytea FROM generate_series(1, 5000) g",
    );
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1");
    s.catch_up(&run);
    s.sql("ALTER TABLE t REPLICA IDENTITY FULL");
    s.sql("UPDATE t SET n = 2");
    s.catch_up(&run);

    let records = s.records("t");
    assert_eq!(ops(&records), "ruu");
    for (n, record) in records.iter().enumerate() {
        let mut expected = records[0].after().clone();
        expected["n"] = json!(n);
        assert!(record.after() == &expected, "record {n} is not whole");
    }
}

#[test]
fn the_mark_is_sent_on_request() {
    let mut s = with_large_row();
    s.set("unchanged.toast.handling", "placeholder");
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1");
    s.catch_up(&run);
    assert_eq!(history(&s), "r0a u1?");
}

/// Makes the changes while the connector is down, so that the table is ahead of the stream.
#[track_caller]
fn assert_backlog_gives(transactions: &[&str], expected: &str) {
    let s = with_large_row();
    s.start_and_backfill().stop();
    transactions.iter().for_each(|transaction| s.sql(transaction));
    let run = s.start();
    s.catch_up(&run);
    run.wait_until("any mending", || {
        !expected.contains('?') || history(&s).matches('r').count() == 2
    });
    assert_eq!(history(&s), expected);
    s.assert_topic_equals_table("t");
}

#[test]
fn a_value_is_followed_through_later_changes_that_leave_it_alone() {
    assert_backlog_gives(
        &["UPDATE t SET n = 1; UPDATE t SET n = 2, id = 7; UPDATE t SET n = 3"],
        "r0a u1a c2a u3a",
    );
    assert_backlog_gives(
        &[
            "UPDATE t SET n = 1; ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 2, body = repeat('b', 9000)",
        ],
        "r0a u1a u2b",
    );
}

#[test]
fn a_value_that_the_stream_has_carried_needs_no_table() {
    assert_backlog_gives(
        &[
            "UPDATE t SET body = repeat('b', 9000)",
            "UPDATE t SET n = 1",
            "UPDATE t SET body = repeat('c', 9000)",
        ],
        "r0a u0b u1b u1c",
    );
}

#[test]
fn a_later_value_is_never_passed_off_as_an_earlier_one() {
    let (update, replace) =
        ("UPDATE t SET n = 1", "UPDATE t SET body = repeat('b', 9000) WHERE id = 1");
    // So far apart that the stream has not seen the second when it completes the first.
    let filler = "INSERT INTO t SELECT g, 0, repeat('f', 900) FROM generate_series(2, 4000) g";
    assert_backlog_gives(&[update, filler, replace], "r0a u1? u1b r1b");
    assert_backlog_gives(&[&format!("{update}; {replace}")], "r0a u1? u1b r1b");
}

#[test]
fn a_bulk_update_is_completed_in_batches() {
    let s = with_large_row();
    s.sql(
        "INSERT INTO t SELECT g, 0, repeat(chr(97 + g % 26), 9000) FROM generate_series(2, 1500) g",
    );
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1");
    s.catch_up(&run);

    assert_eq!(ops(&s.records("t")), "r".repeat(1500) + &"u".repeat(1500));
    s.assert_topic_equals_table("t");
}

#[test]
fn a_backlog_that_takes_many_reads_of_two_tables_gives_each_row_its_own_value() {
    let s = with_large_row();
    s.sql(
        "INSERT INTO t SELECT g, 0, repeat(md5(g::text), 70 + g % 400) FROM generate_series(2, 1200) g;
         CREATE TABLE u (LIKE t INCLUDING ALL);
         INSERT INTO u SELECT id, n, reverse(body) FROM t WHERE id % 3 = 0",
    );
    s.start_and_backfill().stop();
    s.sql(
        "DO $$ BEGIN FOR i IN 1..1200 LOOP
             UPDATE t SET n = i WHERE id = i * 7 % 1200 + 1;
             UPDATE u SET n = i WHERE id = i;
             IF i % 5 < 2 THEN COMMIT; END IF;
         END LOOP; END $$",
    );
    let run = s.start();
    s.catch_up(&run);

    for (table, rows) in [("t", 1200), ("u", 400)] {
        assert_eq!(ops(&s.records(table)), "r".repeat(rows) + &"u".repeat(rows));
        s.assert_topic_equals_table(table);
    }
}

/// Rows 1 to 700, whose bodies differ in size and are all stored apart.
const BODIES: &str = "ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t SELECT g, 0, repeat(md5(g::text), 70 + g % 30) FROM generate_series(1, 700) g";

#[test]
fn a_bulk_update_of_partitions_is_completed_though_each_read_answers_for_few_rows() {
    let s = Scenario::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text) PARTITION BY HASH (id);
         CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1); {BODIES}"
    ));
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1");
    s.catch_up(&run);

    assert_eq!(ops(&s.records("t")), "r".repeat(700) + &"u".repeat(700));
    s.assert_topic_equals_table("t");
}

#[test]
fn a_bulk_update_is_completed_when_no_further_connection_is_allowed() {
    let s =
        Scenario::new(&format!("CREATE TABLE t (id int PRIMARY KEY, n int, body text); {BODIES}"));
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1 WHERE id = 1");
    s.catch_up(&run);
    let limit =
        |count| s.sql(&format!("RESET ROLE; ALTER ROLE {} CONNECTION LIMIT {count}", s.name));
    limit(0);
    s.sql("UPDATE t SET n = 2");
    run.wait_until("the updates", || s.records("t").len() > 1400);
    limit(-1);

    assert_eq!(ops(&s.records("t")), "r".repeat(700) + &"u".repeat(701));
    s.assert_topic_equals_table("t");
}
