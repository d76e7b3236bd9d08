//! Transactions that PostgreSQL sends before they end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::*;
use crate::harness::backfill::start_with_chunk_held;

const STOPS_STREAMING: &str = "going on as with slot.streaming=false";
const BLOCK_STOP: Kind = Kind::Pgoutput(b'E');

fn scenario() -> Scenario {
    Scenario::on(Cluster::private(&[STREAM_EARLY, "max_prepared_transactions = 2"]), TABLES)
}

/// A figure of the server's on the slot of this name.
fn statistic(s: &Scenario, slot: &str, name: &str) -> i64 {
    let query = format!("SELECT {name} FROM pg_stat_replication_slots WHERE slot_name = '{slot}'");
    s.db.values(&query).pop().map_or(0, |figure| figure.parse().unwrap())
}

#[test]
fn of_interleaved_streams_only_what_commits_arrives_and_no_file_is_left() {
    let mut s = scenario();
    s.set("provide.transaction.metadata", true);
    let folder = SpillFolder::of(&mut s);
    let run = s.start_and_backfill();
    let first = begin(&s, &insert(1, 1000));
    let undone: Vec<_> = (100..120).map(|n| begin(&s, &insert(n * 1000, n * 1000 + 999))).collect();
    let empty = begin(&s, &format!("SAVEPOINT a; {} ROLLBACK TO a", insert(5001, 6000)));
    let prepared = begin(&s, &insert(7001, 8000));
    prepared.sql("PREPARE TRANSACTION 'p'");
    first.sql(&format!("SAVEPOINT a; SAVEPOINT b; {} RELEASE b", insert(1001, 2000)));
    first.sql(&format!("{} SAVEPOINT c; {}", insert(2001, 3000), insert(3001, 4000)));
    catch_up_with_open(&s, &run);
    assert!(matches!(folder.open_in(&run)[..], [bytes] if bytes > 1 << 20), "one file for all");

    first.sql(&format!(
        "ROLLBACK TO a; {} SAVEPOINT d; {}",
        insert(1001, 1500),
        insert(1501, 2500)
    ));
    undone.iter().for_each(|session| session.sql("ROLLBACK"));
    empty.sql("COMMIT");
    s.sql("COMMIT PREPARED 'p'");
    first.sql("COMMIT");
    catch_up_with_open(&s, &run);

    assert_eq!(ids(&s), Vec::from_iter((7001..=8000).chain(1..=2500)));
    assert_whole_transactions(&s.records("t"));
    let begins_and_ends = kafka::read(&format!("{}.transaction", s.name));
    assert_eq!(begins_and_ends.len(), 2 * 4, "two ticks, and two streams that have rows");
    assert_eq!(folder.open_in(&run), [0; 0]);
    assert!(!run.log().contains(STOPS_STREAMING));
}

#[test]
fn a_savepoint_that_the_server_spilled_before_it_streamed_it_is_rolled_back_too() {
    let s = scenario();
    let run = s.start_and_backfill();
    // The server reads its own spill back 4,096 changes at a time, and loses count past that.
    let open = begin(&s, &format!("{} SAVEPOINT a; {}", insert(1, 10), insert(1001, 7000)));
    open.sql("ALTER TABLE t ADD undone int; INSERT INTO t VALUES (0, '', 0)");
    catch_up_with_open(&s, &run);
    run.kill();

    let run = s.start();
    open.sql(&format!("SAVEPOINT b; {}", insert(8001, 9000)));
    catch_up_with_open(&s, &run);
    open.sql(&format!("ROLLBACK TO a; {} COMMIT", insert(11, 20)));
    s.sql(&insert(21, 21));
    s.catch_up(&run);

    run.wait_until("the server's spill", || statistic(&s, &s.name, "spill_txns") > 0);
    assert_eq!(ids(&s), Vec::from_iter(1..=21));
    s.assert_topic_equals_table("t");
    assert!(!run.log().contains(STOPS_STREAMING));
}

#[test]
fn columns_and_types_count_from_where_a_stream_adds_them_unless_it_rolls_them_back() {
    let s = scenario();
    let run = s.start_and_backfill();
    let add = |name: &str| {
        format!("CREATE TYPE {name} AS ENUM ('x'); ALTER TABLE t ADD {name} {name} DEFAULT 'x';")
    };
    let undone = begin(&s, &format!("{} {}", add("never"), insert(1, 1000)));
    catch_up_with_open(&s, &run);
    undone.sql("ROLLBACK");
    s.sql(&insert(0, 0));
    let open = begin(&s, &format!("SAVEPOINT a; {} {}", add("undone"), insert(1, 1000)));
    catch_up_with_open(&s, &run);
    open.sql(&format!("ROLLBACK TO a; {} {} {}", insert(1, 1000), add("kept"), insert(1001, 2000)));
    open.sql("COMMIT");
    s.sql(&insert(2001, 2001));
    s.catch_up(&run);

    let row = |id| match id {
        ..=1000 => json!({"id": id, "v": CANARY}),
        _ => json!({"id": id, "v": CANARY, "kept": "x"}),
    };
    assert!(s.records("t").iter().map(|record| record.after().clone()).eq((0..=2001).map(row)));
    assert!(!run.log().contains(STOPS_STREAMING));
}

#[test]
fn a_logical_message_in_a_stream_arrives_in_its_place_unless_it_is_rolled_back() {
    let mut s = scenario();
    s.set("message.prefix.exclude.list", "unwanted").set("errors.max.retries", 0);
    let run = s.start_and_backfill();
    let emit = |prefix: &str| format!("SELECT pg_logical_emit_message(true, '{prefix}', '');");
    let open = begin(&s, &format!("{} {}", emit("unwanted"), insert(1, 1000)));
    s.sql("SELECT pg_logical_emit_message(false, 'at once', '')");
    catch_up_with_open(&s, &run);
    assert!(!run.log().contains(STOPS_STREAMING));

    // A stream shows no difference between these two.
    open.sql(&format!("{} SAVEPOINT a; {} {}", emit("kept"), emit("undone"), insert(1001, 2000)));
    catch_up_with_open(&s, &run);
    open.sql("ROLLBACK TO a; COMMIT");
    s.catch_up(&run);

    let messages = kafka::read(&format!("{}.message", s.name));
    let prefixes: Vec<_> = messages.iter().map(|it| &it.value["message"]["prefix"]).collect();
    assert_eq!(prefixes, ["at once", "kept"]);
    assert_eq!(ids(&s), Vec::from_iter(1..=1000));
    assert_eq!(run.log().matches(STOPS_STREAMING).count(), 1);
}

#[test]
fn a_keepalive_inside_a_block_is_no_progress() {
    let mut s = scenario();
    let database = s.proxy(Server::Postgres);
    let run = s.start_and_backfill();
    let blocks = Arc::new(AtomicUsize::new(0));
    let counter = blocks.clone();
    database.intercept(move |message| {
        if message.kind == BLOCK_STOP {
            counter.fetch_add(1, Ordering::SeqCst);
            let far_ahead = (1_u64 << 40).to_be_bytes();
            message.bytes.splice(..0, [&b"d\0\0\0\x16k"[..], &far_ahead, &[0; 8], &[1]].concat());
        }
        Verdict::Forward
    });
    s.sql(&insert(1, 2000));
    s.catch_up(&run);

    assert!(blocks.load(Ordering::SeqCst) > 1);
    assert!(!s.slot_has_reached("100/0"));
    assert_eq!(ids(&s), Vec::from_iter(1..=2000));
}

#[test]
fn a_replay_that_waits_for_kafka_answers_the_server_and_acknowledges_none_of_it() {
    let mut s = scenario();
    let folder = SpillFolder::of(&mut s);
    let (database, kafka) = (s.proxy(Server::Postgres), s.proxy(Server::Kafka));
    let run = s.start_and_backfill();
    let open =
        begin(&s, "INSERT INTO t SELECT g, repeat('x', 80000) FROM generate_series(1, 800) g");
    catch_up_with_open(&s, &run);
    let (answers, mut has_committed) = (Arc::new(AtomicUsize::new(0)), false);
    let counter = answers.clone();
    database.intercept(move |message| {
        has_committed |= message.kind == Kind::Pgoutput(b'c');
        let is_status = message.from_client && message.kind == Kind::Postgres(b'd');
        counter.fetch_add(usize::from(has_committed && is_status), Ordering::SeqCst);
        Verdict::Forward
    });
    kafka.when(Verdict::Hold, |message| message.kind == Kind::PRODUCE);
    open.sql("COMMIT");
    let end = s.position();
    run.wait_until("answers", || answers.load(Ordering::SeqCst) > 5);
    assert_eq!(folder.open_in(&run).len(), 1, "the replay has not ended");
    assert!(!s.slot_has_reached(&end));
    run.kill();
    assert!(!folder.has_names());

    kafka.cut();
    kafka.resume();
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(ids(&s), Vec::from_iter(1..=800));
}

#[test]
fn a_streamed_transaction_drops_just_its_own_rows_from_a_waiting_chunk() {
    let mut s = scenario();
    s.sql("INSERT INTO t VALUES (-1, 'marker'), (-2, 'b'), (-3, 'c'), (-4, 'd')");
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    let open = begin(&s, "UPDATE t SET v = 'new' WHERE id = -1; DELETE FROM t WHERE id = -2");
    open.sql(&format!("SAVEPOINT a; DELETE FROM t WHERE id = -3; {}", insert(1, 1000)));
    catch_up_with_open(&s, &run);
    open.sql("ROLLBACK TO a; COMMIT");
    // One that stays open holds no chunk up.
    let later = begin(&s, &format!("UPDATE t SET v = 'later' WHERE id = -4; {}", insert(1, 1000)));
    catch_up_with_open(&s, &run);
    database.resume();
    run.wait_for_log("backfill complete");
    later.sql("COMMIT");
    s.catch_up(&run);

    run.wait_until("two streams", || statistic(&s, &s.name, "stream_txns") >= 2);
    assert_eq!(ops(&s.records("t")[..7]), "ud-rruc");
    s.assert_topic_equals_table("t");
}

#[test]
fn the_records_are_the_same_with_streaming_and_without() {
    compare_with_and_without_streaming(scenario());
}

#[test]
fn the_records_are_the_same_with_streaming_and_without_on_the_newest_version() {
    compare_with_and_without_streaming(Scenario::on(Cluster::newest(&[STREAM_EARLY]), TABLES));
}

fn compare_with_and_without_streaming(mut s: Scenario) {
    s.sql("ALTER TABLE t REPLICA IDENTITY FULL, ALTER v SET STORAGE EXTERNAL");
    let (streamed, whole) = (s.name.clone(), format!("{}_whole", s.name));
    let become_connector = |s: &mut Scenario, name: &String| {
        s.name.clone_from(name);
        s.set("slot.name", name).set("topic.prefix", name).set("publication.name", name);
        s.set("slot.streaming", *name == streamed);
    };
    become_connector(&mut s, &whole);
    let whole_run = s.start_and_backfill();
    become_connector(&mut s, &streamed);
    let mut run = s.start_and_backfill();

    let mut random = fastrand::Rng::with_seed(16);
    let mut sessions = [(); 3].map(|()| (begin(&s, ""), 0));
    for step in 0..150 {
        let index = random.usize(..sessions.len());
        // Each has keys of its own, so that none waits for another.
        let first = index as i64 * 1_000_000 + step * 1000;
        let (session, savepoints) = &mut sessions[index];
        session.sql(&random_statement(&mut random, first, savepoints));
        if step == 75 {
            catch_up_with_open(&s, &run);
            run.kill();
            run = s.start();
        }
    }
    sessions.iter().for_each(|(session, _)| session.sql("COMMIT"));

    let [with, without] = [(&streamed, &run), (&whole, &whole_run)].map(|(name, run)| {
        become_connector(&mut s, name);
        s.catch_up(run);
        s.records("t")
    });
    assert_folds_to(&with, &s.rows("t"));
    assert_eq!(with.len(), without.len());
    for (one, other) in with.iter().zip(&without) {
        assert_eq!(essence(one), essence(other));
    }
    run.wait_until("several streams", || statistic(&s, &streamed, "stream_txns") > 3);
    assert_eq!(statistic(&s, &whole, "stream_txns"), 0);
    assert!(!run.log().contains(STOPS_STREAMING));
}

fn random_statement(random: &mut fastrand::Rng, first: i64, savepoints: &mut usize) -> String {
    let own_rows =
        format!("id / 1000000 = {} AND id % 97 = {}", first / 1_000_000, random.u8(..97));
    match (random.u8(..20), random.usize(..=*savepoints)) {
        (0, _) => {
            *savepoints = 0;
            format!("{}; BEGIN", if random.u8(..3) == 0 { "ROLLBACK" } else { "COMMIT" })
        }
        (1..=4, _) => {
            *savepoints += 1;
            format!("SAVEPOINT s{savepoints}")
        }
        (5..=7, back_to @ 1..) => {
            *savepoints = back_to;
            format!("ROLLBACK TO s{back_to}")
        }
        (8, released @ 1..) => {
            *savepoints = released - 1;
            format!("RELEASE s{released}")
        }
        (9..=10, _) => format!("UPDATE t SET v = v || '+' WHERE {own_rows}"),
        (11, _) => format!("DELETE FROM t WHERE {own_rows}"),
        // The server cannot stream in the middle of a large value, and spills instead.
        (12, _) => format!("INSERT INTO t VALUES ({first}, repeat('x', 90000))"),
        // More subtransactions than rowferry remembers, of which every third fails.
        (13, _) => format!(
            "DO $$ BEGIN FOR n IN {first}..{first} + 500 LOOP
                BEGIN INSERT INTO t VALUES (n); PERFORM 1 / (n % 3);
                EXCEPTION WHEN division_by_zero THEN END;
             END LOOP; END $$"
        ),
        _ => insert(first, first + random.i64(0..600)),
    }
}

/// All that does not depend on the connector's name or clock.
fn essence(record: &Record) -> [&Value; 7] {
    let (value, source) = (&record.value, &record.value["source"]);
    let [position, xid, time] = ["lsn", "txId", "ts_us"].map(|field| &source[field]);
    [&record.key, &value["op"], &value["before"], &value["after"], position, xid, time]
}
