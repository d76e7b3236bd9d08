//! What workers store in the config topic and the status topic.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::Settings;
use crate::kafka::Values;
use crate::model::{Halt, HaltCode, Stored, StoredHalt};
use crate::pipeline::Health;

/// A stored value that belongs to one connector.
pub(crate) trait Record: Stored {
    const KEY_PREFIX: &'static str;

    fn key(name: &str) -> String {
        format!("{}{name}", Self::KEY_PREFIX)
    }

    fn names(values: &Values) -> impl Iterator<Item = &str> {
        values.keys().filter_map(|key| key.strip_prefix(Self::KEY_PREFIX))
    }

    fn find(values: &Values, name: &str) -> Option<Result<Self, Halt>> {
        let value = values.get(&Self::key(name))?;
        let unreadable = |halt: Halt| {
            let remedy = match Self::is_newer(value) {
                true => "run the release that wrote it, or delete the connector",
                false => "put the connector's config again",
            };
            Halt::new(HaltCode::StateFormat, halt.cause(), remedy)
        };
        Some(Self::decode(value).map_err(unreadable))
    }

    /// Those that can be read.
    fn all(values: &Values) -> BTreeMap<String, Self> {
        let read = |name: &str| Some((name.to_owned(), Self::find(values, name)?.ok()?));
        Self::names(values).filter_map(read).collect()
    }

    fn edit(&self, name: &str) -> (String, Option<Vec<u8>>) {
        (Self::key(name), Some(self.encode()))
    }
}

/// One run of one worker process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Member {
    /// New at each start, as two workers can have one address. See also `succession`.
    pub instance: String,
    /// The API's `worker_id`.
    pub address: String,
    pub group: String,
}

/// In the config topic: what a connector is to do, and where.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Connector {
    pub settings: Settings,
    /// Digests of what no other connector may use, by the setting that names it.
    pub claims: BTreeMap<String, String>,
    pub target: Target,
    /// Changes whenever the connector has to start anew.
    pub revision: String,
    pub worker: Option<Member>,
    /// How far each topic had been written when the list of topics was reset.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub topics_reset_at: BTreeMap<String, i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Target {
    Running,
    Paused,
    Stopped,
}

impl Connector {
    pub fn new(settings: Settings, target: Target) -> Self {
        let (claims, topics_reset_at) = Default::default();
        Self { settings, claims, target, revision: String::new(), worker: None, topics_reset_at }
            .revised()
    }

    pub fn has_task(&self) -> bool {
        self.target != Target::Stopped
    }

    pub fn revised(self) -> Self {
        Self { revision: uuid::Uuid::new_v4().to_string(), ..self }
    }
}

impl Stored for Connector {
    const NAME: &'static str = "connector";
}

impl Record for Connector {
    const KEY_PREFIX: &'static str = "connector:";
}

/// In the status topic: how one revision of a connector is doing on its worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Status {
    pub worker: Member,
    pub revision: String,
    pub target: Target,
    pub ending: Option<Ending>,
    pub health: Option<Health>,
}

/// How a run ended, if it did so without being asked to stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    Finished,
    Halted(StoredHalt),
}

impl Stored for Status {
    const NAME: &'static str = "connector status";
}

impl Record for Status {
    const KEY_PREFIX: &'static str = "status:";
}

/// In the status topic: the last comparison of a connector's topics with its tables.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Verification {
    pub worker: Member,
    pub started_at_millis: i64,
    /// Neither is there while it runs.
    pub summary: Option<serde_json::Value>,
    pub halt: Option<StoredHalt>,
    /// The tables that this or an earlier one found to differ, and when that began. A table stays
    /// until it is found equal, or an operator has it healed or dismisses it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub differing: BTreeMap<String, i64>,
    /// What to do about those of them that no repair can mend.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub remedies: BTreeMap<String, String>,
}

impl Stored for Verification {
    const NAME: &'static str = "verification";
}

impl Record for Verification {
    const KEY_PREFIX: &'static str = "verification:";
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::assert_frozen;

    #[test]
    fn the_formats_and_their_keys_are_frozen() {
        assert_frozen::<Connector>();
        assert_frozen::<Status>();
        assert_frozen::<Verification>();
        let keys = [Connector::key, Status::key, Verification::key].map(|key| key("shop"));
        assert_eq!(keys, ["connector:shop", "status:shop", "verification:shop"]);
    }
}
