//! Gets from a record's key back to the key that the server knows.
//!
//! Each field is guessed at from its text and its column's type. A guess counts only if a delete
//! for it is encoded to the very bytes that we started from, so a wrong one can delete nothing.

use std::ops::ControlFlow;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use serde_json::json;

use super::layout::{Prober, TableLayout, TopicLayout};
use crate::format::logical::{decimal, temporal};
use crate::format::{Datum, Decoder};
use crate::model::{ChangedRows, Column, EventKind, Key, OldRow, TableName};

const GUESSES_MAX: usize = 256;

/// `None` unless exactly one of the topic's tables can have such a key.
pub(super) fn recover(
    prober: &mut Prober,
    layout: &TopicLayout,
    decoder: &Decoder,
    key: Datum<'_>,
) -> Option<(TableName, Key)> {
    let mut texts = Vec::new();
    let is_struct = decoder.fields(key, |_, value| {
        texts.push(value.and_then(|value| decoder.to_text(value).ok()).unwrap_or_default());
        ControlFlow::Continue(())
    });
    if is_struct.is_err() {
        texts = vec![decoder.to_text(key).ok()?];
    }
    let mut found = layout.tables.iter().filter_map(|own| {
        let found =
            guess_keys(own, &texts).into_iter().find(|guess| gives(prober, own, guess, key));
        Some((own.table.name.clone(), found?))
    });
    found.next().filter(|_| found.next().is_none())
}

fn gives(
    prober: &mut Prober,
    TableLayout { table, .. }: &TableLayout,
    guess: &Key,
    key: Datum<'_>,
) -> bool {
    let rows = ChangedRows::Delete { old: OldRow { row: table.key_row(guess), whole: false } };
    prober.encode(table, EventKind::Change { xid: 0, rows: &rows }).is_ok()
        && prober.records.iter().next().is_some_and(|record| {
            matches!(prober.decoder.open(record.key), Ok(Some(own)) if own.bytes == key.bytes)
        })
}

fn guess_keys(TableLayout { table, .. }: &TableLayout, texts: &[String]) -> Vec<Key> {
    if table.key.is_empty() || texts.len() < table.key.len() {
        return Vec::new();
    }
    let columns = table.key.iter().filter_map(|&index| table.columns.get(index));
    columns.zip(texts).fold(vec![Key(Vec::new())], |keys, (column, text)| {
        let guesses = guess_values(column, text);
        let longer = keys.iter().flat_map(|Key(known)| {
            guesses.iter().map(|guess| Key([known, std::slice::from_ref(guess)].concat()))
        });
        longer.take(GUESSES_MAX).collect()
    })
}

/// The texts that the server may give a value whose field reads as `text`. They must be spelled as
/// the server spells them, or the pipeline would not see that a change is to the same key.
fn guess_values(column: &Column, text: &str) -> Vec<String> {
    if let Some(kind) = column.kind.mysql() {
        return super::mysql::guess_values(kind, text);
    }
    let own = [text.to_owned()].into_iter();
    let times = |units: &[&str], zone: &str| -> Vec<String> {
        let texts: Vec<_> = match text.parse() {
            Ok(number) => units.iter().filter_map(|unit| temporal(number, unit)).collect(),
            Err(_) => vec![text.to_owned()],
        };
        texts.iter().map(|text| server_time(text, zone)).collect()
    };
    match column.kind.name.as_str() {
        "bool" => vec!["t".to_owned(), "f".to_owned()],
        "date" => times(&["Date"], ""),
        "time" => times(&["MicroTime", "Time", "NanoTime"], ""),
        "timestamp" => times(&["MicroTimestamp", "Timestamp", "NanoTimestamp"], ""),
        "timestamptz" => times(&[], "+00"),
        "bytea" => {
            let decoded = [BASE64_STANDARD.decode(text), BASE64_URL_SAFE.decode(text)];
            let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let digits = decoded.into_iter().flatten().map(hex).chain(own);
            digits.map(|digits: String| format!("\\x{digits}")).collect()
        }
        "numeric" => {
            let parts = serde_json::from_str::<serde_json::Value>(text).ok();
            let parts = parts.or_else(|| {
                let (scale, value) = text.strip_prefix("Struct{scale=")?.split_once(",value=")?;
                Some(
                    json!({"scale": scale.parse::<i64>().ok()?, "value": value.strip_suffix('}')?}),
                )
            });
            let parts = parts.unwrap_or_default();
            let declared = i64::from((column.kind.modifier - 4).max(0) & 0x3FF);
            let unscaled = BASE64_STANDARD.decode(parts["value"].as_str().unwrap_or(text)).ok();
            let scale = parts["scale"].as_i64().unwrap_or(declared);
            own.chain(unscaled.and_then(|unscaled| decimal(&unscaled, scale))).collect()
        }
        // One value has many texts here, or its field loses a part of it.
        "float4" | "float8" | "interval" | "timetz" | "money" | "bit" | "varbit" => Vec::new(),
        _ => own.collect(),
    }
}

fn server_time(iso: &str, zone: &str) -> String {
    if iso.ends_with("infinity") {
        return iso.to_owned();
    }
    let mut time = iso.trim_end_matches('Z');
    if time.contains('.') {
        time = time.trim_end_matches('0').trim_end_matches('.');
    }
    time.replace('T', " ") + zone
}
