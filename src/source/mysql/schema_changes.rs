//! Turns DDL about captured tables into what the schema-change topic says of it.

use super::conn::{Client, QueryResult, sql};
use super::ddl::MARIADB;
use super::ddl::definition::{ColumnDefinition, Definition, Details, Edit, Form};
use super::ddl::statement::{Alteration, Body, Statement, implied_declaration, jdbc_type};
use super::ddl::text::StatementText;
use crate::model::{Declaration, DefinedColumn, SchemaChange, TableDefinition, TableName, Verb};

const JDBC_OTHER: i32 = 1111;

/// One table or database that a statement is about.
pub(super) struct Subject {
    /// It lacks the definition.
    pub change: SchemaChange,
    /// The name that the table has once the whole statement has run, if it has a definition to show.
    pub last_name: Option<TableName>,
}

/// The names in the statement must be spelled as the catalog spells them.
pub(super) fn subjects(statement: &Statement, (text, sql_mode): (&str, u64)) -> Vec<Subject> {
    let text = StatementText::new(text, sql_mode);
    let subject =
        |verb, table: &TableName, origin: Option<&TableName>, text: &StatementText<'_>| Subject {
            change: SchemaChange {
                table: table.clone(),
                origin: origin.cloned(),
                verb,
                statement: text.whole(),
                bare_statement: text.bare(),
                words: text.words(),
                definition: None,
            },
            last_name: matches!(verb, Some(Verb::Create | Verb::Alter)).then(|| table.clone()),
        };
    match statement {
        Statement::Create { body: Some(Body::Edits(edits)), .. }
            if *edits == [Edit::Form(Form::Sequence)] =>
        {
            Vec::new()
        }
        Statement::Create { table, body, .. } => {
            let model = if let Some(Body::Like(model)) = body { Some(model) } else { None };
            vec![subject(Some(Verb::Create), table, model, &text)]
        }
        Statement::Alter(table, alterations, _) => {
            let renamed = alterations.iter().rev().find_map(|it| match it {
                Alteration::RenameTo(name) => Some(name),
                _ => None,
            });
            vec![subject(
                Some(Verb::Alter),
                renamed.unwrap_or(table),
                renamed.and(Some(table)),
                &text,
            )]
        }
        Statement::Index(table, _) => vec![subject(None, table, None, &text)],
        // Each gets a statement of its own, which names no table that is not captured.
        Statement::Drop(tables) if !text.is_about_sequence() => {
            let (head, _) = text.list();
            let dropped = |table| {
                let own = format!("{head} {}", sql::table(table));
                subject(Some(Verb::Drop), table, None, &StatementText::new(&own, sql_mode))
            };
            tables.iter().map(dropped).collect()
        }
        Statement::Rename(pairs) => {
            let (head, items) = text.list();
            let renamed = |(index, ((from, to), item)): (usize, (&(_, _), String))| {
                let later = pairs[index + 1..].iter();
                let last = later.fold(to, |name, (from, to)| if from == name { to } else { name });
                let own = format!("{head} {item}");
                let own =
                    subject(Some(Verb::Alter), to, Some(from), &StatementText::new(&own, sql_mode));
                Subject { last_name: Some(last.clone()), ..own }
            };
            pairs.iter().zip(items).enumerate().map(renamed).collect()
        }
        Statement::Database { name, .. } | Statement::DropDatabase(name) => {
            vec![subject(None, &TableName::new(name, ""), None, &text)]
        }
        _ => Vec::new(),
    }
}

/// The table's `CREATE TABLE`, as the server has it now. `None` if it has just been dropped.
pub(super) async fn creation(
    client: &mut Client,
    name: &TableName,
) -> QueryResult<Option<SchemaChange>> {
    let shown =
        client.rows::<(String, Vec<u8>)>(&format!("SHOW CREATE TABLE {}", sql::table(name))).await;
    let text = match shown {
        // It is locked, or the user may read only some of its columns.
        Err(error) if error.answer().is_some() => {
            tracing::warn!(
                "the schema-change topic lacks the definition of {name}, as the server did not show it"
            );
            return Ok(None);
        }
        shown => shown?.pop().unwrap_or_default().1,
    };
    let (text, sql_mode) =
        (String::from_utf8_lossy(&text), if client.is_mariadb { MARIADB } else { 0 });
    let Some(mut statement) = Statement::read(&text, &name.schema, sql_mode) else {
        return Ok(None);
    };
    if !client.target.config.reads_comments {
        statement.drop_comments();
    }
    let definition = match &statement {
        Statement::Create { body: Some(Body::Edits(edits)), .. } => {
            Definition::default().edited(edits, None)
        }
        _ => None,
    };
    let definition = definition.and_then(|it| described(&it, None));
    let change = subjects(&statement, (&text, sql_mode)).pop();
    Ok(change.map(|it| SchemaChange { definition, ..it.change }))
}

/// `present` is the catalog's, for the details that the other lacks.
pub(super) fn described(
    definition: &Definition,
    present: Option<&Definition>,
) -> Option<TableDefinition> {
    let column = |column: &ColumnDefinition| {
        let mut listed = present.into_iter().flat_map(|it| &it.columns);
        let listed = listed.find(|it| it.name == column.name && it.kind == column.kind);
        let Details { declaration, default, is_automatic } =
            match column.details.as_ref().or(listed.and_then(|it| it.details.as_ref())) {
                Some(details) => Details::clone(details),
                None => {
                    Details { declaration: implied_declaration(&column.kind), ..Details::default() }
                }
            };
        DefinedColumn {
            name: column.name.clone(),
            jdbc_type: jdbc_type(&declaration.type_name).unwrap_or(JDBC_OTHER),
            declaration: Declaration { charset: column.charset.clone(), ..declaration },
            nullable: !column.is_required,
            is_automatic,
            default,
            labels: column.kind.labels().to_vec(),
        }
    };
    (definition.form == Form::Table).then(|| TableDefinition {
        charset: definition.charset.clone(),
        key: definition.key().into_iter().map(|it| definition.columns[it].name.clone()).collect(),
        columns: definition.columns.iter().map(column).collect(),
        comment: definition.comment.clone(),
    })
}
