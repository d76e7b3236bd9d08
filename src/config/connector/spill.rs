//! The settings of the spill files, in which large transactions and keyless tables wait.

use std::path::PathBuf;

use super::declared;
use crate::config::schema::Reader;

/// The default room for transactions, beside that of the largest keyless table.
const TRANSACTION_BYTES: u64 = 100 << 30;

#[derive(Clone, Debug)]
pub(crate) struct SpillConfig {
    /// `None` for the system's temporary directory.
    pub directory: Option<PathBuf>,
    pub bytes_max: u64,
}

impl SpillConfig {
    pub(super) fn read(reader: &mut Reader, keyless_bytes_max: u64) -> Self {
        let chosen = reader.optional(declared::SPILL_BYTES).and_then(|bytes| bytes.parse().ok());
        Self {
            directory: reader.optional(declared::SPILL_DIRECTORY).map(PathBuf::from),
            bytes_max: chosen.unwrap_or(keyless_bytes_max + TRANSACTION_BYTES),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::config::ConnectorConfig;

    #[test]
    fn the_default_limit_has_room_for_the_largest_keyless_table() {
        let required =
            ["name", "topic.prefix", "database.hostname", "database.user", "database.dbname"];
        let keyless = ("snapshot.keyless.max.bytes", "1099511627776");
        let settings = required.map(|key| (key, "x")).into_iter().chain([keyless]);
        assert_eq!(ConnectorConfig::from_settings(settings).unwrap().spill.bytes_max, 1124 << 30);
    }
}
