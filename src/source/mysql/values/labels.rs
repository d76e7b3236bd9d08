//! Finds the true text of the labels that the catalog garbles, such as an emoji.
//!
//! Only a row can show it. So a label is looked up among a table's first rows when its definition is
//! loaded, and among all when the log first has it, while some row is likely still to hold it.

use std::collections::BTreeSet;

use super::charset::UNMAPPED;
use super::rows::RowDecoder;
use crate::model::{ChangedRows, Fault, SqlType, TableName, Value};
use crate::source::mysql::conn::{Client, NO_COLUMN, NO_DATABASE, NO_TABLE, QueryResult, sql};
use crate::source::mysql::ddl::definition::Definition;

/// What a doubtful label is decoded to. It cannot be encoded.
pub(super) fn stand_in(index: usize) -> Vec<u8> {
    [&[UNMAPPED], index.to_string().as_bytes()].concat()
}

impl RowDecoder {
    /// The doubtful labels that these rows hold, by the places of their columns.
    pub fn doubts(&self, changes: &[ChangedRows]) -> BTreeSet<(usize, usize)> {
        let rows = changes
            .iter()
            .flat_map(|it| it.old_row().map(|old| &old.row).into_iter().chain(it.new_row()));
        let mut doubts = BTreeSet::new();
        for row in rows {
            for &column in &self.doubtful_columns {
                let Value::Text(text) = row.value(column) else { continue };
                let index = |member: &[u8]| {
                    str::from_utf8(member.strip_prefix(&[UNMAPPED])?).ok()?.parse().ok()
                };
                doubts.extend(
                    text.split(|&byte| byte == b',')
                        .filter_map(index)
                        .map(|label: usize| (column, label)),
                );
            }
        }
        doubts
    }
}

const SAMPLE_ROWS: usize = 100_000;

/// Those that no row holds stay doubtful.
pub(in crate::source::mysql) async fn learn_labels(
    client: &mut Client,
    name: &TableName,
    definition: &mut Definition,
    doubts: &BTreeSet<(usize, usize)>,
) -> Result<(), Fault> {
    match look_up(client, |_| sql::table(name), definition, doubts).await {
        Err(error) if error.is(&[NO_DATABASE, NO_TABLE, NO_COLUMN]) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// The table may be locked, or one that the user may not read.
pub(super) async fn sample_labels(
    client: &mut Client,
    name: &TableName,
    definition: &mut Definition,
) -> Result<(), Fault> {
    let doubts = definition.columns.iter().enumerate().flat_map(|(place, column)| {
        column.doubtful_labels.iter().map(move |&index| (place, index))
    });
    let (doubts, table) = (doubts.collect(), sql::table(name));
    let sample = |own: &str| format!("(SELECT {own} FROM {table} LIMIT {SAMPLE_ROWS}) AS sample");
    match look_up(client, sample, definition, &doubts).await {
        Err(error) if error.answer().is_some() => Ok(()),
        outcome => Ok(outcome?),
    }
}

async fn look_up(
    client: &mut Client,
    rows_of: impl Fn(&str) -> String,
    definition: &mut Definition,
    doubts: &BTreeSet<(usize, usize)>,
) -> QueryResult<()> {
    for &(place, index) in doubts {
        let Some(column) = definition.columns.get_mut(place) else { continue };
        let own = sql::identifier(&column.name);
        let (text, has_it) = match column.kind {
            SqlType::Set { .. } => (
                format!(
                    "SUBSTRING_INDEX(SUBSTRING_INDEX({own}, ',', BIT_COUNT({own} & ((1 << {index}) - 1)) + 1), ',', -1)"
                ),
                format!("{own} & (1 << {index})"),
            ),
            _ => (own.clone(), format!("{own} + 0 = {}", index + 1)),
        };
        let sql = format!("SELECT {text} FROM {} WHERE {has_it} LIMIT 1", rows_of(&own));
        let found = client.rows::<Vec<u8>>(&sql).await?;
        let texts = found.iter().filter_map(|it| str::from_utf8(it).ok());
        texts.for_each(|text| column.learn_label(index, text));
    }
    Ok(())
}
