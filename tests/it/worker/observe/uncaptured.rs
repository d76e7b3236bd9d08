//! A selected table that does not flow whole is named wherever an operator looks.

use super::*;
use crate::commands::{output_of, status};

fn serve<D: Database>(s: &mut Scenario<D>) -> Served {
    s.set("table.discovery.interval.ms", 200);
    let served = Served::start(s, "");
    served.run.wait_for_log("streaming");
    served
}

/// Exactly these tables are named, each with a cause and a remedy that have the given texts, and
/// table `t` flows all the same. Gives the remedies.
#[track_caller]
fn assert_named<D: Database>(
    s: &Scenario<D>,
    served: &Served,
    expected: &[(&str, &str, &str)],
) -> Vec<String> {
    let run = &served.run;
    let health = served.wait_for_health("the tables to be named", |health| {
        health["state"] == "streaming"
            && health["uncaptured_tables"].as_u64().is_none_or(|n| n >= expected.len() as u64)
    });
    assert_eq!(health["uncaptured_tables"], expected.len(), "{health}");
    assert_eq!(served.metric("uncaptured_tables", ""), Some(expected.len() as f64));
    run.wait_until("the status", || status(s)["uncaptured"] == health["uncaptured"]);
    run.wait_until("the backfill", || !s.records("t").is_empty());
    s.sql("UPDATE t SET id = id + 1");
    s.catch_up(run);
    s.assert_topic_equals_table("t");

    let reports = [("status", 0), ("check", 1), ("verify", 1)];
    let reports = reports.map(|(command, code)| output_of(s, command, &[], code));
    let named = health["uncaptured"].as_array().unwrap();
    let remedy_of = |&(table, cause, remedy): &(&str, &str, &str)| {
        let table = s.qualified(table);
        let entry = named.iter().find(|it| it["table"] == table).expect(&table);
        assert_eq!(served.metric("table_uncaptured", &format!("\"{table}\"")), Some(1.0));
        for (part, text) in [("cause", cause), ("remedy", remedy)] {
            let said = entry[part].as_str().unwrap();
            assert!(said.contains(text), "{entry}");
            reports.iter().for_each(|it| assert!(it.contains(said), "no {said} in {it}"));
        }
        entry["remedy"].as_str().unwrap().to_owned()
    };
    expected.iter().map(remedy_of).collect()
}

/// These tables come to be captured whole, and nothing is named any more.
#[track_caller]
fn assert_mended<D: Database>(s: &Scenario<D>, served: &Served, tables: &[&str]) {
    served.wait_for_health("no table to be named", |health| health["uncaptured_tables"] == 0);
    for table in tables {
        served.run.wait_until("its row", || !s.records(table).is_empty());
        s.assert_topic_equals_table(table);
    }
    assert_eq!(served.metric("table_uncaptured", ""), None);
    served.run.wait_until("the status", || status(s)["uncaptured"] == serde_json::json!([]));
    output_of(s, "check", &[], 0);
    output_of(s, "verify", &[], 0);
}

/// Runs the statements of a remedy as a superuser.
fn follow<D: Database>(s: &Scenario<D>, remedy: &str) {
    let statements = remedy.split_once("run: ").unwrap().1.split("; or ").next().unwrap();
    s.connect().sql(&format!("{}{statements}", D::dialect("RESET ROLE; ", "")));
}

fn as_superuser(s: &Scenario, sql: &str) {
    s.cluster.connect(&s.name).sql(sql);
}

#[test]
fn a_table_of_another_role_is_named_until_its_remedy_is_followed() {
    let mut s = Scenario::new(TABLE);
    let create =
        |name| format!("CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)");
    as_superuser(&s, &create("early"));
    let served = serve(&mut s);
    as_superuser(&s, &create("late"));
    let expected = ["early", "late"].map(|table| (table, "does not own it", "ADD TABLE"));
    assert_named(&s, &served, &expected).iter().for_each(|remedy| follow(&s, remedy));
    assert_mended(&s, &served, &["early", "late"]);
}

on_both!(a_table_that_cannot_be_read_is_named_and_halts_no_other);

fn a_table_that_cannot_be_read_is_named_and_halts_no_other<D: Database>() {
    let mut s = Scenario::on(D::shared(), TABLE);
    let name = s.name.clone();
    s.sql("CREATE TABLE closed (id int PRIMARY KEY); INSERT INTO closed VALUES (1)");
    s.sql(&D::dialect(
        format!("REVOKE SELECT ON closed FROM {name}"),
        format!(
            "REVOKE SELECT ON {name}.* FROM {name};
             GRANT SELECT ON t TO {name}; GRANT INSERT ON closed TO {name}"
        ),
    ));
    let served = serve(&mut s);
    follow(&s, &assert_named(&s, &served, &[("closed", "may not read", "GRANT SELECT")])[0]);
    assert_mended(&s, &served, &["closed"]);
}

#[test]
fn tables_whose_rows_lie_elsewhere_are_named() {
    let mut s = Scenario::new(TABLE);
    s.sql(
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE SCHEMA chunks;
         CREATE TABLE chunks.one (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO chunks.one VALUES (1);
         CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY); INSERT INTO scratch VALUES (1);
         CREATE TABLE sharded (shard int PRIMARY KEY);
         CREATE TABLE mixed (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE UNLOGGED TABLE mixed_rest PARTITION OF mixed DEFAULT;
         CREATE TABLE spread (site int) PARTITION BY LIST (site);
         CREATE TABLE spread_here PARTITION OF spread FOR VALUES IN (1)",
    );
    // The wrapper has no handler, so it connects to nothing. Citus is known by its catalog.
    as_superuser(
        &s,
        "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER afar FOREIGN DATA WRAPPER nothing;
         CREATE FOREIGN TABLE spread_afar PARTITION OF spread FOR VALUES IN (2) SERVER afar;
         SET allow_system_table_mods = on;
         CREATE TABLE pg_catalog.pg_dist_partition AS SELECT 'sharded'::regclass AS logicalrelid;
         GRANT SELECT ON pg_catalog.pg_dist_partition TO PUBLIC",
    );
    s.set("schema.include.list", "public").set("publish.via.inheritance.root", false);
    let served = serve(&mut s);
    let expected = [
        ("parent", "chunks.one, which inherits from it", "select the tables that inherit"),
        ("scratch", "it is unlogged", "SET LOGGED"),
        ("sharded", "Citus", "table.exclude.list"),
        ("mixed", "public.mixed_rest is unlogged", "SET LOGGED"),
        ("spread", "public.spread_afar is a foreign table", "detach"),
    ];
    assert_named(&s, &served, &expected);
    served.run.wait_for_log("public.spread has a foreign partition, and cannot be read");
    assert!(!served.run.log().contains("retrying"), "{}", served.run.log());

    served.run.stop();
    s.sql("ALTER TABLE scratch SET LOGGED; ALTER TABLE mixed_rest SET LOGGED");
    s.set("schema.include.list", "public,chunks");
    s.set("table.exclude.list", "public.sharded,public.spread.*");
    let served = serve(&mut s);
    assert_mended(&s, &served, &["chunks.one", "scratch"]);
}

#[test]
fn a_table_that_a_fixed_publication_leaves_out_is_named() {
    let mut s = Scenario::new(TABLE);
    s.sql(
        "CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1);
         CREATE PUBLICATION dbz_publication FOR TABLE t",
    );
    s.set("publication.autocreate.mode", "disabled");
    let served = serve(&mut s);
    let remedies = assert_named(&s, &served, &[("other", "not in the publication", "ADD TABLE")]);
    assert!(output_of(&s, "verify", &["--table", "public.other"], 1).contains(&remedies[0]));
    output_of(&s, "verify", &["--table", "public.t"], 0);
    follow(&s, &remedies[0]);
    assert_mended(&s, &served, &["other"]);
}

const WITHOUT_TRUNCATES: &str =
    "CREATE PUBLICATION dbz_publication FOR TABLE t WITH (publish = 'insert, update, delete')";

#[test]
fn a_publication_without_truncates_is_named_if_their_records_are_wanted() {
    let mut s = Scenario::new(&format!("{TABLE}; {WITHOUT_TRUNCATES}"));
    s.set("skipped.operations", "none");
    let served = serve(&mut s);
    follow(
        &s,
        &assert_named(&s, &served, &[("t", "leaves out truncates", "ALTER PUBLICATION")])[0],
    );
    assert_mended(&s, &served, &[]);
    s.sql("TRUNCATE t");
    s.catch_up(&served.run);
    assert!(ops(&s.records("t")).ends_with('t'));
}

#[test]
fn a_truncate_that_its_publication_leaves_out_shows_as_drift() {
    for is_down in [false, true] {
        let mut s = Scenario::new(&format!("{TABLE}; {WITHOUT_TRUNCATES}")).without_healing();
        assert!(output_of(&s, "check", &[], 0).contains("leaves out truncates"));
        let mut served = serve(&mut s);
        served.run.wait_for_log("backfill complete");
        assert_eq!(status(&s)["drift"], serde_json::json!([]));
        if is_down {
            served.run.stop();
        }
        s.sql("TRUNCATE t");
        if is_down {
            served = serve(&mut s);
        }
        let drift = served.run.wait_for("drift", || status(&s)["drift"].get(0).cloned());
        assert_eq!(drift["table"], "public.t");
        assert!(drift["cause"].as_str().unwrap().contains("truncated"), "{drift}");
    }
}
