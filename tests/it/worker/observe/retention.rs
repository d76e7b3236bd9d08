//! The warning that the server is near to dropping log that has not been delivered.

use super::*;
use crate::commands::{output_of, status};

#[track_caller]
fn assert_warns_everywhere(s: &Scenario<impl Database>, served: &Served, setting: &str) {
    assert!(served.run.wait_for_log("at risk of losing log").contains(setting));
    served.wait_for_metric("log_at_risk", "", |at_risk| at_risk == 1.0);
    assert!(served.health()["log_warning"].as_str().unwrap().contains(setting));
    assert!(status(s)["log_warning"].as_str().unwrap().contains(setting));
    assert!(output_of(s, "status", &[], 0).contains(setting));
}

#[test]
fn a_slot_that_nears_its_size_is_warned_of_and_once_it_is_lost_a_reset_mends_the_topic() {
    let mut s = Scenario::on(Cluster::private(&["max_slot_wal_keep_size = 96MB"]), TABLE);
    let admin = s.cluster.connect("postgres");
    let fill_segment =
        || admin.sql("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()");
    let served = Served::start(&s, "");
    served.run.wait_for_log("backfill complete");
    served.wait_for_metric("log_room_bytes", "", |bytes| bytes > 0.0);
    assert_eq!(served.metric("log_at_risk", ""), Some(0.0));

    // An open transaction keeps the slot from letting go.
    let open = s.connect();
    open.sql("BEGIN; DELETE FROM t; INSERT INTO t VALUES (2)");
    (0..5).for_each(|_| fill_segment());
    assert_warns_everywhere(&s, &served, "max_slot_wal_keep_size");
    served.run.stop();
    assert!(output_of(&s, "check", &[], 0).contains("the slot holds over"));

    open.sql("COMMIT");
    wait_until("the slot to be lost", || {
        fill_segment();
        admin.sql("CHECKPOINT");
        s.slot("wal_status").unwrap() == "lost"
    });
    s.set("state.max.retries", 0).spawn().expect_halt("slot-lost");
    output_of(&s, "reset", &["--yes"], 0);
    assert_eq!(ops(&s.records("t")), "rrd-");
    s.assert_topic_equals_table("t");
}

#[test]
fn a_slot_that_nears_its_idle_timeout_is_warned_of() {
    let s = Scenario::on(Cluster::newest(&["idle_replication_slot_timeout = 1h"]), TABLE);
    let run = s.start_and_backfill();
    assert_eq!(
        (&status(&s)["room_seconds"], &status(&s)["log_warning"]),
        (&3600.into(), &Value::Null)
    );
    run.stop();
    s.cluster.alter("idle_replication_slot_timeout", "1s");
    let is_warned =
        || status(&s)["log_warning"].to_string().contains("idle_replication_slot_timeout");
    wait_until("the warning", is_warned);
    wait_until("the slot to be lost", || {
        s.cluster.connect("postgres").sql("CHECKPOINT");
        s.slot("invalidation_reason").unwrap() == "idle_timeout"
    });
    s.spawn().expect_halt("slot-lost");
}

#[test]
fn a_mysql_binlog_that_nears_its_expiry_is_warned_of_while_the_connector_cannot_start() {
    let mut s = Scenario::on(Mysql::private(&["--binlog-expire-logs-seconds=30"]), TABLE);
    s.start_and_backfill().stop();
    s.sql("INSERT INTO t VALUES (2)");
    let _registry = s.closed_proxy(Server::Registry);
    let served = Served::start(&s, "");
    assert_warns_everywhere(&s, &served, "binlog_expire_logs_seconds");
    assert!(served.metric("log_room_seconds", "").unwrap() <= 15.0);

    s.sql("SET GLOBAL binlog_expire_logs_auto_purge = OFF");
    assert_eq!(status(&s)["log_warning"], Value::Null);
}
