//! A server that is away is named and waited for, and nothing is lost or repeated meanwhile.

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (0)";
const SERVERS: [Server; 3] = [Server::Postgres, Server::Kafka, Server::Registry];

#[test]
fn a_server_that_is_down_at_the_start_is_named_and_waited_for() {
    for server in SERVERS {
        let mut s = Scenario::new(TABLE);
        let proxy = s.closed_proxy(server);
        let run = s.spawn();
        let line = run.wait_for_log("retrying");
        assert!(line.contains(&format!("127.0.0.1:{}", proxy.port())), "{server:?}: {line}");
        proxy.resume();
        run.wait_for_log("backfill complete");
        assert_ledger(&s.records("t"), &s.rows("t"));
    }
}

#[test]
fn retries_can_be_bounded() {
    for server in SERVERS {
        let mut s = Scenario::new(TABLE);
        let proxy = s.closed_proxy(server);
        s.set("errors.max.retries", 1);
        let message = s.spawn().expect_halt("retries-exhausted");
        assert!(message.contains(&proxy.port().to_string()), "{server:?}: {message}");
    }
}

#[test]
fn a_stop_is_heard_while_a_server_is_down_or_silent() {
    for server in SERVERS {
        let mut s = Scenario::new(TABLE);
        let proxy = s.closed_proxy(server);
        let run = s.spawn();
        run.wait_for_log("retrying");
        run.stop();

        proxy.resume();
        proxy.hang();
        let run = s.spawn();
        run.wait_until("a request", || proxy.intercepted() > 0);
        run.stop();
    }
}

#[test]
fn a_source_connection_cut_inside_a_transaction_repeats_nothing() {
    let mut s = Scenario::new(TABLE);
    let postgres = s.proxy(Server::Postgres);
    let run = s.start_and_backfill();
    let mut inserts = 0;
    postgres.when(Verdict::Cut, move |message| {
        let is_insert = message.kind == Kind::Pgoutput(b'I');
        inserts += u32::from(is_insert);
        is_insert && inserts == 1500
    });
    s.sql("INSERT INTO t SELECT generate_series(1, 1000)");
    s.sql("INSERT INTO t SELECT generate_series(1001, 2000)");
    s.catch_up(&run);

    assert_eq!(postgres.intercepted(), 1);
    let records = s.records("t");
    assert_ledger(&records, &s.rows("t"));
    assert_whole_transactions(&records);
}

#[test]
fn the_source_may_restart_or_crash() {
    for end in [Cluster::stop, Cluster::crash] {
        let mut s = Scenario::on(Cluster::private(&[]), TABLE);
        let run = s.start_and_backfill();
        s.sql("INSERT INTO t VALUES (1)");
        s.catch_up(&run);
        s.sql("INSERT INTO t VALUES (2)");
        end(&mut s.cluster);
        run.wait_for_log("retrying");
        s.cluster.start();
        s.db = s.connect();
        s.sql("INSERT INTO t VALUES (3)");
        s.catch_up(&run);
        assert_eq!(column(&s.records("t"), "id"), [0, 1, 2, 3]);
    }
}

#[test]
fn a_stalled_kafka_keeps_the_connection_alive_and_the_slot_still() {
    let mut s = Scenario::new(TABLE);
    s.sql(&format!("ALTER DATABASE {} SET wal_sender_timeout = '3s'", s.name));
    let broker = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    let sender = s.slot("active_pid").unwrap();
    let admin = s.cluster.connect("postgres");
    // More than the queues hold, so that rowferry has to stop reading.
    s.sql("BEGIN; INSERT INTO t SELECT g, repeat('x', 200000) FROM generate_series(1, 400) g");
    broker.hang();
    let past_timeout = s.db.value("COMMIT; SELECT clock_timestamp() + '20s'");
    let position = s.position();

    run.wait_until("a keepalive after the timeout", || {
        assert_eq!(s.slot("active_pid").unwrap(), sender, "the connection was dropped");
        admin.holds(&format!(
            "SELECT reply_time > '{past_timeout}' FROM pg_stat_replication WHERE pid = {sender}"
        ))
    });
    assert!(!s.slot_has_reached(&position));
    broker.resume();
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), Vec::from_iter(0..=400));
}

#[test]
fn a_hung_registry_holds_the_row_back_until_it_answers() {
    let mut s = Scenario::new(TABLE);
    s.sql(&format!("ALTER DATABASE {} SET wal_sender_timeout = '3s'", s.name));
    let registry = s.proxy(Server::Registry);
    let run = s.start_and_backfill();
    registry.hang();
    s.sql("ALTER TABLE t ADD v int");
    s.sql(&format!("INSERT INTO t VALUES (1, '{CANARY}', 1)"));
    let position = s.position();

    run.wait_for_log(&format!("registry at http://127.0.0.1:{}", registry.port()));
    assert!(!s.slot_has_reached(&position));
    registry.resume();
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [0, 1]);
}

#[test]
fn connections_to_kafka_may_be_cut_under_load() {
    let mut s = Scenario::new(TABLE);
    let broker = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    let writer = Writer::start(s.connect(), |n| format!("INSERT INTO t VALUES ({n}), (-{n})"));
    for kind in [Kind::ADD_PARTITIONS, Kind::PRODUCE, Kind::END_TRANSACTION] {
        for from_client in [true, false] {
            broker.when(Verdict::Cut, move |m| m.kind == kind && m.from_client == from_client);
            run.wait_until("a cut", || broker.intercepted() > 0);
            broker.resume();
            s.catch_up(&run);
        }
    }
    writer.finish();
    s.catch_up(&run);

    let records = s.records("t");
    assert_ledger(&records, &s.rows("t"));
    assert_whole_transactions(&records);
}

/// Loses a row's commit request, or its answer, until rowferry gives up on it.
fn assert_unknown_outcome_is_resolved(lose_request: bool) {
    let mut s = Scenario::new(TABLE);
    let broker = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    let (topic, mut has_row) = (s.topic("t"), false);
    broker.when(Verdict::Drop, move |m| {
        has_row |= m.kind == Kind::ADD_PARTITIONS && m.contains(&topic);
        has_row && m.kind == Kind::END_TRANSACTION && m.from_client == lose_request
    });
    s.sql("INSERT INTO t VALUES (1)");
    let position = s.position();
    run.wait_for_log("outcome is unknown");
    assert!(!s.slot_has_reached(&position));
    assert_eq!(ops(&kafka::read_visible(&s.topic("t"))), if lose_request { "r" } else { "rc" });

    broker.resume();
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [0, 1, 2]);
}

#[test]
fn a_commit_whose_request_is_lost_is_made_again() {
    assert_unknown_outcome_is_resolved(true);
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_repeated() {
    assert_unknown_outcome_is_resolved(false);
}

#[test]
fn the_database_can_shut_down_while_kafka_is_stalled() {
    let mut s = Scenario::on(Cluster::private(&[]), TABLE);
    let broker = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    broker.hang();
    s.sql("INSERT INTO t VALUES (1)");
    run.wait_for_log("waiting for Kafka");
    s.cluster.stop();

    s.cluster.start();
    broker.resume();
    run.wait_until("the row", || column(&kafka::read_visible(&s.topic("t")), "id") == [0, 1]);
}

#[test]
fn a_lock_on_one_table_or_partition_does_not_stop_the_stream() {
    for cluster in [Cluster::private(&[]), Cluster::newest(&[])] {
        let s = Scenario::on(
            cluster,
            "CREATE TABLE sent (id int PRIMARY KEY, n int DEFAULT 1); INSERT INTO sent VALUES (1);
             CREATE TABLE unsent (LIKE sent INCLUDING ALL);
             CREATE TABLE free (LIKE sent INCLUDING ALL);
             CREATE TABLE tree (LIKE sent INCLUDING ALL) PARTITION BY RANGE (id);
             CREATE TABLE low PARTITION OF tree FOR VALUES FROM (0) TO (10);
             CREATE TABLE high PARTITION OF tree DEFAULT;
             ALTER TABLE tree REPLICA IDENTITY FULL",
        );
        s.start_and_backfill().stop();
        s.sql("INSERT INTO sent VALUES (2); INSERT INTO unsent VALUES (2); INSERT INTO low VALUES (2)");
        let holder = s.connect();
        holder.sql("BEGIN; LOCK TABLE sent, unsent, low");
        let run = s.start();
        s.sql("INSERT INTO high VALUES (13); INSERT INTO free VALUES (3)");
        s.catch_up(&run);
        let ids = ["sent", "unsent", "tree", "free"].map(|table| column(&s.records(table), "id"));
        assert_eq!(ids, [vec![1, 2], vec![2], vec![2, 13], vec![3]]);
    }
}
