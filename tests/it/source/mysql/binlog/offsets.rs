//! MySQL without GTIDs, whose positions are files and offsets.

use super::*;
use crate::commands::{output_of, status};

fn stock() -> Scenario<Mysql> {
    private_of(Build::Stock, &[], TABLE)
}

#[test]
fn it_goes_on_across_files_and_a_crash_but_not_on_another_server_or_past_a_purge() {
    let mut s = stock();
    assert!(output_of(&s, "check", &[], 0).contains("cannot follow a failover"));
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1); FLUSH BINARY LOGS; INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.kill();
    s.sql("INSERT INTO t VALUES (3)");
    assert!(status(&s)["lag_bytes"].as_u64() > Some(0));
    s.cluster.crash();
    s.cluster.start();
    s.db = s.connect();
    s.sql("INSERT INTO t VALUES (4)");
    let run = s.start();
    s.catch_up(&run);
    run.stop();
    let (file, offset) = s.cluster.end();
    assert_eq!(
        (ids(&s), &status(&s)["position"]),
        (vec![1, 2, 3, 4], &format!("{file}:{offset}").into())
    );
    assert!(s.records("t")[0].value["source"]["gtid"].is_null());

    let other = Mysql::of(Build::Stock, &[]);
    other.create(&s.name, s.setting("database.password").unwrap());
    s.point_at(Server::Mysql, other.port);
    assert!(s.spawn().expect_halt("source-changed").contains("has no GTIDs"));
    s.point_at(Server::Mysql, s.cluster.port);

    s.sql("INSERT INTO t VALUES (5)");
    purge(&s);
    assert!(s.spawn().expect_halt("gtids-purged").contains(&format!("{file}:{offset}")));
}

#[test]
fn a_binlog_that_was_begun_again_halts_however_far_it_has_grown() {
    let s = stock();
    let reset = if s.db.value("SELECT @@version").starts_with("8.0") {
        "RESET MASTER"
    } else {
        "RESET BINARY LOGS AND GTIDS"
    };
    s.sql(reset);
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.stop();
    s.sql(&format!("{reset}; INSERT INTO t VALUES (3)"));
    assert!(s.spawn().expect_halt("gtids-missing").contains("a restore"));
    s.sql("INSERT INTO t VALUES (4); INSERT INTO t VALUES (5)");
    assert!(s.spawn().expect_halt("gtids-missing").contains("another transaction"));
    assert_eq!(ids(&s), [1, 2]);
}

#[test]
fn once_gtids_are_switched_on_it_follows_a_failover() {
    let mut s = stock();
    let run = s.start_and_backfill();
    s.sql("SET GLOBAL enforce_gtid_consistency = ON");
    for (mode, id) in ["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"].into_iter().zip([1, 3, 5]) {
        s.sql(&format!("INSERT INTO t VALUES ({id}); SET GLOBAL gtid_mode = {mode}; INSERT INTO t VALUES ({id} + 1)"));
    }
    run.wait_for_log("can now follow a failover");
    s.sql("INSERT INTO t VALUES (7)");
    s.catch_up(&run);
    output_of(&s, "verify", &[], 0);
    run.kill();

    // As from a backup, since nothing from before the GTIDs can be replicated by them.
    let successor = Mysql::of(Build::WithGtids, &[]);
    successor.create(&s.name, s.setting("database.password").unwrap());
    s.db = successor.connect(&s.name);
    s.sql(&format!("{TABLE}; INSERT INTO t VALUES (1), (2), (3), (4), (5), (6), (7)"));
    s.sql(if s.db.value("SELECT @@version").starts_with("8.0") {
        "RESET MASTER"
    } else {
        "RESET BINARY LOGS AND GTIDS"
    });
    s.sql(&format!(
        "SET GLOBAL gtid_purged = '{}'; INSERT INTO t VALUES (8)",
        s.cluster.executed()
    ));
    s.cluster = successor;
    s.point_at(Server::Mysql, s.cluster.port);
    let run = s.start();
    s.catch_up(&run);
    output_of(&s, "verify", &[], 0);
    assert_eq!((ids(&s), &status(&s)["lag_transactions"]), (Vec::from_iter(1..=8), &0.into()));
}
