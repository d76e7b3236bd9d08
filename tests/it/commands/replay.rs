//! `replay` rebuilds a table from its topic, or copies a range of records.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{Converter, LARGE, lines, on_topic};
use crate::harness::{Kind, Process, Scenario, Server, Verdict, kafka};

const ROWS: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b');";

fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_key(Value::to_string);
    rows
}

#[track_caller]
fn replay(s: &Scenario, options: &[&str]) -> Vec<Value> {
    sorted(lines(&on_topic("replay", &s.topic("t"), options), 0))
}

#[test]
fn a_table_is_rebuilt_as_of_an_offset_a_time_and_a_position() {
    let mut s = Scenario::new(ROWS);
    let run = s.set("topic.creation.default.partitions", 2).start_and_backfill();
    let mut moments = Vec::new();
    for sql in [
        "INSERT INTO t SELECT g, 'c' FROM generate_series(3, 9) g",
        "UPDATE t SET v = 'd' WHERE id > 5; DELETE FROM t WHERE id = 1",
        "UPDATE t SET id = 10 WHERE id = 2; INSERT INTO t VALUES (1, 'again')",
    ] {
        s.sql(sql);
        let (time, position) =
            (s.db.value("SELECT to_json(clock_timestamp()) #>> '{}'"), s.position());
        s.catch_up(&run);
        let offsets: Vec<_> =
            s.records("t").iter().map(|r| format!("{}:{}", r.partition, r.offset)).collect();
        moments.push((sorted(s.rows("t")), offsets.join(","), time, position));
    }
    for (rows, offsets, time, position) in &moments {
        for option in [["--to-offset", offsets], ["--to-time", time], ["--to-position", position]] {
            assert_eq!(replay(&s, &option), *rows, "{option:?}");
        }
    }
    assert_eq!(replay(&s, &[]), sorted(s.rows("t")));
    let beyond = on_topic("replay", &s.topic("t"), &["--to-offset", "999"]);
    assert!(beyond.expect_refusal("bad-config").contains("offset 999"));
}

#[test]
fn unchanged_values_are_filled_in_and_keyless_rows_counted_under_every_converter() {
    for converter in Converter::ALL {
        let mut s = converter.scenario(&format!(
            "{LARGE} CREATE TABLE keyless (v int); ALTER TABLE keyless REPLICA IDENTITY FULL;
             INSERT INTO keyless VALUES (1), (1), (1), (2)"
        ));
        let run = s.set("unchanged.toast.handling", "placeholder").start_and_backfill();
        s.sql("UPDATE t SET n = 1; UPDATE t SET n = 2; DELETE FROM t WHERE id > 1");
        s.sql("DELETE FROM keyless WHERE ctid = '(0,1)'; UPDATE keyless SET v = 3 WHERE v = 2");
        s.catch_up(&run);
        let keyless = sorted(lines(&on_topic("replay", &s.topic("keyless"), &[]), 0));
        if converter == Converter::String {
            assert_eq!(replay(&s, &[]), [format!("Struct{{id=1,n=2,body={}}}", "x".repeat(5000))]);
            assert_eq!(keyless, ["Struct{v=1}", "Struct{v=1}", "Struct{v=3}"]);
        } else {
            assert_eq!((replay(&s, &[]), keyless), (s.rows("t"), sorted(s.rows("keyless"))));
        }
    }
}

#[test]
fn what_retention_has_taken_is_reported() {
    let mut s = Scenario::new(ROWS);
    s.set("topic.creation.default.cleanup.policy", "delete").start_and_backfill().stop();
    let (topic, copy) = (s.topic("t"), s.topic("copy"));
    kafka::delete_records_before(&topic, 1);
    for options in [&[][..], &["--into", &copy]] {
        let replay = on_topic("replay", &topic, options);
        assert!(replay.expect_halt("range-damaged").contains("partition 0"));
        assert_eq!(replay.output(), "");
    }
    assert_eq!(replay(&s, &["--allow-gaps"]), [json!({"id": 2, "v": "b"})]);
    on_topic("replay", &topic, &["--into", &copy, "--from-offset", "1"]).expect_exit(0);
    assert_eq!(kafka::read(&copy).len(), 1);
}

#[test]
fn a_compacted_topic_gives_its_past_only_where_that_is_provably_whole() {
    let mut s = Scenario::new(ROWS);
    let run = s.set("topic.creation.default.cleanup.policy", "compact").start_and_backfill();
    for sql in
        ["INSERT INTO t VALUES (3, 'c')", "UPDATE t SET v = 'd' WHERE id = 3", "DELETE FROM t"]
    {
        s.sql(sql);
        s.catch_up(&run);
    }
    let offsets: Vec<_> = s.records("t").iter().map(|record| record.offset.to_string()).collect();
    assert_eq!(replay(&s, &["--to-offset", &offsets[1]]).len(), 2);
    on_topic("replay", &s.topic("t"), &["--to-offset", &offsets[2]]).expect_halt("range-damaged");
    assert_eq!(replay(&s, &["--to-offset", &offsets[3]]).len(), 3);
    assert_eq!(replay(&s, &[]).len(), 0);
    on_topic("replay", &s.topic("t"), &["--into", &s.topic("copy")]).expect_halt("range-damaged");
}

#[test]
fn a_range_is_copied_exactly_once_though_the_copy_is_killed() {
    let mut s = Converter::Json.scenario(
        "CREATE TABLE t AS SELECT generate_series(1, 50000) id; ALTER TABLE t ADD PRIMARY KEY (id)",
    );
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET id = 0 WHERE id = 1; INSERT INTO t VALUES (1)");
    s.catch_up(&run);
    run.stop();
    let (topic, copy) = (s.topic("t"), s.topic("copy"));
    let records = kafka::read_text(&topic);
    let wanted = &records[10..records.len() - 1];
    let (from, to) = (wanted[0].offset.to_string(), wanted[wanted.len() - 1].offset.to_string());
    let options = ["--into", &copy, "--from-offset", &from, "--to-offset", &to];

    // The second transaction's records are stored, and its commit never arrives.
    let broker = s.proxy(Server::Kafka);
    static COMMITS: AtomicUsize = AtomicUsize::new(0);
    broker.intercept(|message| match message.kind == Kind::END_TRANSACTION {
        true if COMMITS.fetch_add(1, Ordering::SeqCst) > 0 => Verdict::Drop,
        _ => Verdict::Forward,
    });
    let first = Process::rowferry(
        &[&["replay", &topic, "--bootstrap-servers", &s.bootstrap], &options[..]].concat(),
    );
    first.wait_until("the second commit", || COMMITS.load(Ordering::SeqCst) > 1);
    first.kill();

    let copied = || {
        let replay = on_topic("replay", &topic, &options);
        replay.expect_exit(0);
        replay.output().split(' ').nth(1).unwrap().parse::<usize>().unwrap()
    };
    assert!((1..wanted.len()).contains(&copied()));
    assert_eq!(copied(), 0);
    let content =
        |r: &kafka::Record| (r.key_bytes.clone(), r.value_bytes.clone(), r.headers.clone());
    assert!(kafka::read_text(&copy).iter().map(content).eq(wanted.iter().map(content)));
}

#[test]
fn a_range_of_times_is_copied_once_while_records_come_and_go() {
    let mut s = Scenario::new(ROWS);
    s.set("topic.creation.default.cleanup.policy", "delete");
    let run = s.set("topic.creation.default.partitions", 4).start_and_backfill();
    let now =
        || s.db.value("SELECT to_json(clock_timestamp() + '1 ms') #>> '{}' FROM pg_sleep(0.002)");
    let insert = |first: i32, last: i32| {
        s.sql(&format!(
            "SELECT pg_sleep(0.003); INSERT INTO t SELECT generate_series({first}, {last})"
        ));
        s.catch_up(&run);
    };
    let (topic, copy, from) = (s.topic("t"), s.topic("copy"), now());
    let copy_with =
        |options: &[&str]| on_topic("replay", &topic, &[&["--into", &copy], options].concat());
    let copied = |options: &[&str]| {
        copy_with(options).expect_exit(0);
        sorted(kafka::read(&copy).iter().map(|record| record.key["id"].clone()).collect())
    };
    // Three partitions have no record from that time yet, and so no offset for it.
    insert(10, 10);
    assert_eq!(copied(&["--from-time", &from]), [10]);
    insert(11, 29);
    let to = now();
    insert(30, 39);
    assert_eq!(copied(&["--from-time", &from, "--to-time", &to]), Vec::from_iter(10..30));
    assert_eq!(copied(&["--from-time", &from]), Vec::from_iter(10..40));
    copy_with(&["--from-time", &to, "--to-time", &from]).expect_refusal("bad-config");

    // Retention moves a time's offsets. That is no loss to a copy that has passed them.
    let first = s
        .records("t")
        .into_iter()
        .find(|it| it.partition == 0 && it.key["id"].as_i64() >= Some(30));
    kafka::delete_records_before(&topic, first.unwrap().offset);
    assert_eq!(copied(&["--from-time", &from]), Vec::from_iter(10..40));
    copy_with(&["--from-time", &now()]).expect_exit(0);
    copy_with(&["--from-time", "2000-01-01"]).expect_halt("range-damaged");
}

#[test]
fn it_says_when_the_topic_was_never_given_the_whole_table() {
    let mut s = Scenario::new(&format!("{ROWS} INSERT INTO t SELECT generate_series(3, 200)"));
    let doubts = |s: &Scenario, has_connector: bool| {
        let options = ["--connector", &s.connector_file()];
        let replay = on_topic("replay", &s.topic("t"), &options[..2 * usize::from(has_connector)]);
        replay.expect_exit(0);
        let log = replay.log();
        String::from_iter(log.lines().filter_map(|it| Some(it.split_once("whole table: ")?.1)))
    };
    let run = s.set("snapshot.mode", "no_data").start();
    s.sql("INSERT INTO t VALUES (0)");
    s.catch_up(&run);
    assert!(doubts(&s, false).contains("no backfilled row"));
    assert!(doubts(&s, true).contains("the settings left out"));
    run.stop();

    s.set("incremental.snapshot.chunk.size", 7).set("snapshot.max.rows.per.second", 5);
    let reset = s.command("reset", &["--yes"]);
    reset.wait_until("a chunk", || s.records("t").len() > 1);
    reset.stop();
    assert!(doubts(&s, false).contains("but not the last"));
    assert!(doubts(&s, true).contains("a backfill is unfinished"));

    let _run = s.unset("snapshot.max.rows.per.second").start_and_backfill();
    assert_eq!(doubts(&s, false), "");
    s.command("verify", &[]).expect_exit(0);
    crate::harness::wait_until("the drift to be withdrawn", || doubts(&s, true).is_empty());
    assert!(doubts(s.set("skipped.operations", "d"), true).contains("leaves out deletes"));
}

#[test]
fn a_truncate_record_of_debeziums_removes_the_rows_before_it() {
    let s = Scenario::new("SELECT 1");
    kafka::create_topic(&s.topic("t"), 1, &[]);
    for (key, op, after) in
        [("1", "c", json!({"id": 1})), ("null", "t", Value::Null), ("2", "c", json!({"id": 2}))]
    {
        let value = json!({"before": null, "after": after, "source": {}, "op": op});
        kafka::produce(&s.topic("t"), key.as_bytes(), value.to_string().as_bytes());
    }
    assert_eq!(replay(&s, &["--to-offset", "0"]), [json!({"id": 1})]);
    assert_eq!(replay(&s, &[]), [json!({"id": 2})]);
}
