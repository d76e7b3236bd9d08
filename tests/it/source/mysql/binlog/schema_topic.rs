//! The schema-change topic.

use serde_json::Value;

use super::*;

on_stock_and_mariadb!(each_statement_is_written_once_with_the_columns_of_its_time);

/// Each record's statement, with the names of its table's columns.
fn changes(s: &Scenario<Mysql>) -> Vec<(String, String)> {
    let summary = |record: Record| {
        let columns = record.value["tableChanges"][0]["table"]["columns"].as_array().cloned();
        let names = columns.iter().flatten().map(|column| column["name"].as_str().unwrap());
        (record.value["ddl"].as_str().unwrap().to_owned(), Vec::from_iter(names).join(" "))
    };
    kafka::read(&s.name).into_iter().map(summary).collect()
}

#[test]
fn a_server_that_describes_its_rows_has_them_too() {
    each_statement_is_written_once_with_the_columns_of_its_time(Build::WithGtids);
}

fn each_statement_is_written_once_with_the_columns_of_its_time(build: Build) {
    let mut s =
        private_of(build, &[], &format!("{TABLE}; CREATE TABLE other (id int PRIMARY KEY)"));
    s.set("table.include.list", format!("{}.t.*", s.name));
    let mut run = s.start_and_backfill();
    let (mut expected, mut columns) = (Vec::new(), "id".to_owned());
    for round in 0..4 {
        for number in 0..fastrand::u8(1..5) {
            let statement = format!("ALTER TABLE t ADD c{round}{number} int DEFAULT {number}");
            s.sql(&format!("/* tool */ {statement}; ALTER TABLE other ADD c{round}{number} int"));
            columns += &format!(" c{round}{number}");
            expected.push((statement, columns.clone()));
        }
        run.kill();
        if round < 3 {
            run = s.start();
        }
    }
    // The catalog has none of these by the time that they are read.
    s.sql(
        "CREATE TABLE t2 (a int PRIMARY KEY, b longtext); ALTER TABLE t2 ALTER a SET DEFAULT 5;
         CREATE TABLE t3 AS SELECT 1 AS made; RENAME TABLE other TO other2, t2 TO t4;
         DROP TABLE other2, t3; ALTER TABLE t4 DROP b; DROP TABLE t4; INSERT INTO t (id) VALUES (1)",
    );
    let run = s.start();
    s.catch_up(&run);

    let found = changes(&s);
    assert!(found[0].0.starts_with("CREATE TABLE `t` (") && found[0].1 == "id", "{found:?}");
    let (streamed, late) = found[1..].split_at(expected.len());
    assert_eq!(streamed, expected);
    let late_columns = Vec::from_iter(late.iter().map(|it| &it.1));
    assert_eq!(late_columns, ["a b", "a b", "made", "a b", "", "a", ""], "{late:?}");
    assert!(late.iter().all(|it| !it.0.contains("other")), "{late:?}");
    let records = kafka::read(&s.name);
    let renamed = &records[records.len() - 4].value["tableChanges"][0]["table"]["columns"];
    assert_eq!(renamed[0]["defaultValueExpression"], "5");
    assert_eq!(renamed[1]["typeName"], "LONGTEXT");
    assert_eq!(ids(&s), [1]);
}

#[test]
fn no_statement_shows_a_row_or_what_is_hidden() {
    let hidden = "varchar(40) DEFAULT 'hush'";
    let mut s = private(
        &[],
        &format!(
            "CREATE TABLE users (id int PRIMARY KEY, ssn {hidden}); INSERT INTO users (id) VALUES (1);
             CREATE TABLE people (id int PRIMARY KEY, a int); CREATE TABLE plain (id int PRIMARY KEY, n int);
             CREATE TABLE vault (k int PRIMARY KEY, code {hidden})"
        ),
    );
    s.set("column.mask.with.3.chars", format!("{}.users.ssn", s.name));
    s.set("column.exclude.list", format!("{}.people.kind", s.name));
    s.set("table.exclude.list", s.qualified("vault")).set("include.schema.comments", true);
    s.set("column.unprotected.list", format!("{}.people.a", s.name));
    let run = s.start_and_backfill();
    s.sql(
        "ALTER TABLE users RENAME COLUMN ssn TO tax; INSERT INTO users (id) VALUES (2);
         ALTER TABLE users ALTER tax SET DEFAULT 'hush2' /* hush */, COMMENT 'hush';
         ALTER TABLE people ADD kind enum('hush') COMMENT 'hush';
         CREATE TABLE copy LIKE users; RENAME TABLE users TO clients;
         ALTER TABLE clients ADD CHECK (tax <> 'hush3');
         CREATE TABLE vault2 AS SELECT * FROM vault; ALTER TABLE vault ADD more char(4) DEFAULT 'hush';
         RENAME TABLE vault TO safe; ALTER TABLE safe ALTER code SET DEFAULT 'hush4';
         SET binlog_format = STATEMENT; CREATE TABLE made AS SELECT 'hush' AS v; SET binlog_format = ROW;
         ALTER TABLE plain ALTER n SET DEFAULT 7",
    );
    s.catch_up(&run);
    let values = Vec::from_iter(kafka::read(&s.name).into_iter().map(|record| record.value));
    let all = Value::from(values).to_string();
    assert!(!all.contains("hush") && !all.contains("safe"), "{all}");
    let statements = Vec::from_iter(changes(&s).into_iter().map(|it| it.0));
    for shown in
        ["ALTER TABLE people ADD kind enum(?) COMMENT ?", "ALTER TABLE plain ALTER n SET DEFAULT 7"]
    {
        assert!(statements.iter().any(|it| it == shown), "{statements:?}");
    }
}

#[test]
fn a_connector_goes_on_without_a_topic_that_it_cannot_have() {
    let route = "transforms=r transforms.r.type=org.apache.kafka.connect.transforms.RegexRouter";
    for (settings, cause) in [
        (
            "topic.creation.groups=g topic.creation.g.include=NAME topic.creation.g.replication.factor=9".to_owned(),
            "create topic",
        ),
        (format!("{route} transforms.r.regex=.* transforms.r.replacement=NAME.NAME.t"), "is in other use"),
        (
            "transforms=k transforms.k.type=org.apache.kafka.connect.transforms.ExtractField$Key transforms.k.field=id".to_owned(),
            "id",
        ),
    ] {
        let mut s = Scenario::mysql(&format!("{TABLE}; INSERT INTO t VALUES (1)"));
        for setting in settings.replace("NAME", &s.name).split(' ') {
            let (key, value) = setting.split_once('=').unwrap();
            s.set(key, value);
        }
        let check = s.command("check", &[]);
        check.expect_exit(0);
        assert!(check.output().contains("schema changes are not written"), "{}", check.output());
        let run = s.start_and_backfill();
        s.sql("ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 2)");
        s.catch_up(&run);
        let warning = run.wait_for_log("schema changes are not written");
        assert!(warning.contains(cause), "{warning}");
        assert_eq!((ids(&s), kafka::topics(&s.name).get(&s.name)), (vec![1, 2], None));
    }
}

#[test]
fn transforms_neither_show_hidden_literals_nor_put_statements_among_events() {
    let mut s = Scenario::mysql(
        "CREATE TABLE t (id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text,
                         ssn varchar(9) DEFAULT 'hush')",
    );
    let (events, connect) =
        (format!("events_{}", &s.name[5..]), "org.apache.kafka.connect.transforms");
    s.set("transforms", "m").set("transforms.m.type", format!("{connect}.ReplaceField$Value"));
    s.set("transforms.m.exclude", "transaction").start_and_backfill().stop();
    assert!(changes(&s)[0].0.contains("DEFAULT ?"), "{:?}", changes(&s));

    s.set("transforms", "o,r")
        .set("transforms.o.type", "io.debezium.transforms.outbox.EventRouter");
    s.set("transforms.r.type", format!("{connect}.RegexRouter")).set("transforms.r.regex", ".*");
    let run = s.set("transforms.r.replacement", &events).start();
    s.sql("ALTER TABLE t ADD n int");
    assert!(run.wait_for_log("schema changes are not written").contains("is in other use"));
}
