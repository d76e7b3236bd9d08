//! Tables' definitions, as the catalog has them now.

use std::collections::BTreeMap;

use super::catalog::{self, parse_type};
use super::defaults;
use crate::model::{Fault, TableName};
use crate::source::mysql::conn::{Client, sql};
use crate::source::mysql::ddl::definition::{
    BINARY, ColumnDefinition, Definition, Details, Form, Index, PRIMARY, charset_name, essence,
};

/// These can hold characters that the catalog shows as `?`.
const WIDE_CHARSETS: &[&str] = &["utf8mb4", "utf16", "utf16le", "utf32", "gb18030"];

pub(in crate::source::mysql) async fn database_charsets(
    client: &mut Client,
) -> Result<Vec<(String, String)>, Fault> {
    let sql = "SELECT SCHEMA_NAME, DEFAULT_CHARACTER_SET_NAME FROM information_schema.SCHEMATA";
    let rows = client.rows::<(String, String)>(sql).await?.into_iter();
    Ok(rows.map(|(database, charset)| (database, charset_name(&charset))).collect())
}

/// Those of a database, or of one table in it. `None` for a table with a type that we do not know.
pub(in crate::source::mysql) async fn definitions(
    client: &mut Client,
    database: &str,
    table: Option<&str>,
) -> Result<BTreeMap<TableName, Option<Definition>>, Fault> {
    let scope = match table {
        Some(table) => sql::is_table(&TableName::new(database, table)),
        None => format!("TABLE_SCHEMA = {}", sql::literal(database)),
    };
    let (mut tables, is_first_load) = (BTreeMap::new(), table.is_none());
    let listed = format!(
        "SELECT TABLE_NAME, TABLE_TYPE, TABLE_COLLATION, {} FROM information_schema.TABLES WHERE {scope}",
        catalog::comment(client, "TABLE_COMMENT")
    );
    for (table, kind, collation, comment) in
        client.rows::<(String, String, Option<String>, Option<String>)>(&listed).await?
    {
        let form = match &*kind {
            "BASE TABLE" => Form::Table,
            "SEQUENCE" => Form::Sequence,
            "SYSTEM VERSIONED" => Form::SystemVersioned,
            _ => continue,
        };
        let charset = collation.and_then(|it| it.split('_').next().map(charset_name));
        let comment = comment.filter(|it| !it.is_empty());
        tables.insert(
            table,
            Some(Definition {
                charset,
                form,
                is_confirmed: true,
                comment,
                ..Definition::default()
            }),
        );
    }
    add_columns(client, &scope, &mut tables).await?;
    add_indexes(client, &scope, &mut tables).await?;
    let mut definitions = BTreeMap::new();
    for (table, definition) in tables {
        // MariaDB leaves out the columns of a table that is locked.
        let mut definition =
            definition.filter(|it| it.form != Form::Table || !it.columns.is_empty());
        let name = TableName::new(database, table);
        if let Some(definition) = &mut definition {
            put_key_first(client, &name, definition).await?;
            if is_first_load {
                super::labels::sample_labels(client, &name, definition).await?;
            }
        }
        definitions.insert(name, definition);
    }
    Ok(definitions)
}

type Tables = BTreeMap<String, Option<Definition>>;

async fn add_columns(client: &mut Client, scope: &str, tables: &mut Tables) -> Result<(), Fault> {
    let sql = format!(
        "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE = 'NO', CHARACTER_SET_NAME,
                COLUMN_DEFAULT, EXTRA, {}
         FROM information_schema.COLUMNS WHERE {scope} ORDER BY ORDINAL_POSITION",
        catalog::comment(client, "COLUMN_COMMENT")
    );
    type Fields = (String, String, Vec<u8>, bool, Option<String>, Option<Vec<u8>>, String, String);
    for (table, name, declared, is_required, charset, default, extra, comment) in
        client.rows::<Fields>(&sql).await?
    {
        let declared = String::from_utf8_lossy(&declared);
        let Some(entry) = tables.get_mut(&table) else { continue };
        let Some(definition) = entry.as_mut().filter(|it| it.form == Form::Table) else { continue };
        let Some(kind) = parse_type(&declared).map(essence) else {
            *entry = None;
            continue;
        };
        let charset =
            charset.as_deref().or((!kind.labels().is_empty()).then_some(BINARY)).map(charset_name);
        let may_be_garbled = |label: &String| match charset.as_deref() {
            Some(BINARY) => true,
            charset => label.contains('?') && charset.is_some_and(|it| WIDE_CHARSETS.contains(&it)),
        };
        let doubtful_labels =
            (0..kind.labels().len()).filter(|&it| may_be_garbled(&kind.labels()[it])).collect();
        let details = Details {
            declaration: catalog::declaration(&declared, comment),
            default: defaults::listed(default, (&extra, client.is_mariadb), &kind, false),
            is_automatic: extra.contains("auto_increment") || extra.contains("on update"),
        };
        definition.columns.push(ColumnDefinition {
            name,
            kind,
            charset,
            is_required,
            doubtful_labels,
            details: Some(Box::new(details)),
        });
    }
    Ok(())
}

async fn add_indexes(client: &mut Client, scope: &str, tables: &mut Tables) -> Result<(), Fault> {
    let sql = format!(
        "SELECT TABLE_NAME, INDEX_NAME, COLUMN_NAME, NON_UNIQUE = 0, SUB_PART IS NOT NULL OR (INDEX_TYPE = 'HASH' AND {})
         FROM information_schema.STATISTICS WHERE {scope} ORDER BY SEQ_IN_INDEX, INDEX_NAME",
        client.is_mariadb
    );
    for (table, name, column, is_unique, is_indirect) in
        client.rows::<(String, String, Option<String>, bool, bool)>(&sql).await?
    {
        let Some(Some(Definition { indexes, form: Form::Table, .. })) = tables.get_mut(&table)
        else {
            continue;
        };
        let place = indexes.iter().position(|index| index.name == name).unwrap_or_else(|| {
            indexes.push(Index { name, is_unique, ..Index::default() });
            indexes.len() - 1
        });
        indexes[place].is_indirect |= is_indirect || column.is_none();
        indexes[place].columns.extend(column);
    }
    Ok(())
}

/// The catalog's views do not have the order of the indexes, which decides between unique ones.
async fn put_key_first(
    client: &mut Client,
    name: &TableName,
    definition: &mut Definition,
) -> Result<(), Fault> {
    let indexes = &mut definition.indexes;
    indexes.sort_by_key(|index| index.name != PRIMARY);
    if indexes.iter().filter(|index| index.is_unique).count() > 1 && indexes[0].name != PRIMARY {
        let order = match catalog::index_order(client, name).await {
            // It has been dropped, or may not be read.
            Err(error) if error.answer().is_some() => Vec::new(),
            order => order?,
        };
        indexes.sort_by_key(|index| order.iter().position(|it| *it == index.name));
    }
    Ok(())
}
