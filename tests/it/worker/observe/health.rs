//! A connector that gets nowhere says so, with the cause and since when.

use super::*;
use crate::commands::{output_of, status};

fn cause(health: &Value) -> &str {
    health["cause"].as_str().unwrap_or_default()
}

#[track_caller]
fn streaming(s: &Scenario) -> Served {
    let served = Served::start(s, "");
    served.run.wait_for_log("backfill complete");
    served.wait_for_health("streaming", |health| health["state"] == "streaming");
    served
}

#[track_caller]
fn assert_recovers(s: &Scenario, served: &Served) {
    s.catch_up(&served.run);
    let health = served.wait_for_health("recovery", |health| health["state"] == "streaming");
    assert_eq!(health["cause"], Value::Null);
    assert_eq!(ops(&s.records("t")), "rc");
}

#[test]
fn a_hanging_registry_shows_while_the_call_lasts_and_then_as_a_retry() {
    let mut s = Scenario::new(TABLE);
    let proxy = s.proxy(Server::Registry);
    let served = streaming(&s);
    proxy.hang();
    s.sql(&format!("ALTER TABLE t ADD note text; INSERT INTO t VALUES (2, '{CANARY}')"));
    let after_the_row = s.position();

    let stalled = served.wait_for_health("a cause", |h| cause(h).contains("schema registry"));
    assert_eq!(stalled["state"], "stalled");
    let retrying = served.wait_for_health("a retry", |health| health["state"] == "retrying");
    assert!(cause(&retrying).contains("schema registry"));
    assert_eq!(retrying["since_millis"], stalled["since_millis"]);
    assert_eq!(served.metric("connector_state", "retrying"), Some(1.0));
    assert!(served.metric("retries_total", "") >= Some(1.0));
    assert!(served.metric("lag_seconds", "") > Some(5.0));
    assert!(!s.slot_has_reached(&after_the_row));

    proxy.resume();
    assert_recovers(&s, &served);
}

#[test]
fn while_kafka_hangs_the_log_that_piles_up_is_still_measured() {
    let mut s = Scenario::new(TABLE);
    let proxy = s.proxy(Server::Kafka);
    let served = streaming(&s);
    proxy.hang();
    s.sql("INSERT INTO t VALUES (2)");
    served.wait_for_health("a stall", |h| cause(h).contains("waiting for Kafka at"));
    s.sql("SELECT pg_logical_emit_message(true, 'bulk', repeat('x', 3000000))");
    served.wait_for_metric("retained_log_bytes", "", |bytes| bytes > 3e6);
    served.wait_for_metric("lag_bytes", "", |bytes| bytes > 3e6);
    assert_eq!(served.metric("rows_total", "stream"), Some(0.0));

    proxy.resume();
    s.catch_up(&served.run);
    served.wait_for_health("recovery", |health| health["state"] == "streaming");
    assert_eq!(served.metric("connector_state", "stalled"), Some(0.0));
    assert_eq!(ops(&s.records("t")), "rc");
}

#[test]
fn a_connector_that_cannot_start_still_tells_what_its_slot_holds() {
    let mut s = Scenario::new(TABLE);
    s.start_and_backfill().stop();
    s.sql("SELECT pg_logical_emit_message(true, 'bulk', repeat('x', 3000000))");
    let _closed = s.closed_proxy(Server::Registry);
    let served = Served::start(&s, "");
    // The look at the slot can end before the first try does.
    let health = served.wait_for_health("a figure while it retries", |h| {
        h["state"] == "retrying" && h["retained_bytes"].as_u64() > Some(3_000_000)
    });
    assert!(health["lag_bytes"].as_u64() > Some(3_000_000));
}

#[test]
fn a_database_that_stops_answering_is_a_stall() {
    let mut s = Scenario::new(TABLE);
    let proxy = s.proxy(Server::Postgres);
    let served = streaming(&s);
    proxy.hang();
    s.sql("INSERT INTO t VALUES (2)");
    let stalled = served.wait_for_health("a stall", |h| cause(h).contains("database to answer"));
    assert!(stalled["lag_millis"].as_u64() >= Some(10_000));
    proxy.resume();
    assert_recovers(&s, &served);
}

#[test]
fn a_locked_mysql_table_needs_attention_and_the_connector_stays_ready() {
    let s = Scenario::mysql(TABLE);
    let (served, locker) = (Served::start(&s, ""), s.connect());
    served.run.wait_for_log("backfill complete");
    locker.sql("LOCK TABLES t WRITE");
    output_of(&s, "backfill", &["--table", &s.qualified("t")], 0);
    let is_blocked = |report: &Value| report["attention"][0]["reason"] == "backfill-blocked";
    let health = served.wait_for_health("the lock to show", is_blocked);
    assert_eq!(health["state"], "streaming");
    assert!(is_blocked(&status(&s)));
    assert_eq!(served.metric("attention", "backfill-blocked"), Some(1.0));
    locker.sql("UNLOCK TABLES");
    served.wait_for_metric("needs_attention", "", |needs_it| needs_it == 0.0);
}
