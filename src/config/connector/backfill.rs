//! The settings of the backfill.

use std::collections::BTreeMap;

use fancy_regex::Regex;

use super::choices::{KeylessOversize, SnapshotChoice};
use super::declared;
use crate::config::schema::Reader;
use crate::config::syntax::Pattern;
use crate::model::TableName;

const OVERRIDES: &str = "snapshot.select.statement.overrides.";
const QUOTES: [char; 2] = ['"', '`'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SnapshotMode {
    Initial,
    NoData,
    InitialOnly,
    Always,
}

#[derive(Clone, Debug)]
pub(crate) struct BackfillConfig {
    pub mode: SnapshotMode,
    pub chunk_rows: usize,
    pub chunk_bytes: usize,
    pub readers: usize,
    pub pending_per_reader: usize,
    pub lag_bytes_max: u64,
    pub rows_per_second_max: Option<u64>,
    pub keyless_bytes_max: u64,
    pub keyless_at_least_once: bool,
    included: Vec<Pattern>,
    pub conditions: Conditions,
}

/// The conditions of `snapshot.select.statement.overrides`, by `schema.table`. They can quote rows.
#[derive(Clone, Default)]
pub(crate) struct Conditions(BTreeMap<String, String>);

impl Conditions {
    pub fn of(&self, table: &TableName) -> Option<&str> {
        self.0.get(&table.to_string()).map(String::as_str)
    }

    /// The tables as the setting spells them.
    pub fn tables(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

impl std::fmt::Debug for Conditions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.tables()).finish()
    }
}

impl BackfillConfig {
    /// Whether `snapshot.include.collection.list` lets the table's existing rows be read unasked.
    pub fn includes(&self, table: &TableName) -> bool {
        self.included.is_empty() || self.included.iter().any(|pattern| pattern.matches(table))
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let rows_per_second = reader.integer(declared::ROWS_PER_SECOND);
        let oversize: KeylessOversize = reader.choice(declared::KEYLESS_OVERSIZE);
        Self {
            mode: read_mode(reader),
            chunk_rows: reader.integer(declared::CHUNK_ROWS),
            chunk_bytes: reader.integer(declared::CHUNK_BYTES),
            readers: reader.integer(declared::READERS),
            pending_per_reader: reader.integer(declared::PENDING_CHUNKS),
            lag_bytes_max: reader.integer(declared::LAG_BYTES),
            rows_per_second_max: (rows_per_second > 0).then_some(rows_per_second),
            keyless_bytes_max: reader.integer(declared::KEYLESS_BYTES),
            keyless_at_least_once: oversize == KeylessOversize::AtLeastOnce,
            included: reader.patterns(declared::SNAPSHOT_INCLUDE),
            conditions: read_conditions(reader),
        }
    }
}

fn read_mode(reader: &mut Reader) -> SnapshotMode {
    let wanted = (reader.boolean(declared::SNAPSHOT_DATA), reader.boolean(declared::START_STREAM));
    match reader.choice(declared::SNAPSHOT_MODE) {
        SnapshotChoice::Initial => SnapshotMode::Initial,
        SnapshotChoice::NoData => SnapshotMode::NoData,
        SnapshotChoice::InitialOnly => SnapshotMode::InitialOnly,
        SnapshotChoice::Always => SnapshotMode::Always,
        SnapshotChoice::WhenNeeded => {
            reader.warnings.push(
                "snapshot.mode=when_needed is treated as initial: a lost slot halts, as reading the \
                 tables again would not remove the rows that were deleted meanwhile"
                    .into(),
            );
            SnapshotMode::Initial
        }
        SnapshotChoice::Recovery => {
            let warning =
                "snapshot.mode=recovery is treated as initial, as no history topic is used";
            reader.warnings.push(warning.into());
            SnapshotMode::Initial
        }
        SnapshotChoice::ConfigurationBased => match wanted {
            (true, true) => SnapshotMode::Initial,
            (false, true) => SnapshotMode::NoData,
            (true, false) => SnapshotMode::InitialOnly,
            (false, false) => {
                let fault =
                    "and the data setting beside it are both false, which leaves nothing to do";
                reader.reject(declared::START_STREAM, fault);
                SnapshotMode::Initial
            }
        },
    }
}

fn read_conditions(reader: &mut Reader) -> Conditions {
    let (mut statements, mut conditions) = (reader.family(OVERRIDES), Conditions::default());
    for table in reader.list(declared::SELECT_OVERRIDES) {
        let name = table.replace(QUOTES, "");
        match statements.remove(&table).map(|statement| condition_of(&statement, &name)) {
            Some(Some(condition)) => drop(conditions.0.insert(name, condition)),
            Some(None) => reader.errors.push(format!(
                "{OVERRIDES}{table} must have the form SELECT * FROM {table} WHERE condition, as a backfilled row has \
                 the columns that a streamed one has; leave columns out with column.exclude.list"
            )),
            None => reader.reject(declared::SELECT_OVERRIDES, format!("lists {table}, but {OVERRIDES}{table} is not set")),
        }
    }
    let unlisted = statements
        .into_keys()
        .map(|table| format!("{OVERRIDES}{table} has no effect, as the table is not listed"));
    reader.warnings.extend(unlisted);
    conditions
}

/// The condition of `SELECT * FROM table [WHERE …] [ORDER BY columns]`. Rows go in key order anyway.
fn condition_of(statement: &str, table: &str) -> Option<String> {
    let form = r#"(?is)^\s*select\s+\*\s+from\s+(\S+?)(?:\s+where\s+(.+?))?(?:\s+order\s+by\s+(?:(?!\blimit\b|\boffset\b|\bfetch\b)[\w\s,."`])+)?\s*;?\s*$"#;
    let parts = Regex::new(form).ok()?.captures(statement).ok()??;
    let (from, table) =
        (parts.get(1)?.as_str().replace(QUOTES, "").to_lowercase(), table.to_lowercase());
    let is_same_table =
        from == table || table.split_once('.').is_some_and(|(_, bare)| bare == from);
    is_same_table.then(|| parts.get(2).map_or("true", |condition| condition.as_str()).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_is_taken_only_if_it_reads_whole_rows_of_its_own_table() {
        for (statement, condition) in [
            ("SELECT * FROM shop.orders WHERE deleted = 0 ORDER BY id DESC", Some("deleted = 0")),
            (
                "select *\nfrom \"shop\".\"Orders\" where note = 'order by' ;",
                Some("note = 'order by'"),
            ),
            ("SELECT * FROM `shop`.`orders` WHERE `id` > 1 ORDER BY `id`", Some("`id` > 1")),
            ("SELECT * FROM orders", Some("true")),
            ("SELECT id FROM shop.orders", None),
            ("SELECT * FROM shop.other WHERE id > 1", None),
            ("SELECT * FROM shop.orders o JOIN x ON true", None),
            ("SELECT * FROM shop.orders ORDER BY id LIMIT 5", None),
        ] {
            assert_eq!(condition_of(statement, "shop.orders").as_deref(), condition, "{statement}");
        }
    }
}
