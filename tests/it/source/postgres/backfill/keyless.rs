//! Tables with no key to page by or to drop rows by.

use super::*;

#[test]
fn an_update_that_cannot_be_published_succeeds_and_is_reported_as_drift() {
    let mut s =
        Scenario::new("CREATE TABLE log (n int); INSERT INTO log VALUES (1)").without_healing();
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    run.wait_for_log("public.log is captured insert-only");
    assert!(!run.log().contains("drift"));
    // A connection reports its counts for certain when it ends.
    s.connect().sql("UPDATE log SET n = 2");
    assert!(run.wait_for_log("drift").contains("public.log"));
}

#[test]
fn a_table_that_loses_its_identity_is_made_writable_again() {
    let mut s = Scenario::new("CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL");
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    s.sql("ALTER TABLE log REPLICA IDENTITY DEFAULT");
    run.wait_for_log("insert-only");
    s.sql("INSERT INTO log VALUES (1); UPDATE log SET n = 2");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("log")), "c");
}

#[test]
fn a_table_that_leaves_and_returns_is_not_sent_twice() {
    let mut s =
        Scenario::new("CREATE TABLE log (n int); INSERT INTO log VALUES (1)").without_healing();
    s.start_and_backfill().stop();
    s.set("table.exclude.list", "public.log");
    s.sql("CREATE SCHEMA moves_the_log");
    s.catch_up(&s.start());
    s.unset("table.exclude.list");
    s.start_and_backfill().wait_for_log("drift in table public.log");
    assert_eq!(ops(&s.records("log")), "r");
}
