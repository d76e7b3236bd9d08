//! Changes of the log's levels that are meant for every worker.
//!
//! As in Connect, a change reaches the workers that are running, and none that starts later.

use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;

use super::records::Record;
use crate::kafka::Values;
use crate::model::Stored;
use crate::runtime::Loggers;

/// In the config topic, under the logger's name.
#[derive(Serialize, Deserialize)]
pub(crate) struct LevelChange {
    level: String,
    /// Counts the changes of all loggers, as a later one overrides the loggers beneath it.
    number: u64,
}

impl Stored for LevelChange {
    const NAME: &'static str = "log level";
}

impl Record for LevelChange {
    const KEY_PREFIX: &'static str = "logger:";
}

impl LevelChange {
    pub fn after(values: &Values, level: LevelFilter) -> Self {
        Self { level: level.to_string(), number: Self::last_number(values) + 1 }
    }

    pub fn last_number(values: &Values) -> u64 {
        Self::all(values).values().map(|change| change.number).max().unwrap_or(0)
    }

    /// Carries out those after number `applied`, and moves that on.
    pub fn apply_new(values: &Values, applied: &mut u64) {
        let mut new =
            Vec::from_iter(Self::all(values).into_iter().filter(|(_, it)| it.number > *applied));
        new.sort_by_key(|(_, change)| change.number);
        for (name, change) in new {
            *applied = change.number;
            if let Ok(level) = change.level.parse() {
                Loggers::set(&name, level);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_and_its_key_are_frozen() {
        crate::model::assert_frozen::<LevelChange>();
        assert_eq!(LevelChange::key("root"), "logger:root");
    }
}
