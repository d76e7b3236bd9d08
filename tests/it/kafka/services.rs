//! Redpanda, Event Hubs and a frozen broker, each imitated by a proxy before the test broker.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use memchr::memmem;

use crate::harness::*;

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, repeat('a', 5000))";

#[test]
fn a_transaction_that_a_kill_left_open_on_redpanda_does_not_hold_up_the_start() {
    let mut s = Scenario::new(TABLE);
    let broker = s.proxy(Server::Kafka);
    broker.intercept(services::redpanda);
    s.start_and_backfill().stop();
    let transaction = [services::BEGIN, (b"checkpoint", b"never"), (b"state", b"committed")];
    for length in [1, 3] {
        kafka::abandon_transaction(&s.state_topic(), &transaction[..length]);
        s.sql(&format!("INSERT INTO t VALUES (1 + {length})"));
        let run = s.start();
        s.catch_up(&run);
        run.stop();
    }
    assert_eq!(column(&s.records("t"), "id"), [1, 2, 4]);
}

#[derive(Clone, Copy, PartialEq)]
enum Lack {
    Transactions,
    Compaction,
    Nothing,
}

/// Gives the codecs that it has been sent. It refuses all but gzip.
fn event_hubs(broker: &Proxy, topics: [String; 2], lack: Lack) -> Arc<Mutex<BTreeSet<u8>>> {
    let (codecs, mut refused) = (Arc::<Mutex<BTreeSet<u8>>>::default(), HashSet::new());
    let (seen, mut login) = (codecs.clone(), services::login("PLAIN", |_| Ok(0)));
    broker.intercept(move |m| {
        login(m);
        match (m.kind, m.from_client, lack) {
            (Kind::API_VERSIONS, false, Lack::Transactions) => services::unlist_transactions(m),
            (Kind::CREATE_TOPICS, true, Lack::Compaction) => {
                m.replace(b"\0\x07compact", b"\0\x07unknown")
            }
            (Kind::PRODUCE, true, _) => {
                seen.lock().unwrap().insert(services::codec(m));
                refused.extend(
                    (services::codec(m) > 1).then(|| (m.connection, m.bytes[8..12].to_vec())),
                );
            }
            (Kind::PRODUCE, false, _)
                if refused.remove(&(m.connection, m.bytes[4..8].to_vec())) =>
            {
                let after = |it: &String| Some(memmem::find(&m.bytes, it.as_bytes())? + it.len());
                // UNSUPPORTED_FOR_MESSAGE_FORMAT, after the count of partitions and the first's index.
                let error = topics.iter().find_map(after).unwrap() + 5;
                m.bytes[error..error + 2].copy_from_slice(&[0, 43]);
            }
            _ => {}
        }
        Verdict::Forward
    });
    codecs
}

#[test]
fn event_hubs_gets_gzip_and_what_it_lacks_is_named() {
    let mut s = Scenario::new(TABLE);
    let (broker, topics) = (s.proxy(Server::Kafka), [s.state_topic(), s.topic("t")]);
    let jaas =
        format!(r#"PlainLoginModule required username="$ConnectionString" password={CANARY};"#);
    s.set("producer.override.security.protocol", "SASL_PLAINTEXT");
    s.set("producer.override.sasl.mechanism", "PLAIN")
        .set("producer.override.sasl.jaas.config", jaas);

    event_hubs(&broker, topics.clone(), Lack::Transactions);
    let halt = s.spawn().expect_halt("kafka-failed");
    assert!(halt.contains("has no transactions") && halt.contains("Premium"), "{halt}");
    s.assert_nothing_created();

    event_hubs(&broker, topics.clone(), Lack::Compaction);
    let check = s.command("check", &[]);
    check.expect_exit(1);
    let report = check.output();
    assert!(report.contains("state compacted") && report.contains("in Azure"), "{report}");

    event_hubs(&broker, topics.clone(), Lack::Nothing);
    s.set("producer.override.compression.type", "lz4");
    assert!(s.spawn().expect_refusal("bad-config").contains("gzip or none"));

    let codecs = event_hubs(&broker, topics, Lack::Nothing);
    s.unset("producer.override.compression.type");
    let run = s.start_and_backfill();
    s.assert_topic_equals_table("t");
    assert_eq!(codecs.lock().unwrap().last(), Some(&1));
    s.sql("INSERT INTO t VALUES (2, repeat('a', 1100000))");
    assert!(run.expect_halt("record-too-large").contains("the producer's max.request.size"));
}

#[test]
fn a_silent_broker_is_left_once_the_cluster_no_longer_lists_it() {
    let mut s = Scenario::new(TABLE);
    let real = services::broker_address(s.bootstrap.rsplit(':').next().unwrap().parse().unwrap());
    let broker = s.proxy(Server::Kafka);
    let (listed, topic) = (services::broker_address(broker.port()), s.topic("t"));
    let is_armed = Arc::new(AtomicBool::new(false));
    let (freezes, mut is_frozen, mut old) = (is_armed.clone(), false, HashSet::new());
    // From a row on, the connections that there are stay silent, and new ones hear of another broker.
    broker.intercept(move |m| {
        old.extend((!is_frozen).then_some(m.connection));
        is_frozen |= freezes.load(SeqCst) && m.kind == Kind::PRODUCE && m.contains(&topic);
        if is_frozen {
            m.replace(&listed, &real);
        }
        if is_frozen && old.contains(&m.connection) { Verdict::Hold } else { Verdict::Forward }
    });
    let run = s.start_and_backfill();
    is_armed.store(true, SeqCst);
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert!(run.log().contains(&format!("leaving {}", s.bootstrap)));
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);
}
