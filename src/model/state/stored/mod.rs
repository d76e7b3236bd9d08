//! The envelope of every stored value: JSON with a format version.
//!
//! A release may add fields that an older one can safely ignore. Any other change raises the
//! version, and a version that we do not know halts.

#[cfg(test)]
mod frozen;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Halt, HaltCode};

#[cfg(test)]
pub(crate) use frozen::{assert_frozen, assert_part_frozen};

#[derive(Deserialize)]
struct Version {
    version: u32,
}

pub(crate) trait Stored: Serialize + DeserializeOwned {
    /// What errors call this value.
    const NAME: &'static str;
    /// The newest format of it that this release knows.
    const VERSION: u32 = 1;

    /// The oldest format that can hold this value, so that an earlier release reads what it can.
    fn version(&self) -> u32 {
        Self::VERSION
    }

    /// Whether a later release wrote it.
    fn is_newer(bytes: &[u8]) -> bool {
        serde_json::from_slice(bytes).is_ok_and(|Version { version }| version > Self::VERSION)
    }

    fn encode(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u32,
            #[serde(flatten)]
            value: &'a T,
        }
        serde_json::to_vec(&Versioned { version: self.version(), value: self })
            .expect("stored values have only string keys")
    }

    fn damaged(place: &str) -> Halt {
        Halt::new(
            HaltCode::StateFormat,
            format!("the stored {} is damaged {place}", Self::NAME),
            "make sure that nothing else writes to this connector's topics, then restore them or \
             start afresh with `rowferry reset FILE`",
        )
    }

    fn decode(bytes: &[u8]) -> Result<Self, Halt> {
        // The parser's message can quote the value, so only its place is reported.
        let damaged =
            |error: serde_json::Error| Self::damaged(&format!("at byte {}", error.column()));
        let Version { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > Self::VERSION {
            return Err(Halt::new(
                HaltCode::StateFormat,
                format!(
                    "the stored {} has format version {version}, and this release knows {}",
                    Self::NAME,
                    Self::VERSION
                ),
                "run the release that wrote it, or a newer one",
            ));
        }
        serde_json::from_slice(bytes).map_err(damaged)
    }
}

/// Values are written whole at each change, so default fields are left out.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// JSON has only strings for keys, and a schema's or table's name can hold any separator.
pub(crate) mod as_pairs {
    use std::collections::BTreeMap;

    use crate::model::TableName;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<V: Serialize, S: Serializer>(
        map: &BTreeMap<TableName, V>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, V: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<TableName, V>, D::Error> {
        Vec::<(TableName, V)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}
