//! Rows that go with a partition or a table stay in the topic, unless the user says otherwise.

use super::*;

on_both!(
    a_dropped_partitions_rows_outlast_every_repair_until_they_are_asked_for,
    a_dropped_tables_rows_stay_when_another_takes_its_name_later,
    the_dropped_rows_of_listed_tables_are_deleted,
    a_truncate_that_the_user_skips_keeps_its_rows,
    a_partition_that_went_while_healing_was_off_outlasts_a_request,
    a_partition_that_went_while_its_table_was_not_captured_is_kept,
    a_dropped_table_is_not_taken_for_replaced_because_its_pass_had_to_wait,
);

/// Has the keys 1 to 30 in three partitions, `p0` to `p2`.
fn partitioned<D: Database>() -> Scenario<D> {
    let mut s = Scenario::on(
        D::shared(),
        D::dialect(
            "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
             CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (11);
             CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (11) TO (21);
             CREATE TABLE p2 PARTITION OF t FOR VALUES FROM (21) TO (99)",
            "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (11),
             PARTITION p1 VALUES LESS THAN (21), PARTITION p2 VALUES LESS THAN (99))",
        ),
    );
    s.sql(&format!("INSERT INTO t SELECT g, g FROM {}", D::series(1, 30)));
    s.set("table.discovery.interval.ms", 300).set("topic.creation.default.partitions", 2);
    s.set("table.include.list", r".*\.t");
    s
}

fn drop_partition<D: Database>() -> &'static str {
    D::dialect("ALTER TABLE t DETACH PARTITION p0", "ALTER TABLE t DROP PARTITION p0")
}

fn a_dropped_partitions_rows_outlast_every_repair_until_they_are_asked_for<D: Database>() {
    let s = partitioned::<D>();
    let run = s.start_and_backfill();
    s.sql(drop_partition::<D>());
    assert_eq!(verified(&s, &["--repair"])["kept"], 10);
    await_state(&s, &run, "t", "equal");
    let emptied = D::dialect("TRUNCATE p1", "ALTER TABLE t TRUNCATE PARTITION p1");
    assert_eq!(healed_after(&s, &run, "t", || s.sql(emptied)), []);
    assert_eq!(state_of(&s, "t")["kept_rows"], 20);
    assert_no_drift(&s, &run);

    run.kill();
    let run = s.start();
    assert_eq!(healed_after(&s, &run, "t", || s.sql("TRUNCATE t")).len(), 2 * 10);
    assert_eq!(healed_after(&s, &run, "t", || heal(&s, "t", &[])), []);
    assert_eq!(verified(&s, &["--repair"])["kept"], 20);
    assert_eq!(healed_after(&s, &run, "t", || heal(&s, "t", &["--delete-kept"])).len(), 2 * 20);
    s.assert_topic_equals_table("t");
    assert_eq!(state_of(&s, "t")["kept_rows"], 0);
    assert_no_drift(&s, &run);
}

fn a_dropped_tables_rows_stay_when_another_takes_its_name_later<D: Database>() {
    let s = filled::<D>(10);
    s.sql("CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)");
    let run = s.start_and_backfill();
    s.sql("DROP TABLE t; DROP TABLE other");
    await_state(&s, &run, "t", "gone");
    let again = "CREATE TABLE t (id int PRIMARY KEY, v int, note varchar(40)); INSERT INTO t VALUES (1, 0, '')";
    healed_after(&s, &run, "t", || s.sql(again));
    assert_eq!(
        (state_of(&s, "t")["kept_rows"].clone(), live_keys(&s.records("t"))),
        (json!(9), 10)
    );

    await_state(&s, &run, "other", "gone");
    heal(&s, "other", &["--delete-kept"]);
    run.wait_until("the deletes", || ops(&s.records("other")) == "rd-");
    assert_no_drift(&s, &run);
}

fn the_dropped_rows_of_listed_tables_are_deleted<D: Database>() {
    let mut s = partitioned::<D>();
    let run = s.set("dropped.rows.delete.list", r".*\.t").start_and_backfill();
    assert_eq!(heals(&s, &run, "t", drop_partition::<D>()), 2 * 10);
    s.sql("DROP TABLE t");
    run.wait_until("the deletes", || live_keys(&s.records("t")) == 0);
    assert_no_drift(&s, &run);
}

fn a_truncate_that_the_user_skips_keeps_its_rows<D: Database>() {
    let mut s = filled::<D>(10);
    let run = s.set("skipped.operations", "t").start_and_backfill();
    assert_eq!(healed_after(&s, &run, "t", || s.sql("TRUNCATE t")), []);
    assert_eq!(state_of(&s, "t")["kept_rows"], 10);
    run.stop();
    let run = s.set("skipped.operations", "d").start();
    s.sql("INSERT INTO t (id) VALUES (20), (21); DELETE FROM t WHERE id = 20");
    assert_eq!(
        healed_after(&s, &run, "t", || s.sql("ALTER TABLE t ADD size int DEFAULT 5")).len(),
        1
    );
    assert_eq!(live_keys(&s.records("t")), 12);
}

#[test]
fn rows_that_go_together_with_a_partition_are_kept_for_a_person_to_judge() {
    let s = partitioned::<Cluster>();
    let run = s.start_and_backfill();
    s.sql("DROP TABLE p0; TRUNCATE t");
    let cause = await_state(&s, &run, "t", "drifted")["cause"].to_string();
    assert!(cause.contains("30 rows") && cause.contains(" --delete-kept`"), "{cause}");
    assert_eq!(live_keys(&s.records("t")), 30);
    heal(&s, "t", &["--delete-kept"]);
    await_state(&s, &run, "t", "equal");
    s.assert_topic_equals_table("t");
}

fn a_partition_that_went_while_healing_was_off_outlasts_a_request<D: Database>() {
    let mut s = partitioned::<D>().without_healing();
    let run = s.start_and_backfill();
    s.sql(drop_partition::<D>());
    await_state(&s, &run, "t", "drifted");
    run.stop();
    let run = s.unset("healing.enabled").start();
    heal(&s, "t", &[]);
    assert_eq!(await_state(&s, &run, "t", "equal")["kept_rows"], 10);
    assert_eq!(s.records("t").len(), 30);
}

fn a_partition_that_went_while_its_table_was_not_captured_is_kept<D: Database>() {
    let mut s = partitioned::<D>();
    s.sql("CREATE TABLE other (id int PRIMARY KEY)");
    s.start_and_backfill().stop();
    let run = s.set("table.include.list", r".*\.other").start();
    s.sql(drop_partition::<D>());
    s.catch_up(&run);
    await_state(&s, &run, "t", "gone");
    run.stop();
    let run = s.set("table.include.list", r".*\.t").start();
    run.wait_until("the rows to be kept", || state_of(&s, "t")["kept_rows"] == 10);
    assert_eq!(live_keys(&s.records("t")), 30);
}

fn a_dropped_table_is_not_taken_for_replaced_because_its_pass_had_to_wait<D: Database>() {
    let s = filled::<D>(10);
    let run = s.start_and_backfill();
    output_of(&s, "backfill", &["--pause"], 0);
    run.wait_until("the pause", || output_of(&s, "status", &[], 0).contains("paused"));
    s.sql("DROP TABLE t");
    run.wait_until("the grace to end", || {
        let stored =
            kafka::read_bytes(&s.state_topic()).into_iter().filter_map(|it| it.value_bytes);
        stored.into_iter().any(|it| String::from_utf8_lossy(&it).contains(r#""absence":"#))
    });
    s.sql("CREATE TABLE t (id int PRIMARY KEY, v int, note varchar(40)); INSERT INTO t VALUES (1, 0, '')");
    s.catch_up(&run);
    output_of(&s, "backfill", &["--resume"], 0);
    assert_eq!(await_state(&s, &run, "t", "equal")["kept_rows"], 9);
}

#[test]
fn a_partition_that_no_discovery_saw_is_kept() {
    let s = partitioned::<Cluster>();
    s.start_and_backfill().stop();
    s.sql("CREATE TABLE p3 PARTITION OF t FOR VALUES FROM (100) TO (200); INSERT INTO t VALUES (100, 0)");
    s.sql("DROP TABLE p3");
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(healed_after(&s, &run, "t", || heal(&s, "t", &[])), []);
    assert_eq!(state_of(&s, "t")["kept_rows"], 1);
}

#[test]
fn kept_rows_outlast_a_time_in_another_topic_and_a_mask_that_misses_them_needs_a_person() {
    let mut s = partitioned::<Cluster>();
    let run = s.start_and_backfill();
    healed_after(&s, &run, "t", || s.sql(drop_partition::<Cluster>()));
    run.stop();
    let name = s.name.clone();
    let run = s.set("topic.prefix", format!("{name}_2")).start();
    run.wait_for_log("equals its topic");
    s.catch_up(&run);
    run.stop();
    let run = s.set("topic.prefix", name).start();
    assert_eq!(await_state(&s, &run, "t", "drifted")["kept_rows"], 10);
    heal(&s, "t", &["--dismiss"]);
    await_state(&s, &run, "t", "equal");
    assert_eq!(s.records("t").len(), 30);

    run.stop();
    let run = s.set("column.exclude.list", "public.t.v").start();
    let cause = await_state(&s, &run, "t", "drifted")["cause"].to_string();
    assert!(cause.contains("the 10 dropped rows") && cause.contains("--delete-kept"), "{cause}");
}

#[test]
fn a_rewrite_of_a_partitioned_tables_keys_drops_nothing() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int, part int, PRIMARY KEY (id, part)) PARTITION BY LIST (part);
         CREATE TABLE p0 PARTITION OF t FOR VALUES IN (0); CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1);
         INSERT INTO t VALUES (1, 0), (2, 1)",
    );
    let run = s.set("table.discovery.interval.ms", 300).start_and_backfill();
    assert_eq!(heals(&s, &run, "t", "ALTER TABLE t ALTER id TYPE int USING id + 100"), 6);
}

#[test]
fn a_repair_leaves_the_rows_of_a_partition_that_came_and_went_unseen() {
    let mut s = partitioned::<Cluster>();
    s.set("table.discovery.interval.ms", 1500);
    let run = s.start_and_backfill();
    s.sql(
        "BEGIN; CREATE TABLE brief PARTITION OF t FOR VALUES FROM (100) TO (200);
         INSERT INTO t VALUES (100, 1), (101, 1); ALTER TABLE t DETACH PARTITION brief; COMMIT",
    );
    s.catch_up(&run);
    let output = output_of(&s, "verify", &["--repair"], 1);
    assert!(output.contains("--table public.t --delete-kept`"), "{output}");
    assert_eq!(live_keys(&s.records("t")), 32);
    assert_eq!(healed_after(&s, &run, "t", || heal(&s, "t", &["--delete-kept"])).len(), 2 * 2);
}
