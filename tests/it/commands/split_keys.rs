//! A topic is equal to its table only if compaction, too, would leave just the table's rows.

use super::verify::{assert_equal, verify};
use crate::harness::*;

on_both!(
    a_row_under_two_key_encodings_is_split_until_its_topic_is_filled_anew,
    a_row_in_two_partitions_is_split,
);

fn scenario<D: Database>(partitions: i32) -> Scenario<D> {
    let s = Scenario::on(
        D::shared(),
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)",
    );
    kafka::create_topic(&s.topic("t"), partitions, &[]);
    s
}

fn a_row_under_two_key_encodings_is_split_until_its_topic_is_filled_anew<D: Database>() {
    let mut s = scenario::<D>(1).without_healing();
    let run = s.set("schema.change.policy", "evolve").start_and_backfill();
    s.sql(D::dialect("ALTER TABLE t ALTER id TYPE bigint", "ALTER TABLE t MODIFY id bigint"));
    s.sql(
        "UPDATE t SET n = 1 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 0)",
    );
    s.catch_up(&run);
    for options in [&[][..], &["--repair"]] {
        let (found, reports) = verify(&s, options, 1);
        assert_eq!(found, [r#"split t {"id":1}"#, r#"split t {"id":2}"#]);
        assert!(reports[0]["result"] == "different" && reports[0]["split"] == 2, "{reports:?}");
        assert!(reports[0]["notes"].to_string().contains("delete the topic"), "{reports:?}");
    }
    run.stop();

    kafka::delete_topic(&s.topic("t"));
    s.sql("INSERT INTO t VALUES (5, 0)");
    let halt = s.spawn().expect_halt("topic-missing");
    let (before, _) = halt.split_once(" to topic.changes.accepted").unwrap();
    let run = s.set("topic.changes.accepted", before.rsplit(' ').next().unwrap()).start();
    s.command("backfill", &["--table", &s.qualified("t")]).expect_exit(0);
    run.wait_until("the old rows", || column(&s.records("t"), "id").contains(&3));
    assert_equal(&s);
}

fn a_row_in_two_partitions_is_split<D: Database>() {
    let s = scenario::<D>(2);
    let _run = s.start_and_backfill();
    assert_equal(&s);
    let record = s.records("t").into_iter().find(|record| record.key["id"] == 2).unwrap();
    let [key, value] = [record.key_bytes, record.value_bytes].map(Option::unwrap);
    kafka::produce_to(&record.topic, 1 - record.partition, &key, &value);
    assert_eq!(verify(&s, &[], 1).0, [r#"split t {"id":2}"#]);
}
