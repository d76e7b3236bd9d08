//! Source transactions and Kafka's transaction timeout.

use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::commands::status;
use crate::harness::*;
use crate::worker::observe::Served;

on_both!(a_transaction_that_cannot_fit_halts_or_is_split_and_survives_a_kill);

/// Each is a batch's sixtieth or so, and next to nothing once it is compressed.
const ROW_BYTES: i64 = 100_000;

fn scenario<D: Database>(timeout_millis: u32) -> Scenario<D> {
    let table =
        format!("CREATE TABLE t (id int PRIMARY KEY, v {})", D::dialect("text", "longtext"));
    let mut s = Scenario::on(D::shared(), &table);
    s.set("producer.override.transaction.timeout.ms", timeout_millis);
    // The tests count and delay requests.
    s.set("producer.override.batch.size", 5 * ROW_BYTES + 20_000);
    s
}

fn load<D: Database>(s: &Scenario<D>, rows: i64) {
    s.sql(&format!("INSERT INTO t SELECT g, repeat('x', {ROW_BYTES}) FROM {}", D::series(1, rows)));
}

/// Slows each request with rows, and holds the first after so many commits of rows.
fn slow_down<D: Database>(s: &Scenario<D>, broker: &Proxy, commits: usize) {
    let (topic, mut has_rows, mut seen) = (s.topic("t"), false, 0);
    broker.when(Verdict::Hold, move |m| {
        let is_rows = m.from_client && m.kind == Kind::PRODUCE && m.contains(&topic);
        if is_rows {
            thread::sleep(Duration::from_millis(20));
            has_rows = true;
        } else if m.from_client && m.kind == Kind::END_TRANSACTION {
            seen += usize::from(std::mem::take(&mut has_rows));
        }
        is_rows && seen >= commits
    });
}

fn last_checkpoint<D: Database>(s: &Scenario<D>) -> Value {
    let stored = kafka::read_visible_text(&s.state_topic());
    stored.into_iter().rfind(|record| record.key == "checkpoint").unwrap().value
}

fn a_transaction_that_cannot_fit_halts_or_is_split_and_survives_a_kill<D: Database>() {
    const ROWS: i64 = 600;
    let mut s = scenario::<D>(2000);
    s.set("provide.transaction.metadata", true).set("transaction.oversize", "halt");
    let broker = s.proxy(Server::Kafka);
    s.start_and_backfill().stop();
    load(&s, ROWS);

    slow_down(&s, &broker, usize::MAX);
    assert!(s.spawn().expect_halt("transaction-too-large").contains("transaction.timeout.ms=2000"));
    assert_eq!(kafka::read_visible(&s.topic("t")), []);

    s.unset("transaction.oversize");
    slow_down(&s, &broker, 1);
    let served = Served::start(&s, "");
    served.run.wait_for_log("is split after");
    served.wait_for_metric("split_transactions_total", "", |count| count == 1.0);
    served.run.kill();
    broker.cut();
    broker.resume();
    let delivered = wait_for("the first part", || {
        Some(kafka::read_visible(&s.topic("t")).len()).filter(|&rows| rows > 0)
    });
    assert!((delivered as i64) < ROWS);
    let changes = wait_for("its checkpoint", || status(&s)["split"][0]["changes"].as_u64());
    assert_eq!((changes, &last_checkpoint(&s)["version"]), (delivered as u64, &2.into()));

    s.set("producer.override.transaction.timeout.ms", 600_000);
    s.catch_up(&s.start());
    let records = s.records("t");
    assert!(column(&records, "id").into_iter().eq(1..=ROWS), "{} records", records.len());
    let order = |record: &Record| record.value["transaction"]["total_order"].as_i64().unwrap();
    assert!(records.iter().map(order).eq(1..=ROWS));
    let [begin, end] = &kafka::read(&format!("{}.transaction", s.name))[..] else {
        panic!("there is not one BEGIN and one END")
    };
    assert_eq!((&end.value["id"], &end.value["event_count"]), (&begin.value["id"], &ROWS.into()));
    assert_eq!(last_checkpoint(&s)["version"], 1);
}

/// Freezes a run in the middle of a transaction of these rows.
fn frozen_inside(s: &mut Scenario, rows: i64) -> (Process, Proxy) {
    let broker = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    let (topic, mut requests) = (s.topic("t"), 0);
    broker.when(Verdict::Hold, move |m| {
        requests += u32::from(m.from_client && m.kind == Kind::PRODUCE && m.contains(&topic));
        requests > 15
    });
    load(s, rows);
    run.wait_until("some rows to be sent", || broker.intercepted() > 0);
    run.signal(libc::SIGSTOP);
    broker.resume();
    (run, broker)
}

#[test]
fn a_transaction_that_expires_during_a_freeze_is_sent_again_whole() {
    let mut s = scenario::<Cluster>(8000);
    let (run, _broker) = frozen_inside(&mut s, 250);
    // This waits until the broker has aborted it.
    assert_eq!(s.records("t"), []);
    run.signal(libc::SIGCONT);
    s.catch_up(&run);

    let records = s.records("t");
    assert!(column(&records, "id").into_iter().eq(1..=250), "{} records", records.len());
    assert_whole_transactions(&records);
}

#[test]
fn an_instance_replaced_while_frozen_inside_a_transaction_stays_out() {
    let mut s = scenario::<Cluster>(8000);
    let (first, _broker) = frozen_inside(&mut s, 250);
    let second = s.start();
    s.catch_up(&second);
    second.stop();
    let confirmed = || {
        s.db.values(
            "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE database = current_database()",
        )
    };
    let holders = "SELECT active_pid FROM pg_replication_slots WHERE database = current_database() AND active";
    wait_until("the slot to be free", || s.db.values(holders).is_empty());
    s.sql("INSERT INTO t VALUES (251, '')");
    let before = confirmed();
    first.signal(libc::SIGCONT);
    first.expect_halt("fenced");
    assert_eq!(confirmed(), before);

    s.catch_up(&s.start());
    let records = s.records("t");
    assert!(column(&records, "id").into_iter().eq(1..=251), "{} records", records.len());
}
