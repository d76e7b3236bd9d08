//! What cannot be healed is drift, which a person can always resolve or dismiss.

use super::*;

on_both!(a_keyless_table_that_differs_is_drift_until_it_is_dismissed);

fn a_keyless_table_that_differs_is_drift_until_it_is_dismissed<D: Database>() {
    let s = Scenario::on(D::shared(), "CREATE TABLE t (v int); INSERT INTO t VALUES (1), (1)");
    let run = s.start_and_backfill();
    s.sql("TRUNCATE t");
    let cause = await_state(&s, &run, "t", "drifted")["cause"].to_string();
    assert!(cause.contains("it was truncated") && cause.contains("no key"), "{cause}");
    heal(&s, "t", &["--dismiss"]);
    await_state(&s, &run, "t", "equal");
    assert_eq!((status(&s)["drift"].clone(), ops(&s.records("t"))), (json!([]), "rr".to_owned()));
}

#[test]
fn an_outbox_that_is_emptied_is_left_alone() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text);
         INSERT INTO t VALUES (1, 'order', '1', '{}')",
    );
    let topic = format!("{}.events", s.name);
    s.set("transforms", "outbox")
        .set("transforms.outbox.type", "io.debezium.transforms.outbox.EventRouter");
    let run = s.set("transforms.outbox.route.topic.replacement", &topic).start_and_backfill();
    s.sql("TRUNCATE t");
    run.wait_for_log("healing table");
    s.catch_up(&run);
    await_state(&s, &run, "t", "uncompared");
    assert_eq!(
        (kafka::read_bytes(&topic).len(), &*kafka::topic_setting(&topic, "cleanup.policy")),
        (1, "delete")
    );
    assert_no_drift(&s, &run);
}

#[test]
fn flat_rows_in_a_topic_that_may_be_shared_are_not_deleted() {
    let mut s = filled::<Cluster>(3);
    let (topic, prefix) = (format!("{}_all", s.name), s.name.clone());
    s.set("topic.prefix", prefix).set("transforms", "flat,route");
    s.set("transforms.flat.type", "io.debezium.transforms.ExtractNewRecordState");
    s.set("transforms.route.type", "org.apache.kafka.connect.transforms.RegexRouter");
    let run = s
        .set("transforms.route.regex", ".*")
        .set("transforms.route.replacement", &topic)
        .start_and_backfill();
    s.sql("TRUNCATE t");
    assert!(await_state(&s, &run, "t", "drifted")["cause"].to_string().contains("--sole-writer"));
    assert_eq!(kafka::read_bytes(&topic).len(), 3);
    verified(&s, &["--repair", "--sole-writer"]);
    run.wait_until("the drift to go", || status(&s)["drift"] == json!([]));
}

#[test]
fn with_healing_off_a_change_is_drift_which_a_request_heals_once_it_is_on() {
    let mut s = filled::<Cluster>(3);
    let run = s.set("healing.enabled", false).start_and_backfill();
    s.sql("TRUNCATE t");
    await_state(&s, &run, "t", "drifted");
    assert!(
        s.command("heal", &["--table", "public.t"])
            .expect_refusal("bad-config")
            .contains("healing.enabled")
    );
    run.stop();
    let run = s.unset("healing.enabled").start();
    heal(&s, "t", &[]);
    await_state(&s, &run, "t", "equal");
    s.assert_topic_equals_table("t");
}

#[test]
fn a_small_table_does_not_wait_for_a_large_one() {
    let mut s = filled::<Cluster>(3);
    s.sql("CREATE TABLE large AS SELECT generate_series(1, 60000) id; ALTER TABLE large ADD PRIMARY KEY (id)");
    s.start_and_backfill().stop();
    let run = s.set("snapshot.max.rows.per.second", 100).start();
    // More records than the limit lets rows be read in seconds.
    s.sql(&"UPDATE t SET v = v + 1;".repeat(200));
    heal(&s, "large", &[]);
    run.wait_for_log("healing table");
    heals(&s, &run, "t", "TRUNCATE t");
    assert_eq!(state_of(&s, "large")["state"], "healing");
}

#[test]
fn a_table_of_few_but_large_rows_is_large() {
    let s = filled::<Cluster>(3);
    s.sql("CREATE TABLE heavy (id int PRIMARY KEY, body text)");
    s.sql("INSERT INTO heavy SELECT g, repeat('x', 500000) FROM generate_series(1, 80) g");
    let run = s.start_and_backfill();
    for table in ["heavy", "t"] {
        assert_eq!(healed_after(&s, &run, table, || heal(&s, table, &[])).len(), 0);
    }
    let is_large = |table| run.log().contains(&format!("topic {} is large", s.topic(table)));
    assert_eq!([is_large("heavy"), is_large("t")], [true, false]);
}
