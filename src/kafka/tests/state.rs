use super::super::state::{Contents, Owner, StateKey};
use super::*;
use crate::kafka::consume::last_values::Writer;
use crate::kafka::sink::copier::Progress;
use crate::kafka::state::{Index, TopicMarker};

fn accepted(name: &TableName) -> AcceptedTable {
    let table = Table { name: name.clone(), columns: Vec::new(), key: Vec::new() };
    AcceptedTable { table, as_of: Position::new(1) }
}

#[test]
fn the_formats_are_frozen() {
    assert_frozen::<Owner>();
    assert_frozen::<Index>();
    assert_frozen::<TopicMarker>();
    assert_frozen::<Progress>();
}

#[test]
fn the_keys_are_frozen() {
    use StateKey::*;
    let (table, topic) = (Table(TableName::new("a.b", "c")), Topic("t".to_owned()));
    let keys = [Checkpoint, Backfill, Owner, Status, LastError, Fence, Index, table, topic];
    let frozen = r#"checkpoint state owner status trouble fence index table:["a.b","c"] topic:t"#;
    assert_eq!(keys.map(|key| key.to_string()).join(" "), frozen);
    for key in frozen.split(' ') {
        assert_eq!(StateKey::parse(key.as_bytes()).unwrap().to_string(), key);
    }
}

#[test]
fn a_long_topic_is_read_only_as_far_back_as_its_last_index() {
    let fixture = Fixture::new();
    let (topic, name) = (&fixture.connector.state_topic, TableName::new("a", "b"));
    let mut sink = fixture.sink();
    sink.put_table(&name, Some(&accepted(&name))).unwrap();
    sink.commit().unwrap();
    write_raw(topic, 0, "from-a-later-release", "kept");
    let mut sink = fixture.sink();
    // No index lists it, so only a reader that goes back this far finds it.
    write_raw(topic, 0, "unlisted", "?");
    for commit in 0..40 {
        (0..500).for_each(|_| sink.put_owner(&commit.to_string()).unwrap());
        sink.commit().unwrap();
    }
    let read = super::super::state::read(&fixture.cluster.admin.endpoint, topic, Writer::Unfenced);
    let Contents { values: (values, _), stored, .. } = read.unwrap().unwrap();
    assert_eq!((stored.owner.as_deref(), stored.tables), (Some("39"), vec![accepted(&name)]));
    assert_eq!(values[&b"from-a-later-release"[..]].as_deref(), Some(&b"kept"[..]));
    assert!(!values.contains_key(&b"unlisted"[..]));
}

#[test]
fn values_far_beyond_the_last_index_count() {
    let fixture = Fixture::new();
    let (topic, name) = (&fixture.connector.state_topic, TableName::new("a", "b"));
    let mut sink = fixture.sink();
    sink.put_table(&name, Some(&accepted(&name))).unwrap();
    sink.commit().unwrap();
    write_raw(topic, 0, "owner", r#"{"version":1,"token":"earlier"}"#);
    let earlier: BaseProducer = client_config().create().unwrap();
    for lsn in 1..=3000 {
        let value = checkpoint(lsn).to_bytes();
        earlier.send(BaseRecord::to(topic).key("checkpoint").payload(&value)).unwrap();
    }
    earlier.flush(LONG).unwrap();
    let stored = fixture.cluster.fence().unwrap().1;
    assert_eq!((stored.checkpoint, stored.tables), (Some(checkpoint(3000)), vec![accepted(&name)]));
    assert_eq!(stored.owner.as_deref(), Some("earlier"));
}

#[test]
fn an_aborted_value_is_never_written_again() {
    let fixture = Fixture::new();
    let mut sink = fixture.sink();
    sink.put_owner("committed").unwrap();
    sink.commit().unwrap();
    sink.put_owner("aborted").unwrap();
    sink.abort();
    sink.put_status(&Status::default()).unwrap();
    sink.commit().unwrap();
    assert_eq!(fixture.cluster.read_state().unwrap().owner.as_deref(), Some("committed"));
}

#[test]
fn reading_creates_nothing_and_fences_no_one() {
    let fixture = Fixture::new();
    assert_eq!(fixture.cluster.read_state().unwrap().owner, None);
    assert!(!fixture.exists(&fixture.connector.state_topic));
    let mut sink = fixture.sink();
    for owner in ["first", "second"] {
        sink.put_owner(owner).unwrap();
        sink.commit().unwrap();
        assert_eq!(fixture.cluster.read_state().unwrap().owner.as_deref(), Some(owner));
    }
}

#[test]
fn tables_keep_keys_of_their_own_and_can_be_forgotten() {
    let fixture = Fixture::new();
    let names = [TableName::new("a.b", "c"), TableName::new("a", "b.c"), TableName::new("x", "y")];
    let status = Status { refused_signal: Some("why".to_owned()), ..Status::default() };
    let mut sink = fixture.sink();
    for name in &names {
        sink.put_table(name, Some(&accepted(name))).unwrap();
    }
    sink.put_table(&names[2], None).unwrap();
    sink.put_status(&status).unwrap();
    sink.commit().unwrap();
    let stored = fixture.cluster.read_state().unwrap();
    assert_eq!(stored.tables, [accepted(&names[1]), accepted(&names[0])]);
    assert_eq!(stored.status, status);
}

#[test]
fn only_the_last_value_must_be_sound_and_none_is_quoted() {
    let fixture = Fixture::new();
    let topic = &fixture.connector.state_topic;
    drop(fixture.sink());
    for (value, expected) in [
        (r#"{"version":1,"source":"canary"}"#, "damaged"),
        ("", "damaged"),
        (r#"{"version":999}"#, "format version 999"),
    ] {
        write_raw(topic, 0, "checkpoint", value);
        let halt = halt(fixture.cluster.fence());
        assert_eq!(halt.code(), HaltCode::StateFormat);
        assert!(halt.cause().contains(expected) && !halt.to_string().contains("canary"), "{halt}");
    }
    write_raw(topic, 0, "checkpoint", str::from_utf8(&checkpoint(3).to_bytes()).unwrap());
    write_raw(topic, 0, "from-a-later-release", "?");
    assert_eq!(fixture.cluster.read_state().unwrap().checkpoint, Some(checkpoint(3)));
}

#[test]
fn state_behind_a_strangers_open_transaction_is_an_error_until_it_ends() {
    let fixture = Fixture::new();
    let mut sink = fixture.sink();
    let stranger: BaseProducer =
        client_config().set("transactional.id", fixture.topic("stranger")).create().unwrap();
    stranger.init_transactions(LONG).unwrap();
    stranger.begin_transaction().unwrap();
    write_with(&stranger, &fixture.connector.state_topic, 0, "status", "never committed");
    sink.put_owner("beyond the stable offset").unwrap();
    sink.commit().unwrap();
    // The fence and its marker, the stranger's record, then the owner, an index and their marker.
    eventually(|| fixture.ends(&fixture.connector.state_topic)[&0] == 6);

    let cluster = fixture.with_short_timeout();
    for outcome in [cluster.read_state().map(drop), cluster.fence().map(drop)] {
        let is_blocked = |halt: &Halt| halt.code() == HaltCode::StateUnavailable;
        assert!(matches!(&outcome, Err(Fault::Retriable(halt)) if is_blocked(halt)), "{outcome:?}");
    }

    stranger.abort_transaction(LONG).unwrap();
    let stored = fixture.cluster.read_state().unwrap();
    assert_eq!(stored.owner.as_deref(), Some("beyond the stable offset"));
}

#[test]
fn our_own_abandoned_transaction_does_not_hide_the_owner() {
    let fixture = Fixture::new();
    let mut sink = fixture.sink();
    sink.put_owner("committed").unwrap();
    sink.commit().unwrap();
    // More than the first range that a reader takes.
    (0..500).for_each(|_| sink.put_owner("abandoned").unwrap());
    sink.drain().unwrap();
    // After the fence, the owner, an index and two markers.
    eventually(|| fixture.ends(&fixture.connector.state_topic)[&0] == 505);
    assert_eq!(fixture.cluster.read_state().unwrap().owner.as_deref(), Some("committed"));
}

#[test]
fn a_state_topic_that_could_lose_or_reorder_values_halts() {
    for (partitions, policy) in [(2, "compact"), (1, "delete"), (1, "compact,delete")] {
        let fixture = Fixture::new();
        fixture.create(&fixture.connector.state_topic, partitions, &[("cleanup.policy", policy)]);
        assert_eq!(halt(fixture.cluster.fence()).code(), HaltCode::StateTopic);
        assert!(!fixture.exists(&fixture.connector.signals.topic));
    }
}

#[test]
fn a_state_topic_deleted_under_a_running_sink_halts() {
    let fixture = Fixture::new();
    let mut sink = fixture.sink();
    fixture.delete(&fixture.connector.state_topic);
    let outcome = sink.put_owner("me").and_then(|()| sink.commit());
    assert_eq!(halt(outcome).code(), HaltCode::StateMissing);
}

#[test]
fn has_records_passes_over_missing_and_empty_topics() {
    let fixture = Fixture::new();
    let topics = ["missing", "empty", "used", "used"].map(|suffix| fixture.topic(suffix));
    fixture.create(&topics[1], 1, &[]);
    fixture.create(&topics[2], 3, &[]);
    assert_eq!(fixture.cluster.has_records(&[]).unwrap(), None);
    assert_eq!(fixture.cluster.has_records(&topics).unwrap(), None);
    write_raw(&topics[2], 2, "key", "value");
    assert_eq!(fixture.cluster.has_records(&topics).unwrap().as_ref(), Some(&topics[2]));
    assert!(!fixture.exists(&topics[0]));
}

#[test]
fn a_value_that_does_not_compress_is_stored_whatever_the_size_of_batches() {
    let fixture = Fixture::with(&[("producer.override.batch.size", "2000000")]);
    let mut random = fastrand::Rng::with_seed(1);
    let token = String::from_iter((0..4_000_000).map(|_| random.alphanumeric()));
    let mut sink = fixture.sink();
    sink.put_owner(&token).and_then(|()| sink.commit()).unwrap();
    assert!(fixture.cluster.fence().unwrap().1.owner == Some(token));
}
