//! What the tests of backfills share, on either database.

use std::collections::HashSet;

use super::*;

pub const FOUR_ROWS: &str = "CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t VALUES (1, 'marker'), (2, 'b'), (3, 'c'), (4, 'd')";

/// Enough rows and pages for the table to be divided into ranges.
pub fn wide<D: Database>() -> String {
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int, pad text);
         INSERT INTO t SELECT g, 0, repeat('x', 400) FROM {}",
        D::series(1, 8000)
    )
}

/// Holds back the reply to the first read that has a row with `marker`, from the moment that its
/// transaction has ended. The chunk has then been read, and has not reached the window.
pub fn hold_chunk(database: &Proxy, marker: &'static str) {
    let (mut is_read, mut ending) = (false, HashSet::new());
    database.when(Verdict::Hold, move |message| {
        let is_row = matches!(message.kind, Kind::Postgres(b'd') | Kind::Mysql);
        is_read |= is_row && message.contains(marker);
        if is_read && message.from_client && message.contains("ROLLBACK") {
            ending.insert(message.connection);
        }
        !message.from_client && ending.contains(&message.connection)
    });
}

/// Starts a run, and returns once its chunk with `marker` is held.
pub fn start_with_chunk_held<D: Database>(
    s: &mut Scenario<D>,
    marker: &'static str,
) -> (Process, Proxy) {
    s.set("snapshot.max.threads", 1);
    let database = s.proxy(D::SERVER);
    hold_chunk(&database, marker);
    let run = s.start();
    run.wait_until("the chunk to be read", || database.intercepted() > 0);
    (run, database)
}

/// Runs `rowferry backfill` to its end.
pub fn request<D: Database>(s: &Scenario<D>, options: &[&str]) {
    s.command("backfill", options).expect_exit(0);
}

/// Waits until the log has `text` this many times.
pub fn wait_for_nth(run: &Process, count: usize, text: &str) {
    run.wait_until(text, || run.log().matches(text).count() >= count);
}

pub fn reads(records: &[Record]) -> Vec<Record> {
    records.iter().filter(|record| record.op() == "r").cloned().collect()
}

/// The ids that a backfill sent, in rising order, with any repeats.
pub fn ids_read<D: Database>(s: &Scenario<D>, table: &str) -> Vec<i64> {
    let mut ids = column(&reads(&s.records(table)), "id");
    ids.sort_unstable();
    ids
}

pub fn notices<D: Database>(s: &Scenario<D>) -> Vec<String> {
    s.records("notices")
        .iter()
        .map(|record| record.value["type"].as_str().unwrap().to_owned())
        .collect()
}

pub fn assert_never_goes_back(records: &[Record]) {
    let mut latest = std::collections::BTreeMap::new();
    for (id, n) in column(records, "id").into_iter().zip(column(records, "n")) {
        assert!(
            latest.insert(id, n).is_none_or(|earlier| earlier <= n),
            "key {id} went back to {n}"
        );
    }
}

pub fn send_notices<D: Database>(s: &mut Scenario<D>) {
    let topic = s.topic("notices");
    s.set("notification.enabled.channels", "sink").set("notification.sink.topic.name", topic);
}
