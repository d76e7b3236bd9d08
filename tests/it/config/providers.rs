//! Settings that are given by reference work, and their values stay out of the log.

use crate::harness::*;

fn run_with(s: &Scenario, variable: &str, value: &str) -> Process {
    let arguments = ["run", &s.connector_file(), "--bootstrap-servers", &s.bootstrap];
    Process::spawn(Process::rowferry_command().args(arguments).env(variable, value))
}

#[test]
fn settings_come_from_the_environment_and_from_files() {
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let secrets = s.file(&format!("password={CANARY}"));
    s.set("database.password", format!("password-${{file:{secrets}:password}}"));
    s.set("slot.name", "${env:SLOT}");
    let slot = format!("{}_{CANARY}", s.name);
    let run = run_with(&s, "SLOT", &slot);
    run.wait_for_log("backfill complete");
    run.wait_for_log("slot ${env:SLOT}");
    s.assert_topic_equals_table("t");
    assert!(s.db.values("SELECT slot_name FROM pg_replication_slots").contains(&slot));
}

#[test]
fn a_servers_complaint_does_not_show_a_resolved_value() {
    let mut s = Scenario::new("");
    s.set("database.user", "${env:DATABASE_USER}");
    let message = run_with(&s, "DATABASE_USER", CANARY).expect_refusal("auth-failed");
    assert!(message.contains("${env:DATABASE_USER}"), "{message}");
}
