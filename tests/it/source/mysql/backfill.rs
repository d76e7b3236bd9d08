//! Paging in the server's order, filters, and tables that come later or have no snapshots.

use serde_json::json;

use crate::harness::backfill::*;
use crate::harness::*;

#[test]
fn any_key_is_paged_in_the_servers_order_and_matches_the_streams() {
    let cases = [
        ("k int", "k", "(1), (2), (10), (100), (-5)"),
        (
            "k bigint unsigned",
            "k",
            "(1), (9223372036854775807), (9223372036854775808), (18446744073709551614), (18446744073709551615)",
        ),
        (
            "k decimal(30,10)",
            "k",
            "(-1.5), (9.999), (10), (12345678901234567890.0000000001), (12345678901234567890.0000000002)",
        ),
        ("k float", "k", "(0.1), (1.1), (1.1000001), (-3e30), (16777216)"),
        ("k double", "k", "(0.1), (0.30000000000000004), (0.3), (1e300), (-1e-300)"),
        ("k varchar(9)", "k", r"('a'), ('B'), ('c\\'), ('it''s'), (''), ('é'), ('😀')"),
        ("k char(5) CHARSET latin1", "k", "('a'), ('Å'), ('z'), ('€'), ('a b')"),
        ("k varchar(9) COLLATE utf8mb4_bin", "k", r"('a'), ('B'), ('a\t'), ('a\0'), ('b')"),
        ("k binary(4)", "k", "(0x00), (0xAB), (0xAB01), (0x5C27), (0xFF)"),
        ("k bit(10)", "k", "(0), (1), (256), (512), (1023)"),
        ("k enum('small', 'medium', 'large', '1', 'a,b')", "k", "(1), (2), (3), (4), (5)"),
        ("k set('z', 'y', 'x')", "k", "(''), ('z'), ('y'), ('z,y'), ('x')"),
        ("k time(2)", "k", "('-838:59:59'), ('-00:00:00.5'), ('0:00'), ('9:00'), ('100:00')"),
        (
            "k timestamp(3)",
            "k",
            "('1999-12-31 23:59:59.999'), ('2000-01-01'), ('2024-02-29 10:00:00.5')",
        ),
        ("k year", "k", "(0), (1901), (2000), (2001), (2155)"),
        ("k text", "k(4)", "('aaaa1'), ('aaab'), ('Aaac long'), ('b'), ('')"),
        (
            "a int, b date, c varchar(3)",
            "b, a DESC, c",
            "(1, '2024-01-02', 'a'), (2, '2024-01-02', 'a'), (2, '2024-01-02', 'B'), (3, '2024-01-02', 'a'), (0, '0999-01-01', 'z')",
        ),
    ];
    let mut s = Scenario::mysql("");
    for (index, (columns, key, rows)) in cases.iter().enumerate() {
        s.sql(&format!(
            "CREATE TABLE t{index} ({columns}, PRIMARY KEY ({key})); INSERT INTO t{index} VALUES {rows};
             ALTER TABLE t{index} ADD n int FIRST"
        ));
    }
    s.set("incremental.snapshot.chunk.size", 2).set("bigint.unsigned.handling.mode", "precise");
    let run = s.start_and_backfill();
    (0..cases.len()).for_each(|index| s.sql(&format!("UPDATE t{index} SET n = 1")));
    s.catch_up(&run);
    for (index, (columns, _, rows)) in cases.iter().enumerate() {
        let records = s.records(&format!("t{index}"));
        let keys = |op| {
            let records = records.iter().filter(|record| record.op() == op);
            let mut keys: Vec<_> = records.map(|record| &record.key_bytes).collect();
            keys.sort();
            keys
        };
        assert_eq!(keys("r").len(), rows.matches('(').count(), "{columns}");
        assert_eq!(keys("r"), keys("u"), "{columns}");
    }
}

#[test]
fn composite_keys_are_divided_and_paged_by_index_without_reading_what_lies_before() {
    let tables = [
        ("kind varchar(9) NOT NULL", "PRIMARY KEY (kind, id)", "g % 2"),
        ("kind enum('b', 'a', 'c') NOT NULL", "PRIMARY KEY (kind, id DESC)", "1 + g % 3"),
        ("kind tinyint unsigned NOT NULL", "PRIMARY KEY (kind, id)", "g % 2 * 255"),
        ("kind binary(16) NOT NULL", "UNIQUE (kind DESC, id)", "unhex(left(sha2(g, 256), 32))"),
    ];
    let mut s = Scenario::on(Mysql::own(), "");
    for (index, (column, key, value)) in tables.iter().enumerate() {
        s.sql(&format!(
            "CREATE TABLE t{index} (id int NOT NULL, {column}, {key});
             INSERT INTO t{index} SELECT g, {value} FROM {}; ANALYZE TABLE t{index}",
            Mysql::series(1, 6000)
        ));
    }
    s.set("incremental.snapshot.chunk.size", 100);
    s.start_and_backfill().stop();

    for index in 0..tables.len() {
        let table = format!("t{index}");
        let visited = s.db.value(&format!(
            "SELECT count_fetch FROM performance_schema.table_io_waits_summary_by_table
             WHERE object_schema = DATABASE() AND object_name = '{table}'"
        ));
        assert!((6000..7000).contains(&visited.parse::<u32>().unwrap()), "{table}: {visited}");
        assert!(ids_read(&s, &table).into_iter().eq(1..=6000));
    }
    let states = kafka::read_text(&s.state_topic());
    let tables = states.iter().filter_map(|state| state.value["tables"].as_array()).flatten();
    let plans =
        tables.filter(|table| table[0][1] == "t3").map(|table| &table[1]["jobs"][0]["plan"]);
    assert!(plans.filter_map(|plan| plan["ranges"].as_array()).any(|ranges| ranges.len() > 1));
}

#[test]
fn names_and_cursors_with_quotes_and_semicolons_stay_text_across_a_restart() {
    let table = "`t``; DROP TABLE kept; --'`";
    let mut s = Scenario::mysql(&format!(
        r#"CREATE TABLE kept (id int PRIMARY KEY);
           CREATE TABLE {table} (`k'``;` varchar(40) PRIMARY KEY, id int, v text);
           INSERT INTO {table} VALUES ('a''); DROP TABLE kept; --', 1, ''), ('b\\', 2, ''), ('c"', 3, 'marker')"#
    ));
    s.set("incremental.snapshot.chunk.size", 1).set("snapshot.max.pending.chunks", 1);
    s.set("field.name.adjustment.mode", "avro").set("schema.name.adjustment.mode", "avro");
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    let topic = "t___DROP_TABLE_kept__--_";
    run.wait_until("a stored cursor", || !s.records(topic).is_empty());
    run.kill();
    database.resume();
    s.start_and_backfill();

    assert_eq!(ids_read(&s, topic), [1, 2, 3]);
    s.sql("SELECT 1 FROM kept");
}

#[test]
fn a_cursor_that_the_server_takes_for_another_value_halts_rather_than_skip_rows() {
    let mut s = Scenario::mysql(
        "CREATE TABLE t (k varchar(9) PRIMARY KEY); INSERT INTO t VALUES ('k1'), ('k2'), ('k3')",
    );
    s.set("incremental.snapshot.chunk.size", 1);
    let database = s.proxy(Server::Mysql);
    database.intercept(|message| {
        let found = memchr::memmem::find(&message.bytes, b"'k1'");
        if let Some(at) = found.filter(|_| message.kind == Kind::QUERY) {
            message.bytes[at + 2] = b'2';
        }
        Verdict::Forward
    });
    assert!(s.spawn().expect_halt("unrepresentable-value").contains("cannot be found again"));
}

#[test]
fn a_filter_can_neither_write_nor_run_a_second_statement() {
    let mut s = Scenario::mysql(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'marker'), (2, '');
         CREATE TABLE signals (id serial PRIMARY KEY, type text, data text); CREATE TABLE kept (id int);
         CREATE FUNCTION grow() RETURNS int DETERMINISTIC BEGIN INSERT INTO kept VALUES (1); RETURN 1; END;
         CREATE VIEW disguised AS SELECT grow() AS id",
    );
    let (name, table) = (s.name.clone(), s.qualified("t"));
    s.sql(&format!("GRANT ALL ON {name}.* TO {name}"));
    s.set("snapshot.mode", "no_data").set("table.include.list", &table);
    s.set("signal.data.collection", format!("{name}.signals"));
    let run = s.start();
    let before_it_runs = [
        format!("true); DELETE FROM {table}; SELECT (true"),
        "true) UNION ALL SELECT 9, 'forged' FROM DUAL WHERE (true".to_owned(),
        format!("{name}.grow()"),
        "get_lock('a', 0)".to_owned(),
        format!("id IN (SELECT id FROM {name}.absent)"),
        format!("{CANARY} = 1"),
    ];
    for filter in &before_it_runs {
        s.command("backfill", &["--table", &table, "--where", filter]).expect_refusal("bad-config");
    }
    let as_it_runs = [
        format!("id IN (SELECT id FROM {name}.disguised)"),
        format!("id + 0 = (SELECT id FROM {table} AS other)"),
        format!("v REGEXP concat(v, '({CANARY}')"),
    ];
    for (id, filter) in (1..).zip(before_it_runs.iter().chain(&as_it_runs)) {
        let data = json!({"data-collections": [table], "additional-conditions": [{"data-collection": table, "filter": filter}]});
        let data = data.to_string().replace('\'', "''");
        s.sql(&format!("INSERT INTO signals VALUES ({id}, 'execute-snapshot', '{data}')"));
        run.wait_for_log(&format!("signal \"{id}\" was refused"));
    }

    assert!(run.is_running() && !run.log().contains("marker"));
    assert_eq!((s.records("t").len(), s.rows("t").len(), s.rows("kept").len()), (0, 2, 0));
}

#[test]
fn a_configured_condition_limits_the_first_load_and_is_checked_before_anything_is_stored() {
    let mut s = Scenario::mysql(FOUR_ROWS);
    let table = s.qualified("t");
    let statement = format!("snapshot.select.statement.overrides.{table}");
    s.set("snapshot.select.statement.overrides", &table);
    s.set(&statement, format!("SELECT * FROM {table} WHERE absent > 1"));
    assert!(s.spawn().expect_refusal("bad-config").contains("column that does not exist"));
    assert!(kafka::topics(&s.name).is_empty());

    s.set(&statement, format!("SELECT * FROM `{}`.`t` WHERE t.id > 2", s.name));
    s.start_and_backfill();
    assert_eq!(ids_read(&s, "t"), [3, 4]);
}

#[test]
fn tables_that_appear_later_or_are_added_to_the_configuration_arrive_whole() {
    let mut s = Scenario::mysql(
        "CREATE TABLE aside (n int PRIMARY KEY); INSERT INTO aside VALUES (1);
         CREATE TABLE aside_too (n int PRIMARY KEY); INSERT INTO aside_too VALUES (1)",
    );
    s.set("column.unprotected.list", s.qualified("renamed") + ".n");
    s.set("table.exclude.list", ".*aside.*").set("table.discovery.interval.ms", 200);
    let run = s.start();
    s.sql(
        "CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1);
         CREATE TABLE log (id int); INSERT INTO log VALUES (1), (1); RENAME TABLE aside_too TO renamed",
    );
    for table in ["later", "log", "renamed"] {
        run.wait_for_log(&format!("backfilled {}", s.qualified(table)));
    }
    s.catch_up(&run);
    run.stop();

    let open = s.connect();
    open.sql("BEGIN; INSERT INTO aside VALUES (2)");
    let run = s.unset("table.exclude.list").start_and_backfill();
    open.sql("COMMIT");
    s.catch_up(&run);
    ["later", "renamed", "aside"].iter().for_each(|table| s.assert_topic_equals_table(table));
    assert_ledger(&s.records("log"), &s.rows("log"));
}

#[test]
fn a_chunk_is_read_by_the_definition_that_its_table_has_then() {
    let mut s = Scenario::mysql(
        "CREATE TABLE t (id int PRIMARY KEY AUTO_INCREMENT, v varchar(9) CHARSET latin1);
         INSERT INTO t (v) VALUES ('é'), ('marker'), ('ü'), ('ß')",
    )
    .without_healing();
    s.set("incremental.snapshot.chunk.size", 1).set("schema.change.policy", "evolve");
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    // Its bytes would still be taken for Latin-1.
    s.sql("ALTER TABLE t MODIFY v varchar(9) CHARSET utf8mb4; INSERT INTO t (v) VALUES ('ñ')");
    database.resume();
    run.wait_for_log("backfill complete");
    s.catch_up(&run);
    s.assert_topic_equals_table("t");
}

#[test]
fn a_table_that_is_dropped_during_its_backfill_is_given_up() {
    let mut s = Scenario::mysql(FOUR_ROWS).without_healing();
    s.set("table.discovery.interval.ms", 200).set("incremental.snapshot.chunk.size", 1);
    s.set("schema.change.policy", "evolve");
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("DROP TABLE t");
    database.resume();
    run.wait_for_log(&format!("drift in table {}", s.qualified("t")));
    run.wait_for_log("backfill complete");
}

#[test]
fn tables_without_snapshots_are_read_under_their_own_lock() {
    let mut s = Scenario::mysql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int) ENGINE MyISAM; INSERT INTO t SELECT g, 0 FROM {};
         CREATE TABLE log (n int) ENGINE MyISAM; INSERT INTO log VALUES (0)",
        Mysql::series(1, 500)
    ));
    s.set("incremental.snapshot.chunk.size", 20);
    s.sql(&format!("REVOKE LOCK TABLES ON {0}.* FROM {0}", s.name));
    let run = s.start();
    run.wait_for_log("may not lock it. To mend it, run: GRANT LOCK TABLES");
    run.stop();
    assert_eq!(s.records("t"), []);

    s.sql(&format!("GRANT LOCK TABLES ON {0}.* TO {0}", s.name));
    let writer = Writer::start(s.connect(), |n| {
        format!(
            "UPDATE t SET n = {n} WHERE id % 97 = {n} % 97; COMMIT; INSERT INTO log VALUES ({n})"
        )
    });
    let run = s.start_and_backfill();
    writer.finish();
    s.catch_up(&run);
    assert_never_goes_back(&s.records("t"));
    s.assert_topic_equals_table("t");
    assert_ledger(&s.records("log"), &s.rows("log"));
}

#[test]
fn a_read_that_is_cut_short_ends_its_statement_and_then_leaves_by_itself() {
    let mut s = Scenario::mysql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, body mediumtext);
         INSERT INTO t SELECT g, repeat('x', 200000) FROM {}",
        Mysql::series(1, 40)
    ));
    let (proxy, (sender, kills)) = (s.proxy(Server::Mysql), std::sync::mpsc::channel());
    proxy.intercept(move |message| {
        if message.kind == Kind::QUERY && message.contains("KILL") {
            let _ = sender.send(String::from_utf8_lossy(&message.bytes).into_owned());
        }
        Verdict::Forward
    });
    let run = s.set("snapshot.max.chunk.bytes", 300_000).start_and_backfill();

    assert_eq!(s.records("t").len(), 40);
    let kills = Vec::from_iter(kills.try_iter());
    assert!(!kills.is_empty());
    for kill in kills {
        let (_, id) = kill.split_once("KILL QUERY ").expect("only a statement is killed");
        let is_gone =
            format!("SELECT COUNT(*) = 0 FROM information_schema.processlist WHERE id = {id}");
        run.wait_until("the session to end", || s.db.holds(&is_gone));
    }
}
