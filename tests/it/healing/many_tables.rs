//! More tables than one record can list, a migration of them all, and topics that share a pass.

use super::*;

const TABLES: usize = 2000;

on_both!(topics_that_share_a_pass_each_get_their_own_verdict);

fn sessions(s: &Scenario) -> usize {
    let query = "SELECT sessions FROM pg_stat_database WHERE datname = current_database()";
    s.db.value(query).parse().unwrap()
}

/// All have the same keys, so that one topic's record could be taken for another's.
fn topics_that_share_a_pass_each_get_their_own_verdict<D: Database>() {
    let s = filled::<D>(1);
    let tables = Vec::from_iter((0..12).map(|n| (n, format!("u{n:02}"))));
    for (n, table) in &tables {
        s.sql(&format!("CREATE TABLE {table} (id int PRIMARY KEY, v int)"));
        s.sql(&format!("INSERT INTO {table} SELECT g, {n} FROM {}", D::series(1, 1 + n * n)));
    }
    s.sql("CREATE TABLE u04_keyless (v int); INSERT INTO u04_keyless VALUES (1)");
    s.start_and_backfill().stop();
    let (undecodable, is_emptied) = ("u07", |n: i64| n % 3 == 1);
    kafka::produce(&s.topic(undecodable), b"no", b"Avro");
    s.sql("TRUNCATE u04_keyless");
    for (n, table) in tables.iter().filter(|it| is_emptied(it.0)) {
        s.sql(&format!("TRUNCATE {table}; INSERT INTO {table} VALUES ({n}, 0)"));
    }
    output_of(&s, "heal", &["--table", r".*\.u[0-9]+"], 0);

    let run = s.start();
    for (table, cause) in [(undecodable, "cannot be decoded"), ("u04_keyless", "no key")] {
        let found = await_state(&s, &run, table, "drifted")["cause"].to_string();
        assert!(found.contains(cause), "{found}");
    }
    for (n, table) in tables.iter().filter(|it| it.1 != undecodable) {
        await_state(&s, &run, table, "equal");
        s.assert_topic_equals_table(table);
        let deletes = ops(&s.records(table)).matches('d').count() as i64;
        assert_eq!(deletes, if is_emptied(*n) { n * n } else { 0 }, "{table}");
    }
    assert_eq!(status(&s)["drift"].as_array().unwrap().len(), 2);
}

#[test]
fn a_table_that_a_statement_has_changed_goes_ahead_of_those_that_are_only_in_doubt() {
    let mut s = filled::<Mysql>(15);
    let tables = Vec::from_iter((0..20).map(|n| format!("u{n:02}")));
    for table in &tables {
        s.sql(&format!("CREATE TABLE {table} LIKE t; INSERT INTO {table} SELECT * FROM t"));
    }
    s.set("schema.change.policy", "evolve").start_and_backfill().stop();
    let session = s.connect();
    session.sql("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    session.sql("SET SESSION binlog_format = STATEMENT");
    ["t", "u19"].iter().for_each(|it| session.sql(&format!("UPDATE {it} SET v = 0 WHERE id = 1")));
    // So slowly that each table needs a pass of its own.
    let run = s.set("snapshot.max.rows.per.second", 10).start();
    let mending = format!("mending 1 rows of topic {}", s.topic("u19"));
    run.wait_for_log(&mending);
    let proofs = run.log().split(&mending).next().unwrap().matches("equals its topic").count();
    assert!(proofs < tables.len() / 2, "{proofs}");
}

#[test]
fn many_small_tables_are_compared_in_few_passes_though_one_among_them_is_large() {
    const SMALL: usize = 300;
    let mut s = Scenario::new("CREATE TABLE u100_heavy (id int PRIMARY KEY, body text)");
    s.sql("INSERT INTO u100_heavy SELECT g, repeat('x', 500000) FROM generate_series(1, 80) g");
    s.sql(&String::from_iter(
        (0..SMALL).map(|n| format!("CREATE TABLE u{n:03} (id int PRIMARY KEY);")),
    ));
    s.sql("INSERT INTO u000 VALUES (1); INSERT INTO u299 VALUES (1)");
    let run = s.set("table.discovery.interval.ms", 300).start_and_backfill();
    let before = sessions(&s);
    output_of(&s, "heal", &["--table", r".*\.u.*"], 0);
    run.wait_until("every proof", || run.log().matches("equals its topic").count() > SMALL);
    assert!(sessions(&s) - before < SMALL / 3, "{}", sessions(&s) - before);
    let large =
        Vec::from_iter(run.log().lines().filter(|it| it.contains("is large")).map(str::to_owned));
    assert!(matches!(&large[..], [only] if only.contains("u100_heavy")), "{large:?}");
}

#[test]
fn thousands_of_tables_are_stored_in_parts_and_a_migration_of_all_takes_few_passes() {
    let mut s = Scenario::new("");
    let name = |n: usize| format!("t{n}_{}", "x".repeat(50));
    let for_each = |s: &Scenario, statement: &dyn Fn(String) -> String| {
        let statements = Vec::from_iter((0..TABLES).map(name).map(statement));
        statements.chunks(200).for_each(|some| s.sql(&some.join(";")));
    };
    for_each(&s, &|table| format!("CREATE TABLE {table} (v int)"));
    let (plain, renamed) = (name(7), name(1500));
    for table in [&plain, &renamed] {
        s.sql(&format!("ALTER TABLE {table} ADD id serial PRIMARY KEY"));
    }
    s.set("snapshot.mode", "no_data").set("producer.override.max.request.size", 300_000);
    let run = s.start();
    s.sql(&format!("INSERT INTO {plain} VALUES (1); INSERT INTO {renamed} VALUES (1)"));
    s.catch_up(&run);
    run.stop();

    for_each(&s, &|table| format!("ALTER TABLE {table} ADD extra int"));
    s.sql(&format!("ALTER TABLE {renamed} RENAME v TO w"));
    let run = s.start();
    await_state(&s, &run, &renamed, "equal");
    run.wait_until("the marks to go", || {
        !status(&s)["healing"].to_string().contains(r#""healing""#)
    });
    s.assert_topic_equals_table(&renamed);
    assert_eq!(ops(&s.records(&plain)), "c");
    assert!(sessions(&s) < TABLES / 2);
}
