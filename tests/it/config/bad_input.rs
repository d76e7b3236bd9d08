//! A wrong set-up ends the run with one message that gives the remedy, and creates nothing.

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

#[track_caller]
fn assert_refused(s: &Scenario, code: &str, mentions: &[&str]) {
    let run = s.spawn();
    let message = run.expect_refusal(code);
    for text in mentions {
        assert!(message.contains(text), "no {text:?} in {message}");
    }
    assert!(!run.log().contains("retrying"));
    s.assert_nothing_created();
}

#[test]
fn a_wrong_password() {
    let mut s = Scenario::new(TABLE);
    s.set("database.password", format!("wrong-{CANARY}"));
    assert_refused(&s, "auth-failed", &[&s.name, "database.password"]);
}

#[test]
fn no_password() {
    let mut s = Scenario::new(TABLE);
    s.unset("database.password");
    assert_refused(&s, "auth-failed", &["database.password"]);
}

#[test]
fn a_database_that_does_not_exist() {
    let mut s = Scenario::new(TABLE);
    s.set("database.dbname", "absent");
    assert_refused(&s, "bad-config", &["absent", "database.dbname"]);
}

#[test]
fn a_wal_level_below_logical() {
    let s = Scenario::on(Cluster::private(&["wal_level = replica"]), TABLE);
    assert_refused(&s, "source-settings", &["wal_level", "logical"]);
}

#[test]
fn a_role_that_may_not_replicate() {
    let s = Scenario::new(TABLE);
    s.sql(&format!("RESET ROLE; ALTER ROLE {} NOREPLICATION", s.name));
    assert_refused(&s, "permission-denied", &["REPLICATION"]);
}

#[test]
fn a_role_that_may_not_publish_a_table() {
    let s = Scenario::new(&format!("RESET ROLE; {TABLE}; GRANT SELECT ON t TO PUBLIC"));
    assert_refused(&s, "permission-denied", &["publication"]);
}

#[test]
fn a_role_that_may_not_read_a_table() {
    let s = Scenario::new(&format!("{TABLE}; REVOKE SELECT ON t FROM current_user"));
    assert_refused(&s, "permission-denied", &[r#"GRANT SELECT ON "public"."t""#]);
}

#[test]
fn a_registry_url_with_a_wrong_path() {
    let mut s = Scenario::new(TABLE);
    let url = variable("TEST_REGISTRY").replace("/apis/ccompat/v6", "/apis/absent");
    s.set("value.converter.schema.registry.url", url);
    assert_refused(&s, "bad-config", &["registry", "/apis/absent"]);
}

#[test]
fn malformed_bootstrap_servers() {
    let mut s = Scenario::new(TABLE);
    s.bootstrap = "127.0.0.1:port".into();
    assert_refused(&s, "bad-config", &["bootstrap.servers"]);
}

#[test]
fn every_bad_setting_is_listed_at_once() {
    let mut s = Scenario::new(TABLE);
    let settings = [
        ("snapshot.mode", "sometimes"),
        ("table.include.list", "public.(t"),
        ("incremental.snapshot.chunk.size", "0"),
        ("tombstones.on.delete", "perhaps"),
        ("plugin.name", "wal2json"),
        ("value.converter.schema.registry.url", &format!("ftp://user:{CANARY}@127.0.0.1")),
        ("producer.override.acks", "1"),
    ];
    for (key, value) in settings {
        s.set(key, value);
    }
    s.unset("topic.prefix");
    let keys: Vec<_> = settings.iter().map(|setting| setting.0).chain(["topic.prefix"]).collect();
    assert_refused(&s, "bad-config", &keys);
}

#[test]
fn a_file_that_is_missing_or_is_not_json() {
    let s = Scenario::new(TABLE);
    let broken = s.file(&format!("{{\n\"database.password\": \"{CANARY}\"\n\"name\": \"a\"}}"));
    for (file, mention) in [(&broken, "line 3"), (&format!("{broken}.absent"), ".absent")] {
        let run = Process::rowferry(&["run", file, "--bootstrap-servers", &s.bootstrap]);
        assert!(run.expect_refusal("bad-config").contains(mention));
    }
}

#[test]
fn an_unknown_key_only_warns_and_suggests_the_nearest() {
    let mut s = Scenario::new(TABLE);
    s.set("tombstone.on.delete", false).set("database.pasword", CANARY);
    let run = s.start_and_backfill();
    assert!(run.wait_for_log("tombstone.on.delete").contains("tombstones.on.delete"));
    assert!(run.wait_for_log("database.pasword").contains("database.password"));
    s.assert_topic_equals_table("t");
}
