use super::*;
use crate::config::StorageTopic;

#[test]
fn an_edit_returns_once_it_can_be_read_though_something_else_has_taken_an_offset() {
    let fixture = Fixture::new();
    let name = fixture.topic("log");
    let topic = StorageTopic { name, setting: "log", partitions: 1, replication_factor: 1 };
    let client = TopicClient { admin: fixture.cluster.admin.client().unwrap() };
    let log = CompactedLog::open(&client, &topic, || {}).unwrap();
    for key in ["a", "b", "c"] {
        let decide = |_: &crate::kafka::Values| {
            // In the place of the batch that Redpanda begins a transaction with.
            let filler = uuid::Uuid::new_v4().to_string();
            write_raw(&topic.name, 0, &format!("rowferry:{filler}"), "-");
            eventually(|| log.values().contains_key(&filler));
            Ok::<_, Fault>((vec![(key.to_owned(), Some(vec![1]))], ()))
        };
        log.edit(decide).unwrap();
        assert!(log.values().contains_key(key));
    }
}
