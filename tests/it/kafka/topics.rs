//! How topics are created, and where keys go in them.

use crate::harness::*;

#[test]
fn topics_follow_the_creation_groups_and_their_default() {
    let mut s = Scenario::new(
        "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1);
         CREATE TABLE audit (id int PRIMARY KEY); INSERT INTO audit VALUES (1)",
    );
    for (key, value) in [
        ("default.partitions", "3"),
        ("default.replication.factor", "1"),
        ("default.cleanup.policy", "compact"),
        ("groups", "logs"),
        ("logs.include", r".*\.audit"),
        ("logs.partitions", "2"),
        ("logs.cleanup.policy", "delete"),
        ("logs.retention.ms", "123456789"),
    ] {
        s.set(&format!("topic.creation.{key}"), value);
    }
    let _run = s.start_and_backfill();

    let (orders, audit, partitions) = (s.topic("orders"), s.topic("audit"), kafka::topics(&s.name));
    assert_eq!([&orders, &audit, &s.state_topic()].map(|topic| partitions[topic]), [3, 2, 1]);
    assert_eq!(kafka::topic_setting(&orders, "cleanup.policy"), "compact");
    assert_eq!(kafka::topic_setting(&audit, "cleanup.policy"), "delete");
    assert_eq!(kafka::topic_setting(&audit, "retention.ms"), "123456789");
}

#[test]
fn without_settings_a_topic_has_the_brokers_partitions_and_is_compacted() {
    let s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let _run = s.start_and_backfill();
    assert_eq!(kafka::topics(&s.name)[&s.topic("t")], 1);
    assert_eq!(kafka::topic_setting(&s.topic("t"), "cleanup.policy"), "compact");
}

#[test]
fn keys_go_where_javas_partitioner_sends_them_in_a_topic_that_exists() {
    assert_eq!(
        [&b"21"[..], b"foobar"].map(|key| murmur2(key).cast_signed()),
        [-973932308, -790332482]
    );
    let s = Scenario::new("CREATE TABLE t (id text PRIMARY KEY)");
    s.sql("INSERT INTO t SELECT repeat('a', g) FROM generate_series(1, 50) g");
    kafka::create_topic(&s.topic("t"), 7, &[]);
    let run = s.start_and_backfill();
    s.sql("DELETE FROM t");
    s.catch_up(&run);

    let records = s.records("t");
    assert_eq!(records.len(), 150);
    for record in records {
        let expected = (murmur2(&record.key_bytes.unwrap()) & 0x7fff_ffff) % 7;
        assert_eq!(record.partition.cast_unsigned(), expected, "key {}", record.key);
    }
}

#[test]
fn batches_that_share_a_transaction_over_many_partitions_arrive_once() {
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY, filler text)");
    kafka::create_topic(&s.topic("t"), 220, &[]);
    let broker = s.proxy(Server::Kafka);
    s.start_and_backfill().stop();
    for first in (0..6000).step_by(500) {
        let ids = format!("generate_series({first}, {first} + 499)");
        s.sql(&format!("INSERT INTO t SELECT g, repeat('x', 4000) FROM {ids} g"));
    }
    // Before the commit, and then before its answer.
    for from_client in [true, false] {
        let (topic, mut has_rows) = (s.topic("t"), false);
        broker.when(Verdict::Hold, move |m| {
            has_rows |= m.kind == Kind::ADD_PARTITIONS && m.contains(&topic);
            has_rows && m.kind == Kind::END_TRANSACTION && m.from_client == from_client
        });
        let run = s.spawn();
        run.wait_until("the moment to kill", || broker.intercepted() > 0);
        run.kill();
        broker.cut();
        broker.resume();
    }
    s.catch_up(&s.start());
    assert_ledger(&s.records("t"), &s.rows("t"));
}

/// MurmurHash2, with the seed of Kafka's Java client.
fn murmur2(bytes: &[u8]) -> u32 {
    let multiply = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ u32::try_from(bytes.len()).unwrap();
    for word in words {
        let word = multiply(u32::from_le_bytes(*word));
        hash = multiply(hash) ^ multiply(word ^ (word >> 24));
    }
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |word, &byte| (word << 8) | u32::from(byte)));
    }
    hash = multiply(hash ^ (hash >> 13));
    hash ^ (hash >> 15)
}

#[test]
fn two_tables_never_share_a_topic() {
    let mut s = Scenario::new(
        r#"CREATE TABLE "a b" (id int PRIMARY KEY); INSERT INTO "a b" VALUES (1);
           CREATE TABLE a_b (id int PRIMARY KEY); INSERT INTO a_b VALUES (1)"#,
    );
    s.set("schema.name.adjustment.mode", "avro");
    let message = s.spawn().expect_halt("name-collision");
    assert!(message.contains("a b") && message.contains("a_b"), "{message}");
}

/// The proxy misspells two settings, so that the broker refuses them as a managed cluster would.
#[test]
fn topics_do_without_the_settings_that_a_cluster_refuses_unless_the_user_gave_them() {
    const CREATE_TOPICS: Kind = Kind::Kafka(19);
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let proxy = s.proxy(Server::Kafka);
    proxy.intercept(|message| {
        for name in ["segment.bytes", "min.compaction.lag.ms"] {
            if message.from_client && message.kind == CREATE_TOPICS {
                while let Some(at) = memchr::memmem::find(&message.bytes, name.as_bytes()) {
                    message.bytes[at] = b'X';
                }
            }
        }
        Verdict::Forward
    });
    s.command("check", &[]).expect_exit(0);
    let run = s.start_and_backfill();
    assert!(run.log().contains("own segment.bytes, min.compaction.lag.ms,"), "{}", run.log());
    let state = ["cleanup.policy", "max.message.bytes"];
    assert_eq!(state.map(|it| kafka::topic_setting(&s.state_topic(), it)), ["compact", "8388608"]);
    assert_eq!(kafka::topic_setting(&s.topic("t"), "cleanup.policy"), "delete");
    run.stop();

    s.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)");
    s.set("topic.creation.default.segment.bytes", 2_000_000);
    assert!(s.spawn().expect_refusal("bad-config").contains("topic.creation.*"));
}

/// The records of many topics are held compressed, and later batches are taken in while they are sent.
#[test]
fn a_backlog_over_many_topics_arrives_once_and_in_order_through_a_kill() {
    const TABLES: i64 = 80;
    const ROUNDS: i64 = 60;
    let mut s = Scenario::new(&String::from_iter(
        (0..TABLES).map(|n| format!("CREATE TABLE t{n} (id int PRIMARY KEY, body text);")),
    ));
    s.set("key.converter", "org.apache.kafka.connect.json.JsonConverter");
    s.set("value.converter", "org.apache.kafka.connect.json.JsonConverter");
    s.set("key.converter.schemas.enable", false).set("value.converter.schemas.enable", false);
    s.start_and_backfill().stop();
    for id in 0..ROUNDS {
        let insert = |n| {
            let repeats = (id * 37 + n * 101) % 900;
            format!("INSERT INTO t{n} VALUES ({id}, repeat(md5('{id} {n}'), {repeats}));")
        };
        s.sql(&String::from_iter((0..TABLES).map(insert)));
    }
    let ids = |table: &str| column(&kafka::read_text(&s.topic(table)), "id");
    let run = s.start();
    run.wait_until("the first rows", || ids("t0").len() > 10);
    run.kill();
    let run = s.start();
    s.catch_up(&run);
    for table in (0..TABLES).step_by(13).map(|n| format!("t{n}")) {
        assert_eq!(ids(&table), Vec::from_iter(0..ROUNDS), "{table}");
    }
    s.command("verify", &[]).expect_exit(0);
}
