//! MySQL's primary among several hosts. `../mysql/binlog/gtids.rs` has the checks of its history.

use super::*;

#[test]
fn a_primary_that_is_made_read_only_is_left_and_one_that_lost_a_commit_halts() {
    let mut s = Scenario::on(Mysql::private(&[]), TABLE);
    let (successor, behind) = (s.cluster.replica(), s.cluster.replica());
    let dead = s.closed_proxy(Server::Mysql);
    let ports = [dead.port(), behind.port, s.cluster.port, successor.port];
    list_hosts(&mut s, &ports);
    behind.connect("mysql").sql("STOP REPLICA; SET GLOBAL binlog_row_image = MINIMAL");
    let report = output_of(&s, "check", &[], 0);
    assert!(report.contains(&format!("{} has binlog_row_image=MINIMAL", behind.port)));
    assert!(report.contains(&format!("{} allow capture too", successor.port)));
    behind.connect("mysql").sql("SET GLOBAL binlog_row_image = FULL");

    let run = s.set("state.max.retries", 1).start_and_backfill();
    s.sql("INSERT INTO t VALUES (1); SET GLOBAL super_read_only = ON");
    successor.await_replication(&s.cluster);
    successor.promote();
    let old = move_to(&mut s, successor);
    s.sql("INSERT INTO t VALUES (2)");
    run.wait_for_log("has replaced");
    s.catch_up(&run);

    // The old primary comes back writable, and is listed before its successor.
    old.connect("mysql").sql("SET GLOBAL read_only = OFF");
    run.stop();
    let run = s.start();
    s.sql("INSERT INTO t VALUES (3)");
    s.catch_up(&run);
    output_of(&s, "verify", &[], 0);
    assert_eq!(ids(&s), [1, 2, 3]);

    old.connect("mysql").sql("SET GLOBAL super_read_only = ON");
    s.cluster.crash();
    run.wait_for_log("no host is the primary");
    behind.connect(&s.name).sql("SET GLOBAL super_read_only = OFF");
    (4..20).for_each(|id| behind.connect(&s.name).sql(&format!("INSERT INTO t VALUES ({id})")));
    behind.promote();
    assert!(run.expect_halt("gtids-missing").contains(&format!("{} lacks", behind.port)));
    assert_eq!(ids(&s), [1, 2, 3]);
}
