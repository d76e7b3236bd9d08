//! The first batches for a partition, where the broker accepts any sequence number.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use memchr::memmem;

use crate::harness::*;

on_both!(
    large_first_rows_all_reach_new_topics,
    a_refused_first_batch_is_not_overtaken,
    a_batch_that_is_acknowledged_without_an_offset_is_sent_again,
);

/// The sizes of a table's first rows. Each gives a first batch of fewer than five records.
const SIZES: [&[usize]; 4] = [
    &[1_000_000; 6],
    &[120_000; 24],
    &[10, 1_500_000, 10, 10, 600_000, 10],
    &[700_000, 1, 1, 1, 1, 1, 1, 700_000],
];

fn with_tables<D: Database>(count: usize) -> Scenario<D> {
    let text = D::dialect("text", "longtext");
    let create = |n| format!("CREATE TABLE t{n} (id int PRIMARY KEY, v {text});");
    Scenario::on(D::shared(), &(0..count).map(create).collect::<String>())
}

fn sizes(table: usize) -> &'static [usize] {
    SIZES[table % SIZES.len()]
}

fn fill<D: Database>(s: &Scenario<D>, table: usize) {
    let rows = sizes(table).iter().enumerate();
    let rows: Vec<_> = rows.map(|(id, size)| format!("({id}, repeat('x', {size}))")).collect();
    s.sql(&format!("INSERT INTO t{table} VALUES {}", rows.join(", ")));
}

#[track_caller]
fn assert_complete<D: Database>(s: &Scenario<D>, table: usize) {
    let ids: Vec<i64> = (0..).take(sizes(table).len()).collect();
    assert_eq!(column(&s.records(&format!("t{table}")), "id"), ids, "in t{table}");
}

fn large_first_rows_all_reach_new_topics<D: Database>() {
    let s = with_tables::<D>(24);
    (0..8).for_each(|table| fill(&s, table));
    let run = s.start_and_backfill();
    (8..24).for_each(|table| fill(&s, table));
    s.catch_up(&run);
    (0..24).for_each(|table| assert_complete(&s, table));
    assert!(!run.log().contains("retrying"), "{}", run.log());
}

/// Has the broker refuse the next batch for each of `topics`, by misspelling its topic's name.
/// With `hides_refusal`, the answer says that it succeeded. Counts the answers.
fn refuse_first_batches(proxy: &Proxy, topics: &[String], hides_refusal: bool) -> Arc<AtomicUsize> {
    let misspelled: Vec<_> = topics.iter().map(|topic| topic.replacen("test", "lost", 1)).collect();
    let (mut left, answers) = (topics.to_vec(), Arc::new(AtomicUsize::new(0)));
    let count = answers.clone();
    proxy.intercept(move |message| {
        if message.kind != Kind::PRODUCE {
            return Verdict::Forward;
        }
        // A state record may name a topic too, but further into its request.
        let head = message.bytes[..message.bytes.len().min(150)].to_vec();
        let find = |name: &String| memmem::find(&head, name.as_bytes());
        if message.from_client {
            if let Some(index) = left.iter().position(|topic| find(topic).is_some()) {
                let at = find(&left.remove(index)).unwrap();
                message.bytes[at..at + 4].copy_from_slice(b"lost");
            }
        } else if let Some(end) = misspelled.iter().find_map(|it| Some(find(it)? + it.len())) {
            count.fetch_add(1, Ordering::SeqCst);
            if hides_refusal {
                // After the name come the number of partitions, the partition and the error code.
                message.bytes[end + 5..end + 7].fill(0);
            }
        }
        Verdict::Forward
    });
    answers
}

fn a_refused_first_batch_is_not_overtaken<D: Database>() {
    let mut s = with_tables::<D>(SIZES.len());
    let topics: Vec<_> = (0..SIZES.len()).map(|table| s.topic(&format!("t{table}"))).collect();
    topics.iter().for_each(|topic| kafka::create_topic(topic, 1, &[]));
    // As in a connector that has been tuned for Debezium.
    s.set("producer.override.linger.ms", 0);
    let proxy = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    let refusals = refuse_first_batches(&proxy, &topics, false);
    (0..SIZES.len()).for_each(|table| fill(&s, table));
    s.catch_up(&run);
    assert_eq!(refusals.load(Ordering::SeqCst), topics.len());
    (0..SIZES.len()).for_each(|table| assert_complete(&s, table));
    assert!(!run.log().contains("has shown only"), "{}", run.log());
}

fn a_batch_that_is_acknowledged_without_an_offset_is_sent_again<D: Database>() {
    let mut s = with_tables::<D>(1);
    let proxy = s.proxy(Server::Kafka);
    let run = s.start_and_backfill();
    refuse_first_batches(&proxy, &[s.topic("t0")], true);
    s.sql("INSERT INTO t0 VALUES (0, 'a'), (1, 'b')");
    s.catch_up(&run);
    assert_eq!(column(&s.records("t0"), "id"), [0, 1]);
    run.wait_for_log(&format!(
        "only 0 of 2 records to be in partition 0 of topic {}",
        s.topic("t0")
    ));
}

#[test]
fn a_distant_broker_gets_larger_batches_until_one_does_not_compress_enough() {
    let mut s = with_tables::<Cluster>(1);
    let proxy = s.proxy(Server::Kafka);
    proxy.intercept(|_| {
        std::thread::sleep(std::time::Duration::from_millis(6));
        Verdict::Forward
    });
    let run = s.start_and_backfill();
    let noise = "(SELECT string_agg(md5(g || '.' || n), '') FROM generate_series(1, 100) n)";
    for (first, value, refusals) in [(1, "repeat('x', 3200)", 0), (801, noise, 1)] {
        s.sql(&format!(
            "INSERT INTO t0 SELECT g, {value} FROM generate_series({first}, {first} + 799) g"
        ));
        s.catch_up(&run);
        assert_eq!(run.log().matches("refused a batch of").count(), refusals, "{}", run.log());
    }
    assert!(column(&s.records("t0"), "id").into_iter().eq(1..=1600));
}
