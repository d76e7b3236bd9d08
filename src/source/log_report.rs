//! The log that the server keeps for a connector, as `status`, `check` and the monitor see it.

use serde_json::{Map, Value, json};

use crate::model::{Halt, LogUse, Opaque, Position, StoredHalt};

/// The keys of the status report that describe a log. All but the source's own are null.
const STATUS_KEYS: [&str; 2] = ["slot", "binlog"];

pub(crate) struct LogReport {
    /// The end of the log.
    pub head: Position,
    /// The same in other terms, for [`Database::head`](super::Database::head).
    pub other_heads: Opaque,
    pub log_use: LogUse,
    /// How far the server knows the log to have been delivered, if it keeps track.
    pub acknowledged: Option<Position>,
    /// Whether an instance of this connector is streaming it.
    pub is_read_by_us: bool,
    /// Set if something else is streaming it, and so keeps this connector out.
    pub other_reader: Option<Halt>,
    /// What holds the log, as the subject of a sentence.
    pub holder: String,
    /// The label and the text of its line in the printed status.
    pub status_line: (&'static str, String),
    /// One of the `STATUS_KEYS`, and its object.
    pub(super) status_json: (&'static str, Value),
}

impl LogReport {
    /// The log's part of the status report. `problem` is the halt that the next start will meet.
    pub fn to_json(log: Option<&Self>, problem: Option<&StoredHalt>) -> Map<String, Value> {
        let mut members = Map::from_iter(STATUS_KEYS.map(|key| (key.to_owned(), Value::Null)));
        if let Some((key, mut object)) = log.map(|log| log.status_json.clone()) {
            object["problem"] = json!(problem);
            members.insert(key.to_owned(), object);
        }
        members
    }
}
