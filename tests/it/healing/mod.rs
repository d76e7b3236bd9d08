//! Topics come to equal their tables with no command, and keep what was dropped.

mod converters;
mod kept;
mod keys;
mod limits;
mod many_tables;
mod mysql;
mod postgres;
mod settings;
mod statements;
mod sweeps;
mod topics;
mod transforms;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::commands::{output_of, status};
use crate::harness::*;

const HEADER: &str = "__rowferry.healed";

/// A table `t` with the keys 1 to `rows`.
fn filled<D: Database>(rows: i64) -> Scenario<D> {
    let mut s =
        Scenario::on(D::shared(), "CREATE TABLE t (id int PRIMARY KEY, v int, note varchar(40))");
    s.sql(&format!("INSERT INTO t SELECT g, g, '{CANARY}' FROM {}", D::series(1, rows)));
    s.set("table.discovery.interval.ms", 300).set("topic.creation.default.partitions", 3);
    s
}

/// The table's entry in the status.
fn state_of<D: Database>(s: &Scenario<D>, table: &str) -> Value {
    let states = status(s)["healing"].take();
    states
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["table"] == s.qualified(table))
        .cloned()
        .unwrap_or_default()
}

#[track_caller]
pub fn await_state<D: Database>(s: &Scenario<D>, run: &Process, table: &str, state: &str) -> Value {
    run.wait_for(state, || Some(state_of(s, table)).filter(|it| it["state"] == state))
}

/// Makes a change, and waits until a comparison that began after it has found the table equal.
/// Gives the records that healing sent meanwhile.
#[track_caller]
pub fn healed_after<D: Database>(
    s: &Scenario<D>,
    run: &Process,
    table: &str,
    change: impl FnOnce(),
) -> Vec<Record> {
    let places = |it: &Record| (it.partition, it.offset);
    let before = Vec::from_iter(kafka::read_bytes(&s.topic(table)).iter().map(places));
    let earlier = state_of(s, table)["equal_at_millis"].clone();
    change();
    s.catch_up(run);
    run.wait_until("the table to be healed", || {
        let state = state_of(s, table);
        assert_ne!(state["state"], "drifted", "{state}");
        state["state"] == "equal" && state["equal_at_millis"] != earlier
    });
    let is_healed =
        |it: &Record| it.headers.contains_key(HEADER) && before.binary_search(&places(it)).is_err();
    kafka::read_bytes(&s.topic(table)).into_iter().filter(is_healed).collect()
}

/// Runs `sql`, and checks that the topic then comes to equal the table, whether it is folded by
/// its keys' values or by their bytes. Gives how many records that took.
#[track_caller]
fn heals<D: Database>(s: &Scenario<D>, run: &Process, table: &str, sql: &str) -> usize {
    let healed = healed_after(s, run, table, || s.sql(sql));
    s.assert_topic_equals_table(table);
    assert_eq!(live_keys(&s.records(table)), s.rows(table).len(), "after {sql}");
    healed.len()
}

/// How many rows compaction would leave.
fn live_keys(records: &[Record]) -> usize {
    let latest: BTreeMap<_, _> = records
        .iter()
        .map(|it| ((it.partition, &it.key_bytes), it.value_bytes.is_some()))
        .collect();
    latest.into_values().filter(|&is_live| is_live).count()
}

/// What `verify` finds in the only topic.
#[track_caller]
fn verified<D: Database>(s: &Scenario<D>, options: &[&str]) -> Value {
    let output = output_of(s, "verify", &[&["--json"], options].concat(), 0);
    serde_json::from_str::<Value>(&output).unwrap()["topics"][0].take()
}

fn heal<D: Database>(s: &Scenario<D>, table: &str, options: &[&str]) {
    output_of(s, "heal", &[&["--table", &s.qualified(table)], options].concat(), 0);
}

#[track_caller]
pub fn assert_no_drift<D: Database>(s: &Scenario<D>, run: &Process) {
    assert_eq!(status(s)["drift"], json!([]));
    assert!(!run.log().contains("drift"), "{}", run.log());
}
