//! Paging follows the server's order, and a row has one key whichever way it arrives.

use super::*;

/// Backfills a table of these keys two rows at a time, and then changes every row.
#[track_caller]
fn assert_pages_and_matches(setup: &str, cases: &[(&str, &str)]) {
    assert_pages_and_matches_on(Cluster::shared(), setup, cases);
}

#[track_caller]
fn assert_pages_and_matches_on(cluster: Cluster, setup: &str, cases: &[(&str, &str)]) {
    let table = |(index, (columns, rows)): (usize, &(&str, &str))| {
        let names: Vec<_> =
            columns.split(", ").map(|column| column.split(' ').next().unwrap()).collect();
        let names = names.join(", ");
        format!(
            "CREATE TABLE t{index} (n int DEFAULT 0, {columns}, PRIMARY KEY ({names}));
             INSERT INTO t{index} ({names}) VALUES {rows};"
        )
    };
    let mut s = Scenario::on(
        cluster,
        &format!("{setup}; {}", cases.iter().enumerate().map(table).collect::<String>()),
    );
    s.set("incremental.snapshot.chunk.size", 2);
    let run = s.start_and_backfill();
    (0..cases.len()).for_each(|index| s.sql(&format!("UPDATE t{index} SET n = 1")));
    s.catch_up(&run);
    for (index, (columns, _)) in cases.iter().enumerate() {
        let records = s.records(&format!("t{index}"));
        let keys = |op| {
            let mut keys: Vec<_> = records
                .iter()
                .filter(|record| record.op() == op)
                .map(|record| &record.key_bytes)
                .collect();
            keys.sort();
            keys
        };
        assert_eq!(
            keys("r").len().to_string(),
            s.db.value(&format!("SELECT count(*) FROM t{index}")),
            "{columns}"
        );
        assert_eq!(keys("r"), keys("u"), "{columns}");
    }
}

#[test]
fn built_in_key_types() {
    assert_pages_and_matches(
        "",
        &[
            ("k int", "(1), (2), (10), (100), (-5)"),
            ("k uuid", "(gen_random_uuid()), (gen_random_uuid()), (gen_random_uuid())"),
            (
                "k timestamptz",
                "('2024-01-01 10:00+05'), ('2024-01-01 06:00Z'), ('0044-03-15 BC'), ('infinity')",
            ),
            ("k char(5)", "('a'), ('a b'), (''), ('b')"),
            ("k text", r"(E'tab\t'), (E'back\\slash'), ('it''s'), ('\N'), (''), ('é')"),
            ("k float8", "(0.1), (0.30000000000000004), (0.3), (1e300), ('-Infinity')"),
            ("k numeric", "(1.0), (1.50), (10), (9.999)"),
            ("k bytea", r"('\x00'), ('\x0000'), ('\x5c'), ('\xff')"),
            ("k inet", "('10.0.0.1'), ('10.0.0.0/8'), ('9.0.0.1'), ('::1')"),
            ("k bit(3)", "('001'), ('010'), ('100')"),
            ("k int[]", "('{1,2}'), ('{10}'), ('{}'), ('{2}')"),
            ("k int4range", "('[1,5)'), ('empty'), ('[10,)'), ('[2,3)')"),
            (
                "a bool, b text, c date",
                "(true, 'a', '2024-01-02'), (true, 'a', '2024-01-01'), (false, 'z', 'epoch'), (true, 'B', 'epoch'), (false, 'a', 'epoch')",
            ),
        ],
    );
}

#[test]
fn key_types_and_orders_that_the_user_defined() {
    assert_pages_and_matches(
        "CREATE SCHEMA aside; CREATE EXTENSION citext SCHEMA aside;
         CREATE TYPE size AS ENUM ('small', 'medium', 'large'); CREATE DOMAIN fit AS size;
         CREATE TYPE pair AS (a int, b text)",
        &[
            ("k size", "('large'), ('small'), ('medium')"),
            ("k fit", "('large'), ('small'), ('medium')"),
            ("k pair", "('(10,a)'), ('(2,b)'), ('(2,a)')"),
            ("k aside.citext", "('a'), ('B'), ('c'), ('D'), ('e')"),
        ],
    );
}

#[test]
fn a_key_under_an_icu_collation() {
    // Not every build of the older versions has ICU.
    let case = (r#"k text COLLATE "en-x-icu""#, "('a'), ('B'), ('c'), ('D'), ('e')");
    assert_pages_and_matches_on(Cluster::newest(&[]), "", &[case]);
}

#[test]
fn composite_keys_are_paged_by_index_without_reading_what_lies_before() {
    let mut s = Scenario::new(
        "CREATE DOMAIN code AS varchar(9);
         CREATE TABLE t (id int, kind code, PRIMARY KEY (kind, id));
         INSERT INTO t SELECT g, g % 2 FROM generate_series(1, 4000) g",
    );
    s.set("incremental.snapshot.chunk.size", 100);
    s.start_and_backfill().stop();

    assert!(ids_read(&s, "t").into_iter().eq(1..=4000));
    let visited = "SELECT seq_tup_read + pg_stat_get_tuples_returned('t_pkey'::regclass) FROM pg_stat_user_tables";
    let others = "SELECT count(*) = 0 FROM pg_stat_activity WHERE usename = current_user";
    wait_until("the readers' counts", || {
        s.db.holds(others) && s.db.holds(&format!("SELECT ({visited}) >= 4000"))
    });
    assert!(s.db.holds(&format!("SELECT ({visited}) < 5000")), "{}", s.db.value(visited));
}

#[test]
fn the_key_is_the_replica_identity_without_its_included_columns() {
    let s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL, extra int);
         CREATE UNIQUE INDEX by_code ON t (code) INCLUDE (extra);
         ALTER TABLE t REPLICA IDENTITY USING INDEX by_code;
         INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)",
    );
    let run = s.start_and_backfill();
    s.sql("DELETE FROM t WHERE id = 1; UPDATE t SET id = 7, extra = 7");
    s.catch_up(&run);

    assert_eq!(s.records("t")[0].key, serde_json::json!({"code": "a"}));
    s.assert_topic_equals_table("t");
}

#[test]
fn names_and_cursors_with_quotes_and_semicolons_stay_text_across_a_restart() {
    let table = r#""t""; DROP TABLE kept; --""#;
    let mut s = Scenario::new(&format!(
        r#"CREATE TABLE kept (id int PRIMARY KEY);
           CREATE TABLE {table} ("k'"";" text PRIMARY KEY, id int, v text);
           INSERT INTO {table} VALUES ('a''); DROP TABLE kept; --', 1, ''), (E'b\\', 2, ''), ('c"', 3, 'marker')"#
    ));
    s.set("incremental.snapshot.chunk.size", 1).set("snapshot.max.pending.chunks", 1);
    s.set("field.name.adjustment.mode", "avro").set("schema.name.adjustment.mode", "avro");
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    let topic = "t___DROP_TABLE_kept__--";
    run.wait_until("a stored cursor", || !s.records(topic).is_empty());
    run.kill();
    database.resume();
    s.start_and_backfill();

    assert_eq!(ids_read(&s, topic), [1, 2, 3]);
    s.sql("SELECT FROM kept");
}
