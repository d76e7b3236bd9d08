//! A binlog that does not name its columns, read while the tables have long since changed.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

on_stock_and_mariadb!(
    rows_keep_their_columns_however_many_alters_lie_between,
    each_spelling_of_a_type_reads_as_the_catalog_has_it,
    a_change_outside_the_log_halts_only_if_rows_could_be_misread,
    text_keeps_its_character_set_when_the_default_changes_later,
    a_label_with_a_question_mark_outlives_its_last_row,
);

/// Each type, with values that a wrong sign, character set or label would change.
const TYPES: &[(&str, &str)] = &[
    ("int", "-5"),
    ("int unsigned", "4294967291"),
    ("tinyint unsigned", "200"),
    ("varchar(12)", "'é'"),
    ("varchar(12) CHARSET latin1", "'é€'"),
    ("varchar(12) COLLATE cp1251_bin", "'ж'"),
    ("text CHARACTER SET utf16", "'語'"),
    ("enum('a', 'b')", "'a'"),
    ("enum('b', 'a')", "'a'"),
    ("set('x', 'it''s', 'z')", "'it''s,z'"),
];

/// Statements that change table `t`, whose columns besides `id` and `twin` are these.
fn any_change(random: &mut Rng, columns: &[String], step: i64) -> String {
    let mut column = || random.choice(columns).unwrap().clone();
    let (one, other, anchor) = (column(), column(), column());
    let place =
        random.choice(["", "FIRST", "AFTER id", &format!("AFTER {anchor}")]).unwrap().to_owned();
    let [kind, other_kind] = [0; 2].map(|_| random.choice(TYPES).unwrap().0);
    let charset = random.choice(["latin1", "utf8mb4", "utf8mb3"]).unwrap();
    let clauses = match random.u8(..13) {
        0 | 1 => format!("ADD c{step} {kind} {place}"),
        2 => format!("ADD (c{step} {kind}, d{step} {other_kind}), DROP {one}"),
        3 => format!("MODIFY {one} {kind} {place}"),
        4 => format!("CHANGE {one} {other} {kind} {place}, CHANGE {other} {one} {other_kind}"),
        5 => format!("RENAME COLUMN {one} TO {other}, RENAME COLUMN {other} TO {one}"),
        6 => {
            format!("DROP {one}, ADD {one} {kind} {place}, MODIFY {other} {other_kind} AFTER {one}")
        }
        7 => format!("DEFAULT CHARSET = {charset}, ADD c{step} varchar(12) {place}"),
        8 => format!("CONVERT TO CHARACTER SET {charset}"),
        9 => random
            .choice([
                "DROP PRIMARY KEY",
                "ADD PRIMARY KEY (twin, id)",
                "ADD UNIQUE (twin)",
                "DROP INDEX twin",
            ])
            .unwrap()
            .into(),
        10 => return format!("CREATE UNIQUE INDEX u{step} ON t (id)"),
        11 => {
            return format!(
                "CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho ADD c{step} {kind} {place};
                 RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del"
            );
        }
        _ => {
            return format!(
                "ALTER DATABASE CHARACTER SET {charset}; DROP TABLE t;
                 CREATE TABLE IF NOT EXISTS t (twin int NOT NULL, {one} {kind}, v{step} varchar(12), id int PRIMARY KEY, w{step} {other_kind})"
            );
        }
    };
    format!("ALTER TABLE t {clauses}")
}

fn rows_keep_their_columns_however_many_alters_lie_between(build: Build) {
    let mut s = private_of(build, &[], "CREATE TABLE t (id int PRIMARY KEY, twin int NOT NULL, a int, b int unsigned, c enum('a', 'b'))")
        .without_healing();
    for side in ["key", "value"] {
        s.set(&format!("{side}.converter"), "org.apache.kafka.connect.json.JsonConverter");
        s.set(&format!("{side}.converter.schemas.enable"), false)
            .unset(&format!("{side}.converter.schema.registry.url"));
    }
    // It stops at once, so only the very first commit can have stored the definitions.
    s.set("snapshot.mode", "no_data").start().stop();
    let listed = |what: &str| {
        s.db.values(&format!(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 't' AND {what} ORDER BY 1"
        ))
    };
    let (mut random, mut expected, mut changes) = (Rng::with_seed(build as u64), Vec::new(), 0);
    for step in 1..=120 {
        let columns = listed("column_name NOT IN ('id', 'twin')");
        let change = any_change(&mut random, &columns, step);
        changes += usize::from(s.db.try_sql(&change).is_ok());
        s.sql(&format!("BEGIN; INSERT INTO t (id, twin) VALUES ({step}, -{step})"));
        for column in listed("column_name NOT IN ('id', 'twin')") {
            let mut values = Vec::from_iter(TYPES.iter().map(|it| it.1));
            random.shuffle(&mut values);
            assert!(
                values
                    .iter()
                    .any(|value| s.db.try_sql(&format!("UPDATE t SET {column} = {value}")).is_ok())
            );
        }
        expected.push((s.rows("t").remove(0), listed("column_key = 'PRI'")));
        s.sql("DELETE FROM t; COMMIT");
        // What is stored here has to serve the next start.
        if step % 40 == 0 {
            let run = s.start();
            s.catch_up(&run);
            run.kill();
        }
    }
    assert!(changes > 70, "{changes}");
    let deletes = kafka::read_text(&s.topic("t")).into_iter().filter(|record| record.op() == "d");
    let found = Vec::from_iter(deletes.map(|record| {
        let mut key =
            Vec::from_iter(record.key.as_object().into_iter().flat_map(|it| it.keys().cloned()));
        key.sort();
        (record.value["before"].clone(), key)
    }));
    // A new keyless table's backfill stands in for its changes.
    expected.retain(|it| !it.1.is_empty() || found.iter().any(|sent| sent.0["id"] == it.0["id"]));
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
}

fn each_spelling_of_a_type_reads_as_the_catalog_has_it(build: Build) {
    let columns = [
        ("serial", "7"),
        ("bool", "1"),
        ("int1 zerofill", "200"),
        ("middleint(4) unsigned", "16000000"),
        ("int8 signed", "-1"),
        ("numeric", "5"),
        ("fixed(7)", "5"),
        ("dec(6, 2) unsigned DEFAULT 1.5", "1.25"),
        ("float(30)", "1.1"),
        ("float4", "1.1"),
        ("real", "1.1"),
        ("double precision(8, 2)", "1.5"),
        ("bit", "1"),
        ("bit(11)", "1025"),
        ("year", "2024"),
        ("time(3)", "'-01:02:03.5'"),
        (
            "datetime(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)",
            "'2024-01-02 03:04:05.6'",
        ),
        ("timestamp NULL", "'2024-01-02 03:04:05'"),
        ("character", "'é'"),
        ("national char varying(4)", "'é'"),
        ("nchar(3)", "'é'"),
        ("char(3) byte", "'a'"),
        ("char(3) ascii", "'é'"),
        ("varchar(3) unicode", "'é'"),
        ("varchar(300) binary", "'é'"),
        ("varchar(3) CHARACTER SET binary", "'é'"),
        ("varchar(3) CHARSET 'utf8' COMMENT 'first, unsigned'", "'é'"),
        ("binary", "'a'"),
        ("long varchar", "'é'"),
        ("long varbinary", "'é'"),
        ("text(10)", "'é'"),
        ("blob(70000)", "'é'"),
        ("json", "'[1]'"),
        (r#"enum('a\\b ', "q""", '😀') CHARSET utf8mb4"#, "3"),
        ("point", "POINT(1, 2)"),
        ("multipoint", "NULL"),
        ("int AS (c1 + 1) STORED", "DEFAULT"),
        ("int INVISIBLE CHECK (c37 IS NOT NULL)", "1"),
    ];
    let s = private_of(build, &[], TABLE).without_healing();
    s.start_and_backfill().stop();
    let names = Vec::from_iter((0..columns.len()).map(|index| format!("c{index}")));
    let declared =
        Vec::from_iter(names.iter().zip(columns).map(|(name, (kind, _))| format!("{name} {kind}")));
    let declared = declared.join(", ");
    let (names, values) = (names.join(", "), columns.map(|it| it.1).join(", "));
    for table in ["behind", "present"] {
        s.sql(&format!("CREATE TABLE {table} ({declared}) CHARSET cp1250; INSERT INTO {table} ({names}) VALUES ({values})"));
    }
    s.sql("ALTER TABLE behind ADD later int");
    let run = s.start();
    s.catch_up(&run);
    let [behind, present] = ["behind", "present"].map(|table| s.records(table).remove(0));
    assert_eq!(
        (behind.op(), &behind.key, behind.after()),
        ("c", &json!({"c0": 7}), present.after())
    );
    assert_eq!((&present.after()["c33"], &present.after()["c22"]), (&json!("😀"), &json!("é")));
    assert!(
        crate::commands::output_of(&s, "verify", &["--table", &s.qualified("present")], 0)
            .contains("equal")
    );
}

fn a_change_outside_the_log_halts_only_if_rows_could_be_misread(build: Build) {
    let s = private_of(
        build,
        &[],
        "CREATE TABLE t (id int PRIMARY KEY, a int, b int, e enum('why?', '😀', '🙂'), s set('x', '😀')) COLLATE utf8mb4_bin",
    );
    let unlogged = |sql: &str| {
        s.sql(&format!("SET sql_log_bin = 0; ALTER TABLE t {sql}; SET sql_log_bin = 1"))
    };
    let last = |run: &Process| {
        s.catch_up(run);
        s.records("t").pop().unwrap().after().clone()
    };
    // The catalog shows each emoji as a question mark.
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1, 1, 2, 'why?', 'x'), (2, 1, 2, '🙂', 'x,😀')");
    assert_eq!(last(&run), json!({"id": 2, "a": 1, "b": 2, "e": "🙂", "s": "x,😀"}));
    unlogged("ADD c int FIRST");
    s.sql("INSERT INTO t (id, a, b, c) VALUES (3, 1, 2, 3)");
    assert_eq!(
        last(&run),
        json!({"c": 3, "id": 3, "a": 1, "b": 2, "e": Value::Null, "s": Value::Null})
    );
    run.stop();

    // Neither a logged statement before it nor a mark for another reason lets it pass.
    s.sql("CREATE INDEX i ON t (a); SET binlog_format = STATEMENT; UPDATE t SET c = 4; SET binlog_format = ROW");
    s.sql("INSERT INTO t (id, a, b) VALUES (4, 1, 2)");
    unlogged("RENAME COLUMN a TO b, RENAME COLUMN b TO a");
    s.sql("INSERT INTO t (id, a, b) VALUES (5, 1, 2)");
    let message = s.spawn().expect_halt("columns-unknown");
    assert!(message.contains("in transaction ") && !message.contains('#'), "{message}");
    assert_eq!(ids(&s), [1, 2, 3]);
    accept(&s, "t");
    let run = s.start();
    run.wait_for_log("equals its topic");
    s.sql("INSERT INTO t (id, a, b) VALUES (6, 1, 2)");
    s.catch_up(&run);
    s.assert_topic_equals_table("t");
}

fn text_keeps_its_character_set_when_the_default_changes_later(build: Build) {
    let s = private_of(build, &[], "CREATE TABLE t (id int PRIMARY KEY, v text) CHARSET latin1");
    s.start_and_backfill().stop();
    s.sql(
        "INSERT INTO t VALUES (1, 'é'); ALTER TABLE t MODIFY v text COMMENT 'x'; INSERT INTO t VALUES (2, 'é');
         ALTER TABLE t DEFAULT CHARSET utf8mb4",
    );
    let run = s.start();
    s.catch_up(&run);
    let created = s.records("t").into_iter().filter(|record| record.op() == "c");
    assert_eq!(Vec::from_iter(created.map(|it| it.after()["v"].clone())), ["é", "é"]);
}

fn a_label_with_a_question_mark_outlives_its_last_row(build: Build) {
    let s = private_of(
        build,
        &[],
        "CREATE TABLE t (id int PRIMARY KEY, e enum('y', '?'), s set('y', 'n?')); INSERT INTO t VALUES (1, '?', 'y,n?')",
    );
    s.start_and_backfill().stop();
    s.sql("UPDATE t SET e = 'y', s = ''");
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(s.records("t")[1].value["before"], json!({"id": 1, "e": "?", "s": "y,n?"}));
}
