//! A new topic of keyed rows can hold its table.

use super::*;

const TABLES: &str = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (v int); CREATE TABLE old (id int PRIMARY KEY);
    INSERT INTO t VALUES (1); INSERT INTO log VALUES (1); INSERT INTO old VALUES (1)";

fn policy(s: &Scenario, table: &str) -> String {
    kafka::topic_setting(&s.topic(table), "cleanup.policy")
}

#[test]
fn a_new_topic_of_keyed_rows_is_compacted_and_keeps_every_change_as_long_as_before() {
    let s = Scenario::new(TABLES);
    kafka::create_topic(&s.topic("old"), 1, &[]);
    let report = output_of(&s, "check", &[], 0);
    assert!(
        report
            .contains(&format!("retention removes old records from topic {}, so", s.topic("old"))),
        "{report}"
    );
    s.start_and_backfill();
    assert_eq!(["t", "log", "old"].map(|table| policy(&s, table)), ["compact", "delete", "delete"]);
    let retention = kafka::topic_setting(&s.topic("old"), "retention.ms");
    for setting in ["min.compaction.lag.ms", "delete.retention.ms"] {
        assert_eq!(kafka::topic_setting(&s.topic("t"), setting), retention);
    }
}

#[test]
fn the_users_policy_and_truncate_records_rule_compaction_out() {
    for (name, value) in
        [("topic.creation.default.cleanup.policy", "delete"), ("skipped.operations", "none")]
    {
        let mut s = Scenario::new(TABLES);
        s.set(name, value).start_and_backfill();
        assert_eq!(policy(&s, "t"), "delete");
    }
}
