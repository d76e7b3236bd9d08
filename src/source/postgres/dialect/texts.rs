//! The texts of PostgreSQL's values, for `verify`'s sample rows and for the keys that it repairs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::format::logical::decimal;
use crate::format::{guess_bytes, guess_times};
use crate::model::ColumnType;

pub(super) fn sample(kind: &ColumnType) -> &'static str {
    match kind.name.as_str() {
        "bool" => "t",
        "bytea" => "\\x01",
        "date" => "2000-01-01",
        "time" => "01:00:00",
        "timetz" => "01:00:00+00",
        "timestamp" => "2000-01-01 01:00:00",
        "timestamptz" => "2000-01-01 01:00:00+00",
        "interval" => "PT1S",
        "point" => "(1,1)",
        "hstore" => "",
        "geometry" | "geography" => "010700000000000000",
        "vector" | "halfvec" => "[1]",
        name if name.starts_with('_') => "{}",
        _ => "1",
    }
}

pub(super) fn guess(kind: &ColumnType, text: &str) -> Vec<String> {
    let own = [text.to_owned()].into_iter();
    let times = |units: &[&str], zone: &str| -> Vec<String> {
        guess_times(text, units).iter().map(|iso| server_time(iso, zone)).collect()
    };
    match kind.name.as_str() {
        "bool" => vec!["t".to_owned(), "f".to_owned()],
        "date" => times(&["Date"], ""),
        "time" => times(&["MicroTime", "Time", "NanoTime"], ""),
        "timestamp" => times(&["MicroTimestamp", "Timestamp", "NanoTimestamp"], ""),
        "timestamptz" => times(&[], "+00"),
        "bytea" => guess_bytes(text),
        "numeric" => {
            let parts = serde_json::from_str::<serde_json::Value>(text).ok();
            let parts = parts.or_else(|| {
                let (scale, value) = text.strip_prefix("Struct{scale=")?.split_once(",value=")?;
                Some(
                    json!({"scale": scale.parse::<i64>().ok()?, "value": value.strip_suffix('}')?}),
                )
            });
            let parts = parts.unwrap_or_default();
            let declared = i64::from((kind.modifier - 4).max(0) & 0x3FF);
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
