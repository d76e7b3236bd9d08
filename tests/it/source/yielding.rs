//! No statement waits over a second for a read. The server's own lock timeout is the judge.

use crate::harness::backfill::*;
use crate::harness::*;

/// Waits until a read of the connector's has been under way for a second.
fn await_long_read<D: Database>(s: &Scenario<D>, run: &Process) {
    let name = &s.name;
    let is_reading = D::dialect(
        format!(
            "SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = '{name}'
             AND query LIKE 'COPY%' AND xact_start < now() - interval '1 s'"
        ),
        format!(
            "SELECT count(*) > 0 FROM information_schema.processlist
             WHERE user = '{name}' AND info LIKE 'SELECT%sha2%' AND time > 1"
        ),
    );
    let admin = s.connect();
    admin.sql(D::dialect("RESET ROLE", ""));
    run.wait_until("a long read", || admin.holds(&is_reading));
}

/// Runs `sql` against a long read. A busy machine can stall any process for a second, so it has
/// several tries, but each is against a read that is under way and none may wait longer.
#[track_caller]
fn within_a_second<D: Database>(s: &Scenario<D>, run: &Process, sql: &str) {
    let application = s.connect();
    application.sql(D::dialect("SET lock_timeout = '1s'", "SET lock_wait_timeout = 1"));
    let mut outcomes = (0..5).map(|_| {
        await_long_read(s, run);
        application.try_sql(sql)
    });
    assert!(outcomes.any(|outcome| outcome.is_ok()), "{sql} timed out");
}

/// Asks for a backfill that is slow to reach the one row that it matches, for as long as the
/// `width` that it reads is large.
fn read_slowly<D: Database>(s: &Scenario<D>, width: &str) -> Process {
    let run = s.start();
    let text = format!("lpad('', {width} + id, 'x')");
    let digest = D::dialect(format!("md5({text})"), format!("sha2({text}, 256)"));
    let condition = format!("{digest} = '' OR id = 2000");
    request(s, &["--table", &s.qualified("t"), "--where", &condition]);
    run
}

fn costly<D: Database>(options: &str) -> Scenario<D> {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, width int) {options};
             INSERT INTO t SELECT g, 4000000 FROM {} WHERE g <= 1000;
             INSERT INTO t SELECT id + 1000, width FROM t;
             CREATE TABLE cost (id int PRIMARY KEY, size int); INSERT INTO cost VALUES (1, 4000000)",
            D::series(1, 1000)
        ),
    );
    s.set("snapshot.mode", "no_data").set("snapshot.max.threads", 1);
    s
}

#[track_caller]
fn assert_read_again<D: Database>(s: &Scenario<D>, run: &Process) {
    run.wait_for_log("backfill complete");
    assert_eq!(ids_read(s, "t"), [2000]);
}

on_both!(
    a_chunk_that_finds_no_row_gives_way_to_a_schema_change,
    it_gives_way_on_a_table_that_only_its_condition_names,
);

fn a_chunk_that_finds_no_row_gives_way_to_a_schema_change<D: Database>() {
    let s = costly::<D>("");
    let run = read_slowly(&s, "width");
    within_a_second(&s, &run, "ALTER TABLE t ADD more int");
    // The read that follows this second change is quick.
    s.sql("UPDATE t SET width = 0 WHERE id < 2000");
    s.sql("ALTER TABLE t ADD yet_more int");
    assert_read_again(&s, &run);
}

fn it_gives_way_on_a_table_that_only_its_condition_names<D: Database>() {
    let s = costly::<D>("");
    let run = read_slowly(&s, &format!("(SELECT max(size) FROM {})", s.qualified("cost")));
    within_a_second(&s, &run, "ALTER TABLE cost ADD more int");
    s.sql("UPDATE cost SET size = 0");
    s.sql("ALTER TABLE cost ADD yet_more int");
    assert_read_again(&s, &run);
}

#[test]
fn a_mysql_table_that_is_locked_to_be_read_gives_way_to_a_write() {
    let s = costly::<Mysql>("ENGINE = MyISAM");
    let run = read_slowly(&s, "width");
    within_a_second(&s, &run, "UPDATE t SET width = 0 WHERE id < 2000");
    assert_read_again(&s, &run);
}

#[test]
fn a_throttled_keyless_read_gives_way_and_then_sends_each_row_once() {
    let mut s =
        Scenario::new("CREATE TABLE log (n int); INSERT INTO log SELECT generate_series(1, 600)");
    s.set("snapshot.max.rows.per.second", 1);
    let run = s.start();
    within_a_second(&s, &run, "ALTER TABLE log ADD more int");
    run.stop();
    s.unset("snapshot.max.rows.per.second");
    let _run = s.start_and_backfill();
    assert_ledger(&s.records("log"), &s.rows("log"));
}
