use super::*;
use crate::kafka::client::Offsets;

fn backlog(fixture: &Fixture, offsets: &Offsets) -> Vec<String> {
    let mut reader = fixture.cluster.signal_reader(offsets).unwrap();
    let mut values = Vec::new();
    while !reader.is_caught_up() {
        values.extend(reader.poll(LONG).unwrap().map(|s| String::from_utf8(s.value).unwrap()));
    }
    values
}

#[test]
fn signals_are_read_from_the_stored_offset_or_else_from_the_beginning() {
    let fixture = Fixture::new();
    let topic = &fixture.connector.signals.topic;
    assert_eq!(halt(fixture.cluster.send_signal("k", b"early")).code(), HaltCode::TopicMissing);
    drop(fixture.sink());
    fixture.cluster.send_signal("k", b"old").unwrap();
    let offsets = fixture.cluster.end_signal_offsets().unwrap();
    assert!(backlog(&fixture, &offsets).is_empty());
    fixture.cluster.send_signal("k", b"new").unwrap();
    assert_eq!(backlog(&fixture, &offsets), ["new"]);
    assert_eq!(backlog(&fixture, &Offsets::new()), ["old", "new"]);
    let beyond_the_end = Offsets::from([(topic.clone(), [(0, 50)].into())]);
    assert_eq!(backlog(&fixture, &beyond_the_end), ["old", "new"]);
}

#[test]
fn debeziums_signal_topic_is_read_once_it_appears() {
    let fixture = Fixture::with(&[
        ("signal.enabled.channels", "kafka"),
        ("signal.kafka.topic", "NAME.debezium"),
    ]);
    let topic = fixture.topic("debezium");
    drop(fixture.sink());
    let mut reader = fixture.cluster.signal_reader(&Offsets::new()).unwrap();
    assert!(reader.is_caught_up() && !fixture.exists(&topic));
    fixture.create(&topic, 3, &[]);
    write_raw(&topic, 2, "prefix", "late");
    let mut found = None;
    eventually(|| {
        found = reader.poll(Duration::from_millis(100)).unwrap();
        found.is_some()
    });
    let SignalRecord { topic: from, partition, offset, key, value } = found.unwrap();
    assert_eq!((from, partition, offset), (topic, 2, 0));
    assert_eq!((key.as_deref(), &*value), (Some(&b"prefix"[..]), &b"late"[..]));
}
