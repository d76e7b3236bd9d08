//! Events that are damaged, or that we do not know.

use super::*;

#[test]
fn a_damaged_event_is_asked_for_again_and_halts_if_it_stays_so() {
    let mut s = private(&[], "CREATE TABLE t (id int PRIMARY KEY, v text)");
    s.set("state.max.retries", 2);
    let proxy = s.proxy(Server::Mysql);
    let flip = |kind: Kind, mut times: usize| {
        proxy.intercept(move |message| {
            if message.kind == kind && times > 0 {
                times -= 1;
                let index = message.bytes.len() - 10;
                message.bytes[index] ^= 1;
            }
            Verdict::Forward
        })
    };
    let run = s.start_and_backfill();
    flip(WRITE_ROWS, 1);
    s.sql(&format!("INSERT INTO t VALUES (1, '{CANARY}')"));
    s.catch_up(&run);
    assert!(run.log().contains("does not match its checksum"));
    flip(COMPRESSED, usize::MAX);
    s.sql(&format!(
        "SET binlog_transaction_compression = ON; INSERT INTO t VALUES (2, REPEAT('{CANARY}', 99))"
    ));
    run.expect_halt("binlog-damaged");
    assert_eq!(ids(&s), [1]);

    proxy.resume();
    let run = s.start();
    s.sql(
        "SET GLOBAL binlog_checksum = NONE; INSERT INTO t VALUES (3, REPEAT('x', 999));
         SET binlog_transaction_compression = OFF; INSERT INTO t VALUES (4, '');
         SET GLOBAL binlog_checksum = CRC32; INSERT INTO t VALUES (5, '')",
    );
    s.catch_up(&run);
    assert_ledger(&s.records("t"), &s.rows("t"));
    assert!(!run.log().contains("checksum"));
}

#[test]
fn nothing_that_could_carry_rows_is_skipped() {
    const IGNORABLE: u8 = 0x80;
    let mut s = private(&[], TABLE);
    let proxy = s.proxy(Server::Mysql);
    s.start_and_backfill().stop();
    s.sql("SET binlog_rows_query_log_events = ON");
    s.db.transaction("INSERT INTO t VALUES (1); SAVEPOINT a; INSERT INTO t VALUES (2)");
    let retype = |from: Kind, to: u8, flags: u8| {
        proxy.intercept(move |message| {
            if message.kind == from {
                rewrite(&mut message.bytes, |event| (event[4], event[17]) = (to, flags));
            }
            Verdict::Forward
        })
    };
    let (unknown, old_rows, incident, table_map, rows_query) = (99, 20, 26, 19, 29);
    for (from, to, flags, code) in [
        (WRITE_ROWS, unknown, 0, "unknown-event"),
        (WRITE_ROWS, old_rows, 0, "unknown-event"),
        (WRITE_ROWS, incident, 0, "binlog-damaged"),
        (Kind::Binlog(table_map), unknown, IGNORABLE, "protocol"),
    ] {
        retype(from, to, flags);
        assert!(s.spawn().expect_halt(code).contains("in transaction "));
    }
    proxy.intercept(|message| {
        if message.kind == QUERY {
            reword(&mut message.bytes, "SAVEPOINT `a`", &format!("MERGE INTO t '{CANARY}'"));
        }
        Verdict::Forward
    });
    s.spawn().expect_halt("unknown-event");
    assert_eq!(s.records("t"), []);

    retype(Kind::Binlog(rows_query), unknown, IGNORABLE);
    s.catch_up(&s.start());
    assert_eq!(ids(&s), [1, 2]);
}
