//! What the tests of masks, exclusions and privileges share. A secret is a value with the canary.

use serde_json::Value;

use crate::harness::*;

/// No topic of the scenario's has a secret, the connector's own topics included.
#[track_caller]
pub fn assert_no_secret<D: Database>(s: &Scenario<D>) {
    for topic in kafka::topics(&s.name).keys() {
        for Record { key_bytes, value_bytes, offset, .. } in kafka::read_bytes(topic) {
            let bytes = [key_bytes, value_bytes].map(Option::unwrap_or_default).concat();
            let is_clean = memchr::memmem::find(&bytes, CANARY.as_bytes()).is_none();
            assert!(is_clean, "{topic} has a secret at offset {offset}");
        }
    }
}

/// Waits for the row with this id, and gives its last image.
#[track_caller]
pub fn await_row<D: Database>(s: &Scenario<D>, run: &Process, table: &str, id: i64) -> Value {
    run.wait_for(&format!("row {id} of {table}"), || {
        let records = s.records(table);
        records.iter().map(Record::after).rfind(|row| row["id"] == id).cloned()
    })
}

/// Waits until `status` names the table as not captured, and gives the cause and the remedy.
#[track_caller]
pub fn await_uncaptured<D: Database>(s: &Scenario<D>, run: &Process, table: &str) -> String {
    run.wait_for(&format!("{table} to be named"), || {
        let status = crate::commands::status(s);
        let named = status["uncaptured"].as_array()?.iter();
        named.filter(|it| it["table"] == s.qualified(table)).map(Value::to_string).next()
    })
}
