//! Exactly once and whole transactions, whenever rowferry is killed, stopped or replaced.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::commands::status;
use crate::harness::*;

on_both!(
    twenty_kills_at_random_moments_lose_and_repeat_nothing,
    a_kill_inside_a_bulk_load_neither_skips_nor_repeats_its_rows,
    a_signal_stops_it_cleanly_under_load,
    a_second_instance_fences_the_first,
    an_idle_instance_is_fenced_too_and_does_not_fight_back,
    a_frozen_instance_that_wakes_up_replaced_stays_out,
);

const ACCOUNTS: i64 = 8000;

/// Accounts to backfill and update, and an append-only ledger.
fn bank<D: Database>() -> Scenario<D> {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE accounts (id int PRIMARY KEY, version int, owner text);
         CREATE TABLE ledger (id int PRIMARY KEY);
         INSERT INTO accounts SELECT g, 0, '{CANARY}' FROM {}",
            D::series(1, ACCOUNTS)
        ),
    );
    s.set("incremental.snapshot.chunk.size", 100);
    s.set("topic.creation.default.partitions", 3)
        .set("topic.creation.default.replication.factor", 1);
    s.set("topic.creation.groups", "ledger").set("topic.creation.ledger.include", ".*ledger");
    s.set("topic.creation.ledger.partitions", 1);
    s
}

/// Each transaction starts and ends in the ledger's one partition, so that any split shows.
/// In between it updates one account, and closes and reopens another.
fn start_business<D: Database>(s: &Scenario<D>) -> Writer {
    let (mut random, mut versions) = (fastrand::Rng::with_seed(1), BTreeMap::<i64, i64>::new());
    Writer::start(s.connect(), move |n| {
        let [updated, reopened] = [(); 2].map(|()| random.i64(1..=ACCOUNTS));
        let [_, version] =
            [updated, reopened].map(|id| *versions.entry(id).and_modify(|v| *v += 1).or_insert(1));
        format!(
            "INSERT INTO ledger VALUES (2 * {n} - 1);
             UPDATE accounts SET version = version + 1 WHERE id = {updated};
             DELETE FROM accounts WHERE id = {reopened};
             INSERT INTO accounts VALUES ({reopened}, {version}, '{CANARY}');
             INSERT INTO ledger VALUES (2 * {n})"
        )
    })
}

/// Checks all three promises. The writer must have started after the first position was stored.
fn assert_books_balance<D: Database>(s: &Scenario<D>, transactions: i64) {
    let (ledger, accounts) = (s.records("ledger"), s.records("accounts"));
    let inserts: Vec<_> = ledger.iter().filter(|record| record.op() != "r").cloned().collect();
    assert!(column(&inserts, "id").into_iter().eq(1..=2 * transactions), "the ledger is wrong");

    // By account: its version so far, and whether the backfill has sent it.
    let mut seen = BTreeMap::<i64, (i64, bool)>::new();
    for record in accounts.iter().filter(|record| !record.after().is_null()) {
        let (version, was_read) = seen.entry(record.key["id"].as_i64().unwrap()).or_default();
        if record.op() == "r" {
            assert!(!std::mem::replace(was_read, true), "{} was read twice", record.key);
        } else {
            *version += 1;
        }
        assert_eq!(record.after()["version"], *version, "op {} of {}", record.op(), record.key);
    }
    for op in ['u', 'd', '-', 'c'] {
        assert_eq!(ops(&accounts).matches(op).count() as i64, transactions, "records of op {op}");
    }
    assert_folds_to(&accounts, &s.rows("accounts"));
    assert_whole_transactions(&[ledger, accounts].concat());
}

fn twenty_kills_at_random_moments_lose_and_repeat_nothing<D: Database>() {
    let mut s = bank::<D>();
    s.set("snapshot.max.rows.per.second", 1500);
    let mut run = s.start();
    let writer = start_business(&s);
    let mut random = fastrand::Rng::with_seed(2);
    let mut kills_in_backfill = 0;
    let mut backfilled = false;
    for kill in 0..20 {
        // Every fourth kill falls into the start-up, and the last few after the backfill.
        if kill % 4 != 3 {
            run.wait_for_log("streaming");
        }
        if kill == 16 && !backfilled {
            // An earlier run may have been killed between storing its end and logging it.
            run.wait_until("the backfill to end", || {
                let report = status(&s);
                (0..2_usize).all(|table| report["tables"][table]["backfill"] == "done")
            });
            backfilled = true;
        }
        std::thread::sleep(Duration::from_millis(random.u64(..600)));
        run.kill();
        backfilled |= run.log().contains("backfill complete");
        kills_in_backfill += u32::from(!backfilled);
        run = s.spawn();
    }
    let transactions = writer.finish();
    s.catch_up(&run);

    assert!(kills_in_backfill > 0);
    assert_books_balance(&s, transactions);
}

fn a_kill_inside_a_bulk_load_neither_skips_nor_repeats_its_rows<D: Database>() {
    let mut s = Scenario::on(D::shared(), "CREATE TABLE t (id int PRIMARY KEY)");
    s.set("producer.override.batch.size", 65536);
    let broker = s.proxy(Server::Kafka);
    s.start_and_backfill().stop();
    // Either gives hundreds of rows one place in the log.
    let insert = format!("INSERT INTO t SELECT g FROM {}", D::series(1, 100_000));
    s.sql(D::dialect("RESET ROLE; COPY t FROM PROGRAM 'seq 1 100000'", &insert));

    // Some way into the rows, then before their commit, then before its answer.
    let points = [(Kind::PRODUCE, true, 3), (Kind::PRODUCE, true, 60)];
    let commits = [(Kind::END_TRANSACTION, true, 1), (Kind::END_TRANSACTION, false, 1)];
    for (kind, from_client, nth) in points.into_iter().chain(commits) {
        let (topic, mut has_rows, mut count) = (s.topic("t"), false, 0);
        broker.when(Verdict::Hold, move |m| {
            has_rows |= m.kind == Kind::ADD_PARTITIONS && m.contains(&topic);
            count += u32::from(has_rows && m.kind == kind && m.from_client == from_client);
            count >= nth
        });
        let run = s.spawn();
        run.wait_until("the moment to kill", || broker.intercepted() > 0);
        run.kill();
        broker.cut();
        broker.resume();
        if from_client {
            assert_eq!(kafka::read_visible(&s.topic("t")).len(), 0);
        }
    }
    s.catch_up(&s.start());

    let records = s.records("t");
    assert!(column(&records, "id").into_iter().eq(1..=100_000), "{} records", records.len());
    assert!(records[0].offset > 0, "no kill left aborted records behind");
    assert_whole_transactions(&records);
}

fn a_signal_stops_it_cleanly_under_load<D: Database>() {
    let s = bank::<D>();
    let mut run = s.start_and_backfill();
    let writer = start_business(&s);
    for signal in [libc::SIGTERM, libc::SIGINT] {
        s.catch_up(&run);
        run.signal(signal);
        run.expect_exit(0);
        // This would wait in vain if a Kafka transaction had been left open.
        s.records("ledger");
        run = s.start();
    }
    let transactions = writer.finish();
    s.catch_up(&run);
    assert_books_balance(&s, transactions);
}

fn a_second_instance_fences_the_first<D: Database>() {
    let s = bank::<D>();
    let first = s.start();
    let writer = start_business(&s);
    first.wait_for_log("backfill complete");
    s.catch_up(&first);

    let second = s.start();
    first.expect_halt("fenced");
    s.catch_up(&second);
    let transactions = writer.finish();
    s.catch_up(&second);
    assert_books_balance(&s, transactions);
}

fn an_idle_instance_is_fenced_too_and_does_not_fight_back<D: Database>() {
    let s = Scenario::on(D::own(), "CREATE TABLE t (id int PRIMARY KEY)");
    let first = s.start_and_backfill();
    let second = s.start();
    first.expect_halt("fenced");
    s.sql("INSERT INTO t VALUES (1)");
    s.catch_up(&second);
    assert_eq!(column(&s.records("t"), "id"), [1]);
}

fn a_frozen_instance_that_wakes_up_replaced_stays_out<D: Database>() {
    let s = bank::<D>();
    let first = s.start_and_backfill();
    let writer = start_business(&s);
    s.catch_up(&first);
    first.signal(libc::SIGSTOP);
    let second = s.start();
    s.catch_up(&second);
    let senders = || {
        s.db.values(D::dialect(
            "SELECT active_pid FROM pg_replication_slots WHERE database = current_database()",
            "SELECT id FROM information_schema.processlist WHERE user = DATABASE() AND command LIKE 'Binlog Dump%'",
        ))
    };
    let sender =
        second.wait_for("the first stream to end", || Some(senders()).filter(|ids| ids.len() == 1));

    first.signal(libc::SIGCONT);
    first.expect_halt("fenced");
    let transactions = writer.finish();
    s.catch_up(&second);
    assert_eq!(senders(), sender);
    assert_books_balance(&s, transactions);
}
