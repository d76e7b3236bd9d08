//! `check` lists what is wrong and how to mend it, and changes nothing.

use super::*;

/// Each finding with this verdict, as `subject: detail; remedy`.
#[track_caller]
fn findings(s: &Scenario, verdict: &str, code: i32) -> Vec<String> {
    let report: Value = serde_json::from_str(&output_of(s, "check", &["--json"], code)).unwrap();
    assert_eq!(report["ok"], code == 0);
    let text = |finding: &Value| {
        let part = |name: &str| finding[name].as_str().unwrap_or_default().to_owned();
        format!("{}: {}; {}", part("subject"), part("detail"), part("remedy"))
    };
    let all = report["checks"].as_array().unwrap().iter();
    all.filter(|finding| finding["verdict"] == verdict).map(text).collect()
}

#[track_caller]
fn assert_lists(findings: &[String], subject: &str, text: &str) {
    let is_it = |finding: &String| finding.starts_with(subject) && finding.contains(text);
    assert!(findings.iter().any(is_it), "no {subject} finding with {text}: {findings:#?}");
}

#[test]
fn a_sound_set_up_passes_and_nothing_is_created_or_disturbed() {
    let s = Scenario::new(TABLE);
    let passed = findings(&s, "pass", 0);
    for subject in ["database", "tls", "privileges", "slot", "schemas", "transactions", "topics"] {
        assert_lists(&passed, subject, "");
    }
    s.assert_nothing_created();
    assert!(!registry_get("/subjects").to_string().contains(&s.name));

    let run = s.start_and_backfill();
    let reader = s.slot("active_pid");
    assert!(output_of(&s, "check", &[], 0).contains("has the log from the stored position"));
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(s.slot("active_pid"), reader);
}

#[test]
fn warnings_come_with_their_remedies_and_run_logs_them_too() {
    let mut s = Scenario::new(&format!(
        "CREATE TYPE pair AS (a int, b int); CREATE TABLE orders (id int PRIMARY KEY, p pair);
         CREATE TABLE log (v text DEFAULT '{CANARY}'); CREATE UNLOGGED TABLE cache (id int PRIMARY KEY)"
    ));
    s.set("table.include.list", "public.orders,public.log,public.cache,public.ordres");
    let warnings = findings(&s, "warn", 1);
    assert_lists(&warnings, "patterns", "nearest is public.orders");
    assert_lists(&warnings, "tables", r#"ALTER TABLE "public"."log" REPLICA IDENTITY FULL"#);
    assert_lists(&findings(&s, "fail", 1), "tables", r#"ALTER TABLE "public"."cache" SET LOGGED"#);
    assert_lists(&warnings, "keys", "public.log has no key");
    assert_lists(&warnings, "types", "p (pair)");
    assert_lists(&warnings, "retention", "ALTER SYSTEM SET max_slot_wal_keep_size");

    s.start().wait_for_log("`public.ordres` in table.include.list matches nothing");
}

#[test]
fn failures_of_different_servers_are_listed_together() {
    let mut s = Scenario::on(
        Cluster::private(&["wal_level = replica"]),
        r#"CREATE TABLE "a b" (id int PRIMARY KEY); CREATE TABLE a_b (id int PRIMARY KEY)"#,
    );
    let registry = s.closed_proxy(Server::Registry);
    s.set("producer.override.transaction.timeout.ms", i32::MAX);
    kafka::create_topic(&s.state_topic(), 1, &[("cleanup.policy", "delete")]);
    let failures = findings(&s, "fail", 1);
    assert_lists(&failures, "database", "ALTER SYSTEM SET wal_level = logical");
    assert_lists(&failures, "registry", &registry.port().to_string());
    assert_lists(&failures, "names", "would share the topic");
    assert_lists(&failures, "state", "cleanup.policy");
    assert_lists(&failures, "transactions", "transaction.max.timeout.ms");
}

#[test]
fn the_statement_that_it_gives_mends_a_missing_privilege() {
    let s = Scenario::new(TABLE);
    s.sql("REVOKE SELECT ON t FROM CURRENT_USER");
    let failures = findings(&s, "fail", 1);
    s.sql(failures[0].split_once("run: ").unwrap().1);
    assert_eq!(findings(&s, "fail", 0), [""; 0]);
}

#[test]
fn topics_that_kafka_would_refuse_fail() {
    let mut s = Scenario::new("CREATE TABLE t (v int)");
    s.set("topic.creation.default.partitions", 1)
        .set("topic.creation.default.replication.factor", 3);
    assert_lists(&findings(&s, "fail", 1), "topics", &s.topic("t"));
    s.set("topic.creation.default.replication.factor", 1);
    kafka::create_topic(&s.topic("t"), 1, &[("cleanup.policy", "compact")]);
    assert_lists(&findings(&s, "fail", 1), "topics", "is compacted");
}

#[test]
fn it_gates_a_migration_that_the_registry_or_the_connector_would_refuse() {
    let mut s = Scenario::new(TABLE).halting();
    s.start_and_backfill().stop();
    let subject = format!("{}-value", s.topic("t"));
    set_compatibility(&subject, "BACKWARD");
    s.sql("ALTER TABLE t ADD u uuid NOT NULL DEFAULT gen_random_uuid()");
    assert_eq!(findings(&s, "fail", 0), [""; 0]);

    s.sql("ALTER TABLE t ALTER v TYPE int USING 0");
    let failures = findings(&s, "fail", 1);
    assert_lists(&failures, "schemas", "column v changed type");
    assert_lists(&failures, "schemas", &format!("incompatible with subject {subject}"));
    assert_eq!(registry_get(&format!("/subjects/{subject}/versions")).to_string(), "[1]");

    s.set("schema.change.policy", "evolve");
    assert_eq!(findings(&s, "fail", 1).len(), 1);
    s.drop_slot();
    assert_lists(&findings(&s, "fail", 1), "slot", "is gone");
}
