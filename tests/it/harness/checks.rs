//! The promises, as checks on records. The tests at the end show that each can fail.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::kafka::Record;

/// The operations in order, such as `cud-`, where `-` is a tombstone.
pub fn ops(records: &[Record]) -> String {
    records.iter().map(Record::op).collect()
}

/// An integer column of every `after` image, in order.
#[track_caller]
pub fn column(records: &[Record], name: &str) -> Vec<i64> {
    let rows = records.iter().map(Record::after).filter(|row| !row.is_null());
    rows.map(|row| row[name].as_i64().unwrap()).collect()
}

/// Folding the records by key gives exactly these rows.
#[track_caller]
pub fn assert_folds_to(records: &[Record], rows: &[Value]) {
    let mut latest = BTreeMap::new();
    for record in records {
        latest.insert(record.key.to_string(), record.after());
    }
    assert_same_rows(latest.into_values().filter(|row| !row.is_null()), rows);
}

/// An append-only table's topic has each row once. Unlike a fold, this shows duplicates.
#[track_caller]
pub fn assert_ledger(records: &[Record], rows: &[Value]) {
    assert_same_rows(records.iter().map(Record::after), rows);
}

#[track_caller]
fn assert_same_rows<'a>(in_topic: impl Iterator<Item = &'a Value>, in_table: &'a [Value]) {
    let mut surplus = BTreeMap::<String, i64>::new();
    for (row, count) in in_topic.map(|row| (row, 1)).chain(in_table.iter().map(|row| (row, -1))) {
        let mut row = row.clone();
        row.sort_all_objects();
        *surplus.entry(row.to_string()).or_default() += count;
    }
    surplus.retain(|_, count| *count != 0);
    let examples: Vec<_> = surplus.iter().take(10).collect();
    assert!(
        surplus.is_empty(),
        "{} rows differ (above zero: extra in the topic; below: missing): {examples:#?}",
        surplus.len()
    );
}

/// No source transaction is spread over two Kafka transactions. Pass every record of the topics.
///
/// A Kafka transaction ends with a marker, which takes an offset in each partition that it wrote
/// to, so within a partition it is a run of adjacent offsets. Runs that share a source transaction
/// claim to be one Kafka transaction, which cannot have two runs in one partition. A split shows
/// for certain if each source transaction starts and ends in the same partition.
#[track_caller]
pub fn assert_whole_transactions(records: &[Record]) {
    let mut runs: Vec<((&str, i32), BTreeSet<String>)> = Vec::new();
    let mut next = None;
    for record in records {
        let partition = (record.topic.as_str(), record.partition);
        if next != Some((partition, record.offset)) {
            runs.push((partition, BTreeSet::new()));
        }
        next = Some((partition, record.offset + 1));
        if !matches!(record.op(), "r" | "-") {
            runs.last_mut().unwrap().1.insert(transaction_of(record));
        }
    }
    let mut runs_of = BTreeMap::<&String, Vec<usize>>::new();
    for (run, (_, transactions)) in runs.iter().enumerate() {
        transactions.iter().for_each(|id| runs_of.entry(id).or_default().push(run));
    }
    assert!(!runs_of.is_empty(), "there is no transaction to check");
    while let Some((first, mut pending)) = runs_of.pop_first() {
        let mut run_in = BTreeMap::new();
        while let Some(run) = pending.pop() {
            let (partition, transactions) = &runs[run];
            let known = *run_in.entry(partition).or_insert(run);
            assert!(known == run, "a transaction at or just after {first} is split: {partition:?}");
            pending.extend(transactions.iter().filter_map(|id| runs_of.remove(id)).flatten());
        }
    }
}

/// What the source calls the transaction that a change belongs to.
#[track_caller]
fn transaction_of(record: &Record) -> String {
    let source = &record.value["source"];
    // Without GTIDs, MySQL's are told apart by the microsecond of their commit.
    let id =
        [&source["txId"], &source["gtid"], &source["ts_us"]].into_iter().find(|id| !id.is_null());
    id.expect("a change names its transaction").to_string()
}

mod tests {
    use serde_json::json;

    use super::*;

    fn insert(topic: &str, offset: i64, transaction: i64, id: i64) -> Record {
        Record {
            topic: topic.into(),
            partition: 0,
            offset,
            headers: BTreeMap::new(),
            key_bytes: Some(Vec::new()),
            value_bytes: Some(Vec::new()),
            key: json!({"id": id}),
            value: json!({"op": "c", "after": {"id": id}, "source": {"txId": transaction}}),
        }
    }

    #[test]
    #[should_panic(expected = "1 rows differ")]
    fn a_fold_shows_a_missing_row() {
        assert_folds_to(&[insert("a", 0, 1, 1)], &[json!({"id": 1}), json!({"id": 2})]);
    }

    #[test]
    #[should_panic(expected = "1 rows differ")]
    fn a_ledger_shows_a_duplicate() {
        assert_ledger(&[insert("a", 0, 1, 1), insert("a", 1, 1, 1)], &[json!({"id": 1})]);
    }

    #[test]
    #[should_panic(expected = "is split")]
    fn a_marker_inside_a_transaction_shows() {
        assert_whole_transactions(&[insert("a", 0, 7, 1), insert("a", 2, 7, 2)]);
    }

    #[test]
    #[should_panic(expected = "is split")]
    fn topics_that_disagree_on_a_boundary_show() {
        let together = [insert("a", 0, 7, 1), insert("a", 1, 8, 2)];
        let apart = [insert("b", 0, 7, 1), insert("b", 2, 8, 2)];
        assert_whole_transactions(&[together, apart].concat());
    }
}
