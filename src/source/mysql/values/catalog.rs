//! What `information_schema` says of a table. Reading its columns takes no lock on it.

use std::collections::BTreeMap;

use super::defaults;
use crate::model::{Column, Declaration, Fault, Halt, HaltCode, SqlType, Table, TableName};
use crate::source::mysql::conn::{Client, QueryResult, sql};
use crate::source::mysql::ddl::definition::{as_in_catalog, charset_name};
use crate::source::mysql::ddl::statement::listed_declaration;

pub(super) struct Listed {
    pub column: Column,
    /// The character set, and the length of its longest character.
    pub charset: Option<(String, u32)>,
    pub collation: Option<String>,
    pub is_key: bool,
}

/// Each collation's character set, and the length of the longest character in that.
#[derive(Default)]
pub(in crate::source::mysql) struct Collations(pub(super) BTreeMap<usize, (String, u32)>);

impl Collations {
    pub async fn load(client: &mut Client) -> Result<Self, Fault> {
        // Since 10.10, one of MariaDB's collations can have an id for each character set.
        let view = match client.is_mariadb && client.version >= (10, 10, 0) {
            true => "COLLATION_CHARACTER_SET_APPLICABILITY",
            false => "COLLATIONS",
        };
        let sql = format!(
            "SELECT ID, CHARACTER_SET_NAME, MAXLEN FROM information_schema.{view}
             JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME)"
        );
        let rows = client.rows::<(_, String, _)>(&sql).await?.into_iter();
        Ok(Self(rows.map(|(id, name, bytes_max)| (id, (charset_name(&name), bytes_max))).collect()))
    }

    pub fn charset(&self, collation: usize) -> Option<(&str, u32)> {
        self.0.get(&collation).map(|(name, bytes_max)| (name.as_str(), *bytes_max))
    }

    pub(super) fn any_of(&self, charset: &str) -> Option<usize> {
        self.0.iter().find(|(_, (name, _))| name == charset).map(|(id, _)| *id)
    }
}

/// In row order; none if there is no such table. A type that we do not know is an error in its place.
pub(super) async fn columns(
    client: &mut Client,
    name: &TableName,
) -> Result<Vec<Result<Listed, Halt>>, Fault> {
    type Fields = (
        String,
        Vec<u8>,
        bool,
        Option<Vec<u8>>,
        String,
        Option<String>,
        Option<u32>,
        Option<String>,
        bool,
        String,
    );
    let sql = format!(
        "SELECT COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE = 'YES', COLUMN_DEFAULT, EXTRA,
                CHARACTER_SET_NAME, MAXLEN, COLLATION_NAME, COLUMN_KEY = 'PRI', {1}
         FROM information_schema.COLUMNS LEFT JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME)
         WHERE {0} AND EXISTS (SELECT 1 FROM information_schema.TABLES WHERE {0} AND TABLE_TYPE = 'BASE TABLE')
         ORDER BY ORDINAL_POSITION",
        sql::is_table(name),
        comment(client, "COLUMN_COMMENT")
    );
    let (is_mariadb, reads_declarations) =
        (client.is_mariadb, client.target.config.reads_declarations);
    let listed = |fields: Fields| {
        let (
            column,
            declared,
            nullable,
            default,
            extra,
            charset,
            bytes_max,
            collation,
            is_key,
            comment,
        ) = fields;
        let declared = String::from_utf8_lossy(&declared);
        let kind = parse_type(&declared).ok_or_else(|| {
            Halt::new(
                HaltCode::Protocol,
                format!("column {column} of {name} has an unknown type"),
                "exclude the table, or use a release of rowferry that knows this server's types",
            )
        })?;
        let default = default.filter(|default| !(is_mariadb && default == b"NULL"));
        let is_filled =
            default.is_some() || extra.contains("auto_increment") || extra.contains("GENERATED");
        let default = defaults::listed(default, (&extra, is_mariadb), &kind, nullable);
        let declaration = reads_declarations.then(|| {
            Box::new(Declaration { charset: charset.clone(), ..declaration(&declared, comment) })
        });
        let column = Column {
            name: column,
            kind: kind.into(),
            nullable,
            default,
            is_filled,
            former_kinds: Vec::new(),
            declaration,
            inherited: None,
        };
        Ok(Listed { column, charset: charset.zip(bytes_max), collation, is_key })
    };
    Ok(client.rows(&sql).await?.into_iter().map(listed).collect())
}

/// What to select for a comment, which is empty unless the settings ask for comments.
pub(super) fn comment<'a>(client: &Client, column: &'a str) -> &'a str {
    if client.target.config.reads_comments { column } else { "''" }
}

pub(super) fn declaration(column_type: &str, comment: String) -> Declaration {
    let comment = Some(comment).filter(|it| !it.is_empty());
    Declaration { comment, ..listed_declaration(column_type) }
}

/// The index that the server treats as the primary key, and its columns in its order. Without a
/// real one, that is the first unique index of required columns, which are then marked as if it were.
pub(super) async fn key(
    client: &mut Client,
    name: &TableName,
    columns: &[Listed],
) -> Result<Option<(String, Vec<usize>)>, Fault> {
    let sql = format!(
        "SELECT INDEX_NAME, SEQ_IN_INDEX, COLUMN_NAME FROM information_schema.STATISTICS
         WHERE {} AND NON_UNIQUE = 0",
        sql::is_table(name)
    );
    let parts: Vec<(String, u32, Option<String>)> = client.rows(&sql).await?;
    let marked = columns.iter().filter(|listed| listed.is_key).count();
    let columns_of = |index: &String| {
        let mut own: Vec<_> = parts.iter().filter(|part| part.0 == *index).collect();
        own.sort_by_key(|part| part.1);
        let place = |name: &String| {
            columns.iter().position(|listed| listed.is_key && listed.column.name == *name)
        };
        let key: Vec<_> = own.iter().map(|part| place(part.2.as_ref()?)).collect::<Option<_>>()?;
        (key.len() == marked).then(|| (index.clone(), key))
    };
    let mut candidates: BTreeMap<_, _> =
        parts.iter().filter_map(|part| columns_of(&part.0)).collect();
    if candidates.len() < 2 || candidates.contains_key("PRIMARY") {
        return Ok(candidates.remove_entry("PRIMARY").or(candidates.pop_first()));
    }
    Ok(index_order(client, name).await?.iter().find_map(|name| candidates.remove_entry(name)))
}

/// The indexes' names, in the server's order. Unlike the views, this waits for the table's lock.
pub(super) async fn index_order(client: &mut Client, name: &TableName) -> QueryResult<Vec<String>> {
    let parts: Vec<mysql_common::Row> =
        client.rows(&format!("SHOW INDEX FROM {}", sql::table(name))).await?;
    Ok(parts.iter().filter_map(|row| row.get_opt(2)?.ok()).collect())
}

/// Adds what the log lacks to each column that the catalog still has, with the same type.
pub(super) fn complete(table: &mut Table, listed: &[Result<Listed, Halt>]) {
    for column in &mut table.columns {
        let mut today = listed.iter().flatten().map(|listed| &listed.column);
        if let Some(today) =
            today.find(|it| it.name == column.name && it.kind.name == column.kind.name)
        {
            (column.default, column.is_filled) = (today.default.clone(), today.is_filled);
            column.declaration.clone_from(&today.declaration);
            if let Some(SqlType::Float { .. }) = column.kind.declared() {
                column.kind = today.kind.clone();
            }
        } else {
            // If it was added, it may have had a default.
            column.is_filled = true;
        }
    }
}

/// Reads a `COLUMN_TYPE`, such as `decimal(10,2) unsigned zerofill`.
pub(super) fn parse_type(declared: &str) -> Option<SqlType> {
    use SqlType::*;
    let (name, rest) = declared.split_at(declared.find(['(', ' ']).unwrap_or(declared.len()));
    let (inside, flags) =
        rest.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unwrap_or(("", rest));
    let (first, second) = inside.split_once(',').unwrap_or((inside, "0"));
    let integer = |bytes| Integer { bytes, unsigned: flags.contains("unsigned") };
    let (digits, length) = (first.parse().unwrap_or(0), first.parse().ok());
    let length_bytes = match name.strip_suffix("text").or(name.strip_suffix("blob")) {
        Some("tiny") => 1,
        Some("medium") => 3,
        Some("long") => 4,
        _ => 2,
    };
    Some(match name {
        "tinyint" => integer(1),
        "smallint" => integer(2),
        "mediumint" => integer(3),
        "int" => integer(4),
        "bigint" => integer(8),
        "decimal" => Decimal { precision: digits, scale: second.parse().ok()? },
        "float" => Float { has_scale: inside.contains(',') },
        "double" => Double,
        "bit" => Bit { bits: digits },
        "year" => Year,
        "date" => Date,
        "time" => Time { digits },
        "datetime" => DateTime { digits },
        "timestamp" => Timestamp { digits },
        "char" => Char { characters: length? },
        "varchar" => VarChar { characters: length? },
        "binary" => Binary { bytes: length? },
        "varbinary" => VarBinary { bytes: length? },
        "tinytext" | "text" | "mediumtext" | "longtext" => Text { length_bytes },
        "tinyblob" | "blob" | "mediumblob" | "longblob" => Blob { length_bytes },
        "enum" => Enum { labels: parse_labels(inside)? },
        "set" => Set { labels: parse_labels(inside)? },
        "json" => Json,
        "point" => Point,
        "geometry" | "linestring" | "polygon" | "multipoint" | "multilinestring"
        | "multipolygon" | "geomcollection" | "geometrycollection" => Geometry,
        "vector" => Vector,
        "uuid" => Uuid,
        "inet4" => Inet4,
        "inet6" => Inet6,
        _ => return None,
    })
}

fn parse_labels(list: &str) -> Option<Vec<String>> {
    let (mut characters, mut labels) = (list.chars().peekable(), Vec::new());
    // What is skipped is the comma, and the `x` of a label that is given in hexadecimal.
    while characters.any(|character| character == '\'') {
        let mut label = String::new();
        loop {
            label.push(match characters.next()? {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => match characters.next()? {
                    '0' => '\0',
                    'n' => '\n',
                    'r' => '\r',
                    other => other,
                },
                other => other,
            });
        }
        labels.push(as_in_catalog(&label));
    }
    Some(labels)
}
