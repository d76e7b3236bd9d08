use rdkafka::message::Headers;

use super::*;
use crate::kafka::ffi::ConfigResource;

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn deliver(sink: &mut Sink, records: &Records) -> Result<(), Fault> {
    sink.send(records)?;
    sink.commit()
}

#[test]
fn null_and_empty_parts_and_headers_arrive_as_they_were_sent() {
    let fixture = Fixture::new();
    let topics: [Arc<str>; 2] = ["a", "b"].map(|suffix| fixture.topic(suffix).into());
    let headers = [
        Header { name: "some".into(), value: Some(b"value".to_vec()) },
        Header { name: "none".into(), value: None },
    ];
    let mut records = Records::default();
    let stamp = Stamp::default();
    records.push(Record {
        partition_key: None,
        topic: &topics[0],
        key: None,
        value: Some(b""),
        headers: &headers,
        stamp,
    });
    records.push(Record {
        partition_key: None,
        topic: &topics[1],
        key: Some(b"k"),
        value: Some(b"v"),
        headers: &[],
        stamp,
    });
    records.push(Record {
        partition_key: None,
        topic: &topics[0],
        key: Some(b""),
        value: None,
        headers: &[],
        stamp,
    });
    deliver(&mut fixture.sink(), &records).unwrap();

    let found = fixture.committed(&topics[0]);
    let parts: Vec<_> = found.iter().map(|record| (record.key(), record.payload())).collect();
    assert_eq!(parts, [(None, Some(&b""[..])), (Some(&b""[..]), None)]);
    let headers: Vec<_> = found[0].headers().unwrap().iter().map(|h| (h.key, h.value)).collect();
    assert_eq!(headers, [("some", Some(&b"value"[..])), ("none", None)]);
    assert_eq!(fixture.committed_keys(&topics[1]), ["k"]);
}

#[test]
fn records_of_any_size_with_or_without_headers_and_timestamps_keep_their_partitions_order() {
    let fixture = Fixture::with(&[("topic.creation.default.partitions", "3")]);
    let (topic, mut random) = (fixture.topic("t").into(), fastrand::Rng::with_seed(1));
    let header = [Header { name: "h".into(), value: None }];
    let (mut records, mut expected) = (Records::default(), Vec::new());
    for n in 0..3000 {
        // The first thousand are all of the kind that is queued many at a time.
        let kind = if n < 1000 { 9 } else { random.u8(..10) };
        let value = noise(if kind == 0 { random.usize(880..30_000) } else { random.usize(..50) });
        let (key, partition) = (n.to_string().into_bytes(), random.i32(0..3));
        let millis = std::num::NonZeroI64::new(if kind == 1 { 1_700_000_000_000 } else { 0 });
        records.push(Record {
            topic: &topic,
            key: Some(&key),
            value: Some(&value),
            headers: if kind == 2 { &header } else { &[] },
            stamp: Stamp {
                timestamp_millis: millis,
                partition: Some(partition),
                ..Stamp::default()
            },
            partition_key: None,
        });
        expected.push((partition, key, value, kind == 1, kind == 2));
    }
    deliver(&mut fixture.sink(), &records).unwrap();

    let mut found = Vec::from_iter(fixture.committed(&topic).into_iter().map(|it| {
        let (key, value) = (it.key().unwrap().to_vec(), it.payload().unwrap().to_vec());
        let is_stamped = it.timestamp().to_millis() == Some(1_700_000_000_000);
        (it.partition(), key, value, is_stamped, it.headers().is_some())
    }));
    found.sort_by_key(|it| it.0);
    expected.sort_by_key(|it| it.0);
    assert!(found == expected);
}

#[test]
fn accumulated_records_keep_their_order_and_share_their_transactions_fate() {
    let fixture = Fixture::new();
    let topics = Vec::from_iter((0..70).map(|n| fixture.topic(&format!("t{n}"))));
    let batch = |key: &str| {
        let mut batch = Records::default();
        for topic in &topics {
            records(topic, &[key], b"v").move_tail(Default::default(), &mut batch);
        }
        batch
    };
    let mut sink = fixture.sink();
    let accumulate = |sink: &mut Sink, records: Records| {
        sink.open_topics(&records).unwrap();
        sink.accumulate(sink.compress(&records).unwrap().unwrap());
    };
    assert!(sink.compress(&batch("of topics that are not open")).unwrap().is_none());
    accumulate(&mut sink, batch("aborted"));
    assert_eq!(sink.written_partitions(), 70);
    assert!(fixture.cluster.has_records(&topics).unwrap().is_none());
    sink.abort();
    sink.send(&batch("1")).unwrap();
    assert!(sink.compress(&records(&topics[0], &["of one topic"], b"v")).unwrap().is_none());
    accumulate(&mut sink, batch("2"));
    accumulate(&mut sink, records(&topics[69], &["3"], b"v"));
    sink.send(&batch("4")).unwrap();
    accumulate(&mut sink, batch("5"));
    sink.commit().unwrap();
    assert_eq!(fixture.committed_keys(&topics[0]), ["1", "2", "4", "5"]);
    assert_eq!(fixture.committed_keys(&topics[69]), ["1", "2", "3", "4", "5"]);
}

#[test]
fn topics_follow_topic_creation_and_keys_follow_javas_partitioner() {
    let fixture = Fixture::with(&[
        ("topic.creation.default.partitions", "7"),
        ("topic.creation.default.cleanup.policy", "compact"),
    ]);
    let topic = fixture.topic("t");
    // What Java's murmur2 gives for each key.
    let hashes = [("21", -973_932_308), ("foobar", -790_332_482), ("abc", 479_470_107)];
    deliver(&mut fixture.sink(), &records(&topic, &hashes.map(|(key, _)| key), b"v")).unwrap();
    let found = fixture.committed(&topic);
    for (key, hash) in hashes {
        let record = found.iter().find(|record| record.key() == Some(key.as_bytes())).unwrap();
        assert_eq!(record.partition(), (hash & i32::MAX) % 7);
    }
    let policy = fixture
        .cluster
        .admin
        .client()
        .unwrap()
        .setting(ConfigResource::Topic(&topic), "cleanup.policy");
    assert_eq!(policy.unwrap().as_deref(), Some("compact"));
}

#[test]
fn a_topic_that_the_broker_will_not_create_halts_with_its_reason() {
    let fixture = Fixture::with(&[("topic.creation.default.retention.ms", "soon")]);
    let halt = halt(fixture.sink().send(&records(&fixture.topic("t"), &["1"], b"v")));
    assert_eq!(halt.code(), HaltCode::BadConfig);
    assert!(halt.cause().contains("retention.ms"), "{halt}");
}

#[test]
fn a_fence_undoes_the_open_transaction_and_shuts_its_producer_out() {
    // With so small a queue, each record is stored before the next is taken.
    let fixture = Fixture::with(&[("producer.override.buffer.memory", "1024")]);
    let topic = fixture.topic("t");
    let mut old = fixture.sink();
    old.send(&records(&topic, &["lost 1", "lost 2"], &[0; 1000])).unwrap();
    assert!(fixture.cluster.has_records(std::slice::from_ref(&topic)).unwrap().is_some());

    let mut new = fixture.sink();
    new.send(&records(&topic, &["kept 1"], b"v")).unwrap();
    assert!(matches!(old.commit(), Err(Fault::ProducerLost(_))));
    old.abort();
    assert!(matches!(old.put_owner("zombie"), Err(Fault::ProducerLost(_))));
    drop(old);
    deliver(&mut new, &records(&topic, &["kept 2"], b"v")).unwrap();
    assert_eq!(fixture.committed_keys(&topic), ["kept 1", "kept 2"]);
}

#[test]
fn dropping_a_sink_ends_its_transaction_so_that_readers_are_not_held_up() {
    let fixture = Fixture::with(&[("producer.override.buffer.memory", "1024")]);
    let topic = fixture.topic("t");
    let mut sink = fixture.sink();
    sink.send(&records(&topic, &["lost 1", "lost 2"], &[0; 1000])).unwrap();
    drop(sink);
    write_raw(&topic, 0, "later", "v");
    assert_eq!(fixture.committed_keys(&topic), ["later"]);
}

#[test]
fn a_transaction_that_outlives_its_timeout_loses_the_producer() {
    let fixture = Fixture::with(&[
        ("producer.override.transaction.timeout.ms", "1000"),
        ("producer.override.delivery.timeout.ms", "120000"),
        ("producer.override.buffer.memory", "1024"),
    ]);
    let topic = fixture.topic("t");
    let mut sink = fixture.sink();
    sink.send(&records(&topic, &["1", "2"], &[0; 1000])).unwrap();
    // This returns when the broker has ended the transaction.
    assert!(fixture.committed(&topic).is_empty());
    let outcome = deliver(&mut sink, &records(&topic, &["3"], b"v"));
    assert!(matches!(outcome, Err(Fault::ProducerLost(_))), "{outcome:?}");
}

#[test]
fn nothing_commits_after_a_record_that_is_too_large_until_an_abort() {
    for limit in ["producer.override.max.request.size", "topic.creation.default.max.message.bytes"]
    {
        let fixture = Fixture::with(&[(limit, "100000")]);
        let topic = fixture.topic("t");
        let mut sink = fixture.sink();
        sink.send(&records(&topic, &["before"], b"v")).unwrap();
        let halt = halt(deliver(&mut sink, &records(&topic, &["big"], &noise(1_100_000))));
        assert_eq!(halt.code(), HaltCode::RecordTooLarge);
        assert!(halt.cause().contains(&topic) && halt.cause().contains("1100003 bytes"), "{halt}");
        assert!(sink.commit().is_err() && sink.put_owner("me").is_err());

        sink.abort();
        sink.put_status(&Status { halt: Some((&halt).into()), ..Status::default() }).unwrap();
        sink.commit().unwrap();
        let stored = fixture.cluster.read_state().unwrap();
        assert!(stored.status.halt.is_some() && stored.topics.is_empty());
        assert!(fixture.committed(&topic).is_empty());
    }
}

#[test]
fn a_record_larger_than_the_queue_passes_if_the_topic_allows() {
    let fixture = Fixture::with(&[
        ("producer.override.buffer.memory", "100000"),
        ("topic.creation.default.max.message.bytes", "4000000"),
    ]);
    let topic = fixture.topic("t");
    deliver(&mut fixture.sink(), &records(&topic, &["1", "2"], &noise(3_000_000))).unwrap();
    assert_eq!(fixture.committed_keys(&topic), ["1", "2"]);
}

#[test]
fn a_reader_gives_only_what_is_committed_and_ends() {
    let fixture = Fixture::with(&[("producer.override.buffer.memory", "1024")]);
    let topic = fixture.topic("t");
    let mut sink = fixture.sink();
    deliver(&mut sink, &records(&topic, &["1", "2"], b"v")).unwrap();
    sink.send(&records(&topic, &["aborted", "aborted"], &[0; 1000])).unwrap();
    sink.abort();
    deliver(&mut sink, &records(&topic, &["3"], b"v")).unwrap();
    sink.send(&records(&topic, &["open", "open"], &[0; 1000])).unwrap();

    let kafka = KafkaConfig::new(servers());
    let topic_client =
        TopicClient::new(&kafka, &Default::default(), &StopHandle::default()).unwrap();
    let mut spans = topic_client.extent(&topic).unwrap();
    spans.values_mut().for_each(|span| span.start = 1);
    let mut reader = topic_client.read(&topic, &spans, Ending::Stop).unwrap();
    let mut keys = Vec::new();
    while !reader.is_done() {
        keys.extend(reader.poll(LONG).unwrap().map(|record| record.key().unwrap().to_vec()));
    }
    assert_eq!(keys, [b"2", b"3"]);
    assert!(halt(topic_client.extent("no-such-topic")).cause().contains("no-such-topic"));
}
