//! Resolves the catalog's type ids to [`ColumnType`]s.

use crate::model::{ColumnType, TypeClass};
use crate::source::postgres::conn::{Client, QueryResult};
use crate::source::postgres::dialect::USUAL_MONEY_DIGITS;

const FIRST_USER_ID: u32 = 10_000;
const MONEY: u32 = 790;

const TYPE: &str = "
    SELECT t.typname::text, t.typtype::text, t.typbasetype, t.typtypmod,
           e.oid, e.typdelim::text,
           array(SELECT enumlabel::text FROM pg_catalog.pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
    FROM pg_catalog.pg_type t
    LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem AND e.typarray = t.oid
    WHERE t.oid = $1";

/// `None` if the type has been dropped.
pub(crate) async fn resolve(
    client: &mut Client,
    id: u32,
    modifier: i32,
) -> QueryResult<Option<ColumnType>> {
    if let Some(known) = client.builtin_types.get(&(id, modifier)) {
        return Ok(Some(known.clone()));
    }
    let Some(row) = client.rows(TYPE, &[&id]).await?.pop() else { return Ok(None) };
    let class = match (row.get(1), row.get::<_, Option<u32>>(4)) {
        ("d", _) => {
            let modifier = if modifier == -1 { row.get(3) } else { modifier };
            return Box::pin(resolve(client, row.get(2), modifier)).await;
        }
        (_, Some(element)) => {
            let Some(element) = Box::pin(resolve(client, element, modifier)).await? else {
                return Ok(None);
            };
            let delimiter = row.get::<_, &str>(5).chars().next().unwrap_or(',');
            TypeClass::Array { element: Box::new(element), delimiter }
        }
        _ if id < FIRST_USER_ID => TypeClass::Builtin,
        ("e", _) => TypeClass::Enum { labels: row.get(6) },
        ("b", _) => TypeClass::Extension,
        _ => TypeClass::Other,
    };
    let mut kind = ColumnType { name: row.get(0), modifier, class };
    if id == MONEY
        && client.target.config.asks_money_digits
        && client.money_digits != i32::from(USUAL_MONEY_DIGITS)
    {
        kind.modifier = client.money_digits;
    }
    if id < FIRST_USER_ID {
        client.builtin_types.insert((id, modifier), kind.clone());
    }
    Ok(Some(kind))
}

/// The type that the stream has called by this name, and whose id the catalog no longer has. For a
/// domain that is its base type's name, and the server's own types have an empty schema.
pub(crate) async fn by_name(
    client: &mut Client,
    schema: &str,
    name: &str,
    modifier: i32,
) -> QueryResult<ColumnType> {
    let find = "SELECT t.oid FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
                WHERE n.nspname::text = coalesce(nullif($1, ''), 'pg_catalog') AND t.typname::text = $2
                  AND t.typtype <> 'd'";
    if let Some(row) = client.rows(find, &[&schema, &name]).await?.pop()
        && let Some(kind) = resolve(client, row.get(0), modifier).await?
    {
        return Ok(kind);
    }
    // The server names each array so. Of other types, only the extensions that are known by name
    // have a field that is no string.
    let class = match name.strip_prefix('_') {
        Some(element) => {
            let element = Box::pin(by_name(client, schema, element, modifier)).await?;
            TypeClass::Array { element: Box::new(element), delimiter: ',' }
        }
        None => TypeClass::Extension,
    };
    Ok(ColumnType { name: name.to_owned(), modifier, class })
}
