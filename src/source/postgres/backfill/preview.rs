//! Reads a table's first rows, as a backfill would, for `preview`.

use super::select::Select;
use crate::model::Row;
use crate::source::postgres::catalog::{Access, Published, TreeRules, partitions};
use crate::source::postgres::conn::{Client, Copy, QueryResult, sql};

pub(crate) async fn first_rows(
    client: &mut Client,
    rules: &TreeRules,
    published: &Published,
    rows_max: usize,
) -> QueryResult<Vec<Row>> {
    let (config, table) = (&rules.config, &published.table);
    let condition = config.backfill.conditions.of(&table.name);
    client.execute("BEGIN READ ONLY; SET LOCAL lock_timeout = '5s'").await?;
    let Some(access) = Access::of(client, &table.name).await? else { return Ok(Vec::new()) };
    if let Some(blocker) = access.blocker_for(table, &config.records.columns) {
        return Err(blocker.denial().into());
    }
    client.execute("SET LOCAL row_security = on").await?;
    let select = Select::new(client, published, condition, &access.unreadable).await?;
    let key = sql::list(table.key_names().into_iter().map(|name| sql::identifier(&name)));
    let order = if key.is_empty() { key } else { format!("ORDER BY {key}") };
    let mut rows = Vec::new();
    partitions::hold(client).await?;
    for part in published.parts(client, rules).await? {
        let select = match part {
            Some(id) => match published.part(client, rules, id).await? {
                Some(partition) => select.within(client, &partition).await?,
                None => continue,
            },
            None => select.clone(),
        };
        let first = format!("{} {order} LIMIT {}", select.whole(), rows_max - rows.len());
        rows.extend(Copy::all(client, &first, table.columns.len()).await?);
        partitions::release(client).await?;
        if rows.len() == rows_max {
            break;
        }
    }
    client.execute("ROLLBACK").await?;
    Ok(rows)
}
