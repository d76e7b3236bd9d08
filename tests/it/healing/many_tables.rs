//! More tables than one record can list, and a migration of them all.

use super::*;

const TABLES: usize = 2000;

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
    let sessions = "SELECT sessions FROM pg_stat_database WHERE datname = current_database()";
    assert!(s.db.value(sessions).parse::<usize>().unwrap() < TABLES / 2);
}
