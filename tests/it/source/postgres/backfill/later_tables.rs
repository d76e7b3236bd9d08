//! Tables that come to be captured after the first start.

use super::*;

const TWO_TABLES: &str = "CREATE TABLE t (id int PRIMARY KEY);
    CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)";

#[test]
fn a_new_table_that_matches_is_published_and_backfilled_whatever_the_snapshot_mode() {
    for mode in ["initial", "no_data"] {
        let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY)");
        s.set("snapshot.mode", mode).set("table.discovery.interval.ms", 200);
        let run = s.start();
        s.sql(
            "CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1);
             CREATE TABLE log (id int); INSERT INTO log VALUES (1)",
        );
        run.wait_for_log("backfilled public.later");
        run.wait_for_log("backfilled public.log");
        s.sql("INSERT INTO later VALUES (2); INSERT INTO log VALUES (2)");
        s.catch_up(&run);
        assert_eq!([ops(&s.records("later")), ops(&s.records("log"))], ["rc", "rc"]);
    }
}

#[test]
fn a_table_added_to_the_config_waits_for_the_transaction_that_was_writing_to_it() {
    let mut s = Scenario::on(Cluster::private(&[]), TWO_TABLES);
    s.set("table.include.list", "public.t");
    s.start_and_backfill().stop();
    let open = s.connect();
    open.sql("BEGIN; INSERT INTO later VALUES (2)");

    s.set("table.include.list", "public.t,public.later");
    let run = s.start();
    run.wait_until("the backfill to wait or end", || {
        run.log().contains("waits for transactions") || run.log().contains("backfill complete")
    });
    open.sql("COMMIT");
    run.wait_for_log("backfill complete");
    s.catch_up(&run);
    s.assert_topic_equals_table("later");
}

#[test]
fn a_keyless_table_that_the_stream_finds_first_gives_each_row_once() {
    let mut s = Scenario::new("RESET ROLE; CREATE PUBLICATION dbz_publication FOR ALL TABLES");
    s.set("table.discovery.interval.ms", 600_000);
    let run = s.start();
    s.connect().sql("CREATE TABLE log (n int); INSERT INTO log VALUES (1), (1)");
    run.wait_for_log("backfill complete");
    assert_ledger(&s.records("log"), &s.rows("log"));
}

#[test]
fn a_table_that_was_out_of_the_publication_for_a_time_is_reported_and_read_again() {
    let mut s = Scenario::new(TWO_TABLES).without_healing();
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    s.sql("ALTER PUBLICATION dbz_publication DROP TABLE later; INSERT INTO later VALUES (2)");
    run.wait_for_log("drift in table public.later");
    wait_for_nth(&run, 2, "backfill complete");
    s.assert_topic_equals_table("later");
}

#[test]
fn a_table_that_is_dropped_during_its_backfill_is_given_up() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'marker'), (2, '')",
    )
    .without_healing();
    s.set("table.discovery.interval.ms", 200).set("incremental.snapshot.chunk.size", 1);
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("DROP TABLE t");
    database.resume();
    run.wait_for_log("drift in table public.t: it was dropped");
    run.wait_for_log("backfill complete");
}

#[test]
fn a_table_that_appears_while_the_slot_is_being_made_is_not_taken_for_an_old_one() {
    let mut s = Scenario::on(Cluster::private(&[]), "CREATE TABLE t (id int PRIMARY KEY)");
    s.set("snapshot.mode", "no_data");
    let open = s.connect();
    open.sql("BEGIN; INSERT INTO t VALUES (1)");
    let run = s.spawn();
    run.wait_for_log("creating slot");
    s.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)");
    open.sql("COMMIT");
    run.wait_for_log("backfill complete");
    s.assert_topic_equals_table("later");
}

#[test]
fn what_is_done_and_undone_while_the_connector_is_down_is_noticed() {
    let s = Scenario::new(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT;
         CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE quiet (id int PRIMARY KEY); INSERT INTO quiet VALUES (1);
         RESET ROLE; CREATE PUBLICATION dbz_publication FOR ALL TABLES WITH (publish_via_partition_root)",
    ).without_healing();
    s.start_and_backfill().stop();
    s.sql("ALTER TABLE p DETACH PARTITION p1; INSERT INTO p1 VALUES (1); ALTER TABLE p ATTACH PARTITION p1 DEFAULT");
    s.sql("ALTER TABLE t SET UNLOGGED; INSERT INTO t VALUES (1); ALTER TABLE t SET LOGGED");
    s.sql("ALTER TABLE quiet ADD n int DEFAULT 5; ALTER TABLE quiet ALTER n DROP DEFAULT");
    s.sql("ALTER PUBLICATION dbz_publication SET (publish = 'insert')");
    s.sql("ALTER PUBLICATION dbz_publication SET (publish = 'insert, update, delete, truncate')");
    let run = s.start_and_backfill();
    for drift in [
        "p: a partition was detached",
        "t: it was rewritten",
        "quiet: existing rows gained",
        "t: the options",
    ] {
        run.wait_for_log(&format!("drift in table public.{drift}"));
    }
    // The stream may ask for this repair only after the other tables' backfill has ended.
    run.wait_until("the row", || !s.records("p").is_empty());
    s.assert_topic_equals_table("p");
}
