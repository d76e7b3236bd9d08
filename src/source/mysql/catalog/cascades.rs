//! Finds the foreign keys that cascade. InnoDB applies those without writing to the binlog.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;

use crate::model::{Fault, TableName};
use crate::source::mysql::conn::{Client, sql};
use crate::source::mysql::ddl::foreign_keys;

const FOREIGN_KEYS: &str = "SELECT k.constraint_name, k.table_schema, k.table_name, k.column_name, \
     k.referenced_table_schema, k.referenced_table_name, k.referenced_column_name, \
     r.delete_rule, r.update_rule \
     FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k \
     ON (k.constraint_schema, k.constraint_name, k.table_name) = (r.constraint_schema, r.constraint_name, r.table_name) \
     WHERE k.referenced_table_name IS NOT NULL \
     AND (r.delete_rule IN ('CASCADE', 'SET NULL') OR r.update_rule IN ('CASCADE', 'SET NULL'))";

/// One column of a foreign key, as `FOREIGN_KEYS` gives it.
type Part = (String, String, String, String, String, String, String, String, String);

/// By the table that they refer to.
#[derive(Default)]
pub(crate) struct Cascades(BTreeMap<TableName, Vec<ForeignKey>>);

struct ForeignKey {
    child: TableName,
    /// In lower case, like those of a [`Write`].
    columns: Vec<String>,
    parent_columns: Vec<String>,
    on_delete: Action,
    on_update: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Refuse,
    Cascade,
    SetNull,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Write<'a> {
    Delete,
    /// Of these columns, or of any.
    Update(Option<&'a [String]>),
}

impl Cascades {
    pub async fn load(client: &mut Client) -> Result<Self, Fault> {
        let mut keys = BTreeMap::new();
        let parts = if client.is_mariadb {
            mariadb_parts(client).await?
        } else {
            client.rows(FOREIGN_KEYS).await?
        };
        for part in parts {
            let (name, schema, table, column, parent_schema, parent, referred, delete, update) =
                part;
            let (child, parent) =
                (TableName::new(schema, table), TableName::new(parent_schema, parent));
            let key = keys.entry((parent, child.clone(), name)).or_insert_with(|| ForeignKey {
                child,
                columns: Vec::new(),
                parent_columns: Vec::new(),
                on_delete: Action::of(&delete),
                on_update: Action::of(&update),
            });
            key.columns.push(column.to_lowercase());
            key.parent_columns.push(referred.to_lowercase());
        }
        let mut cascades = Self::default();
        for ((parent, ..), key) in keys {
            cascades.0.entry(parent).or_default().push(key);
        }
        Ok(cascades)
    }

    /// Each captured table that a cascade can change, with a table that it refers to.
    pub fn warnings(
        &self,
        captures: impl Fn(&TableName) -> bool,
    ) -> BTreeSet<(&TableName, &TableName)> {
        let keys = self.0.iter().flat_map(|(parent, keys)| keys.iter().zip(repeat(parent)));
        keys.map(|(key, parent)| (&key.child, parent)).filter(|it| captures(it.0)).collect()
    }

    /// The tables whose rows this write may change, however many keys away.
    pub fn reached_by<'a>(
        &'a self,
        table: &'a TableName,
        write: Write<'a>,
    ) -> BTreeSet<&'a TableName> {
        let (mut reached, mut waiting) = (BTreeSet::new(), Vec::new());
        let mut next = Some((table, write));
        while let Some((table, write)) = next {
            let keys = self.0.get(table).into_iter().flatten();
            let writes = keys.filter_map(|key| Some((&key.child, key.passes_on(write)?)));
            waiting.extend(writes.filter(|&write| reached.insert(write)));
            next = waiting.pop();
        }
        reached.into_iter().map(|(table, _)| table).collect()
    }
}

/// MariaDB shows the rules in its catalog only to a user who may write to the table. Where the
/// table's text cannot be had either, its keys count as cascading.
async fn mariadb_parts(client: &mut Client) -> Result<Vec<Part>, Fault> {
    let columns = "SELECT constraint_name, table_schema, table_name, column_name, referenced_table_schema, \
         referenced_table_name, referenced_column_name, 'CASCADE', 'CASCADE' \
         FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL ORDER BY 2, 3";
    let mut parts: Vec<Part> = client.rows(columns).await?;
    for own in parts.chunk_by_mut(|one, next| (&one.1, &one.2) == (&next.1, &next.2)) {
        let show =
            format!("SHOW CREATE TABLE {}", sql::table(&TableName::new(&own[0].1, &own[0].2)));
        let rules = match client.row::<(String, Vec<u8>)>(&show).await {
            Err(error) if error.answer().is_some() => continue,
            shown => foreign_keys::rules(&String::from_utf8_lossy(&shown?.1)),
        };
        for part in own {
            if let Some(rules) = rules.get(&part.0) {
                [part.7, part.8] = rules.map(str::to_owned);
            }
        }
    }
    parts.retain(|part| !part.7.is_empty() || !part.8.is_empty());
    Ok(parts)
}

impl ForeignKey {
    fn passes_on(&self, write: Write<'_>) -> Option<Write<'_>> {
        let is_referred_to = |column| self.parent_columns.contains(column);
        match write {
            Write::Delete if self.on_delete == Action::Cascade => Some(Write::Delete),
            Write::Delete if self.on_delete == Action::Refuse => None,
            Write::Update(_) if self.on_update == Action::Refuse => None,
            Write::Update(Some(columns)) if !columns.iter().any(is_referred_to) => None,
            _ => Some(Write::Update(Some(&self.columns))),
        }
    }
}

impl Action {
    fn of(rule: &str) -> Self {
        match rule {
            "CASCADE" => Self::Cascade,
            "SET NULL" => Self::SetNull,
            _ => Self::Refuse,
        }
    }
}
