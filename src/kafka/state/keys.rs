//! The state topic's keys, and the values that only this layer reads.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{Stored, TableName};

/// The keys that had a value when it was written.
#[derive(Serialize, Deserialize)]
pub(crate) struct Index {
    pub keys: BTreeSet<String>,
}

impl Stored for Index {
    const NAME: &'static str = "index";
}

/// The value of both the `owner` and the `fence` key.
#[derive(Serialize, Deserialize)]
pub(crate) struct Owner {
    pub token: String,
}

impl Stored for Owner {
    const NAME: &'static str = "owner";
}

pub(crate) enum StateKey {
    Checkpoint,
    Backfill,
    Owner,
    Status,
    LastError,
    Fence,
    Index,
    Table(TableName),
    Columns(TableName),
    Audit(TableName),
    Delivered(TableName, usize),
    SchemaPage(usize),
    Topic(String),
}

impl fmt::Display for StateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkpoint => f.write_str("checkpoint"),
            Self::Backfill => f.write_str("state"),
            Self::Owner => f.write_str("owner"),
            Self::Status => f.write_str("status"),
            Self::LastError => f.write_str("trouble"),
            Self::Fence => f.write_str("fence"),
            Self::Index => f.write_str("index"),
            // JSON, as either part of the name can hold any separator.
            Self::Table(name) => write!(f, "table:{}", serde_json::json!(name)),
            Self::Columns(name) => write!(f, "columns:{}", serde_json::json!(name)),
            Self::Audit(name) => write!(f, "audit:{}", serde_json::json!(name)),
            Self::Delivered(name, page) => {
                write!(f, "delivered:{}", serde_json::json!([name, page]))
            }
            Self::SchemaPage(index) => write!(f, "schema:{index}"),
            Self::Topic(name) => write!(f, "topic:{name}"),
        }
    }
}

impl StateKey {
    /// Whether its value is of use only for the moment, and so is not carried over to an index.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::LastError | Self::Fence | Self::Index)
    }

    pub fn parse(key: &[u8]) -> Option<Self> {
        let key = str::from_utf8(key).ok()?;
        match key.split_once(':') {
            Some(("table", name)) => serde_json::from_str(name).ok().map(Self::Table),
            Some(("columns", name)) => serde_json::from_str(name).ok().map(Self::Columns),
            Some(("audit", name)) => serde_json::from_str(name).ok().map(Self::Audit),
            Some(("delivered", place)) => {
                serde_json::from_str(place).ok().map(|(name, page)| Self::Delivered(name, page))
            }
            Some(("schema", index)) => index.parse().ok().map(Self::SchemaPage),
            Some(("topic", name)) => Some(Self::Topic(name.to_owned())),
            _ => [Self::Checkpoint, Self::Backfill, Self::Owner, Self::Status]
                .into_iter()
                .chain([Self::LastError, Self::Fence, Self::Index])
                .find(|known| known.to_string() == key),
        }
    }
}
