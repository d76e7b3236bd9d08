//! Servers and accounts that rule capture out.

use super::*;

#[test]
fn each_wrong_setting_is_refused_with_the_statement_that_mends_it() {
    let s = private(
        &["--binlog-row-image=NOBLOB", "--binlog-format=MIXED"],
        "SET GLOBAL binlog_order_commits = OFF",
    );
    let message = s.spawn().expect_refusal("source-settings");
    assert!(message.contains("binlog_format=MIXED"), "{message}");
    assert_eq!(kafka::topics(&s.name).len(), 0);

    let statements = message.split('`').filter(|part| part.contains(" = "));
    assert_eq!(statements.map(|statement| s.sql(statement)).count(), 3);
    s.sql(TABLE);
    s.start_and_backfill().stop();
}

#[test]
fn a_server_that_would_leave_changes_out_of_its_binlog_is_refused() {
    let mut s = private(&["--binlog-do-db=elsewhere", "--log-replica-updates=OFF"], TABLE);
    assert!(s.spawn().expect_refusal("source-settings").contains(&s.qualified("t")));

    s.set("table.exclude.list", ".*");
    let check = s.command("check", &[]);
    check.wait_until("the check", || !check.is_running());
    assert!(check.output().contains("session's default database"));
    // It is never started.
    s.sql("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1'");
    assert!(s.spawn().expect_refusal("source-settings").contains("log_replica_updates=OFF"));
}

#[test]
fn rows_that_a_session_logs_in_part_halt_before_them() {
    let s = private(&[], "CREATE TABLE t (id int PRIMARY KEY, a int, b int)");
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1, 1, 1); SET binlog_row_image = MINIMAL; UPDATE t SET a = 2");
    run.wait_until("the halt", || !run.is_running());
    assert!(run.wait_for_log("binlog_row_image").contains("in transaction "));
    assert_eq!(ops(&s.records("t")), "c");
}

#[test]
fn a_wrong_password_and_a_missing_privilege_are_refused() {
    let mut s = Scenario::mysql(TABLE);
    for privilege in ["REPLICATION SLAVE", "REPLICATION CLIENT"] {
        s.sql(&format!("REVOKE {privilege} ON *.* FROM {}", s.name));
        assert!(s.spawn().expect_refusal("permission-denied").contains("GRANT REPLICATION SLAVE"));
        s.sql(&format!("GRANT {privilege} ON *.* TO {}", s.name));
    }
    s.set("database.password", format!("wrong-{CANARY}"));
    s.spawn().expect_refusal("auth-failed");
}

#[test]
fn a_server_id_that_is_anothers_is_refused_and_our_own_zombie_is_ended() {
    let (mut s, mut other) = (Scenario::mysql(TABLE), Scenario::mysql(TABLE));
    s.set("state.max.retries", 0);
    other.set("state.max.retries", 0).set("database.server.id", s.db.value("SELECT @@server_id"));
    other.spawn().expect_halt("server-id-in-use");

    let zombie = s.start_and_backfill();
    let zombies = zombie.wait_for("the stream", || dump_threads(&s).pop());
    other.set("database.server.id", s.setting("database.server.id").unwrap());
    assert!(other.spawn().expect_halt("server-id-in-use").contains("another reader"));
    assert_eq!(dump_threads(&s), [zombies.as_str()]);

    zombie.signal(libc::SIGSTOP);
    let run = s.start();
    run.wait_until("the zombie's stream to end", || !dump_threads(&s).contains(&zombies));
    s.sql("INSERT INTO t VALUES (1)");
    s.catch_up(&run);
    assert_eq!(ids(&s), [1]);
}
