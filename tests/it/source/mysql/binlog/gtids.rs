//! The position: gaps, tags, purges and failover.

use super::*;

const A: &str = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
const B: &str = "bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb";

fn insert_as(s: &Scenario<Mysql>, gtid: &str, id: i64) {
    s.sql(&format!(
        "SET gtid_next = '{gtid}'; INSERT INTO t VALUES ({id}); SET gtid_next = 'AUTOMATIC'"
    ));
}

#[test]
fn gaps_tags_and_new_sources_are_each_read_once() {
    let s = private(&[], TABLE);
    // Before 8.3 there are no tags, and a high number stands in.
    let tag =
        if s.db.value("SELECT @@version").starts_with("8.0") { "90000000000" } else { "my_tag:" };
    let run = s.start_and_backfill();
    let before = [format!("{A}:1"), format!("{A}:3"), format!("{A}:{tag}300")];
    before.iter().zip([1, 3, 5]).for_each(|(gtid, id)| insert_as(&s, gtid, id));
    s.catch_up(&run);
    run.stop();
    let after = [format!("{A}:2"), format!("{B}:1"), format!("{A}:{tag}1")];
    after.iter().zip([2, 4, 6]).for_each(|(gtid, id)| insert_as(&s, gtid, id));
    let run = s.start();
    s.catch_up(&run);
    run.stop();
    // The server refuses us now, unless we name to it every GTID that it had.
    purge(&s);
    let run = s.start();
    insert_as(&s, &format!("{A}:{tag}2"), 7);
    s.catch_up(&run);

    assert_eq!(ids(&s), [1, 3, 5, 2, 4, 6, 7]);
    let records = s.records("t");
    let gtids = records.iter().map(|record| record.value["source"]["gtid"].as_str().unwrap());
    assert_eq!(Vec::from_iter(gtids.take(6)), [before, after].concat());
    let now: i64 = s.db.value("SELECT UNIX_TIMESTAMP()").parse().unwrap();
    let ages =
        records.iter().map(|record| now - record.value["source"]["ts_ms"].as_i64().unwrap() / 1000);
    assert!(ages.into_iter().all(|seconds| (0..3600).contains(&seconds)));
}

#[test]
fn a_purge_halts_only_if_it_takes_what_has_not_been_delivered() {
    let mut s = private(&[], &format!("{TABLE}; CREATE TABLE other (id int)"));
    s.set("table.exclude.list", ".*other");
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1)");
    s.sql(&"INSERT INTO other VALUES (1); FLUSH BINARY LOGS; DELETE FROM other;".repeat(3));
    s.catch_up(&run);
    purge(&s);
    s.sql(&format!("KILL {}; INSERT INTO t VALUES (2)", dump_threads(&s)[0]));
    s.catch_up(&run);
    run.stop();

    insert_as(&s, &format!("{A}:7"), 3);
    purge(&s);
    s.sql("INSERT INTO t VALUES (4)");
    assert!(s.spawn().expect_halt("gtids-purged").contains(&format!("delivered: {A}:7.")));
    assert_eq!(ids(&s), [1, 2]);
}

#[test]
fn gtids_that_the_server_takes_on_without_logging_them_halt_a_running_stream() {
    let s = private(&[], TABLE);
    let run = s.start_and_backfill();
    s.sql(&format!("SET GLOBAL gtid_purged = '+{A}:1-9'"));
    assert!(run.expect_halt("gtids-purged").contains(&format!("{A}:1-9")));
}

#[test]
fn a_promoted_replica_continues_unless_it_lacks_what_was_delivered() {
    let mut s = private(&[], TABLE);
    let (replica, behind) = (s.cluster.replica(), s.cluster.replica());
    let run = s.start_and_backfill();
    behind.promote();
    insert_as(&s, &format!("{A}:1"), 1);
    insert_as(&s, &format!("{A}:3"), 3);
    let prepared = s.connect();
    prepared.sql("XA START 'a'; INSERT INTO t VALUES (5); XA END 'a'; XA PREPARE 'a'");
    s.catch_up(&run);
    run.kill();
    insert_as(&s, &format!("{A}:2"), 2);
    replica.await_replication(&s.cluster);
    s.cluster.crash();
    replica.promote();

    s.point_at(Server::Mysql, behind.port);
    assert!(s.spawn().expect_halt("gtids-missing").contains(&format!("{A}:1:3")));

    (s.db, s.cluster) = (replica.connect(&s.name), replica);
    s.point_at(Server::Mysql, s.cluster.port);
    s.sql("INSERT INTO t VALUES (4); XA COMMIT 'a'");
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(ids(&s), [1, 3, 2, 4, 5]);
}

#[test]
fn a_server_that_gives_delivered_gtids_to_other_transactions_halts() {
    let s = private(&[], TABLE);
    let run = s.start_and_backfill();
    let earlier = s.cluster.executed();
    s.sql("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.stop();

    let is_old = s.db.value("SELECT @@version").starts_with("8.0");
    let reset = if is_old { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" };
    s.sql(&format!("{reset}; SET GLOBAL gtid_purged = '{earlier}'; INSERT INTO t VALUES (3)"));
    assert!(s.spawn().expect_halt("gtids-missing").contains("a restore"));
    s.sql("INSERT INTO t VALUES (4); INSERT INTO t VALUES (5)");
    assert!(s.spawn().expect_halt("gtids-missing").contains("to another transaction"));
    assert_eq!(ids(&s), [1, 2]);
}
