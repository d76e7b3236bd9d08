//! The statements that page through a table in its key's index order. Only the server orders keys.

use std::sync::Arc;

use crate::model::{
    Column, Halt, HaltCode, Key, KeyRange, Row, RowPage, SqlType, Table, TableName,
};
use crate::source::mysql::conn::{Client, QueryResult, sql};
use crate::source::mysql::values::{self, Description};

/// A value does not compare with its column, or does not convert to its character set.
pub(super) const BAD_VALUE_CODES: &[u16] = &[1267, 1292, 1300, 1525, 3854, 3988];
/// An index of prefixes cannot order whole values, and a sort by default looks at too little of them.
const LONG_SORT: &str = "/*+ SET_VAR(max_sort_length = 65536) SET_VAR(sort_buffer_size = 16M) */ ";
const ENUM_LABELS_TO_LIST_MAX: usize = 1024;

#[derive(Clone)]
pub(crate) struct Select {
    pub description: Description,
    /// Whether the table's engine gives a read a snapshot.
    pub has_snapshots: bool,
    /// Whether the key's index has only the beginning of some column.
    pub has_prefix: bool,
    parts: Vec<KeyPart>,
    filter: Option<String>,
}

#[derive(Clone)]
struct KeyPart {
    column: Column,
    name: String,
    is_descending: bool,
}

/// A direction in the index.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Before,
    After,
}

impl Select {
    /// `None` if there is no such table. `filter` must have been checked before any statement runs.
    pub async fn new(
        client: &mut Client,
        name: &TableName,
        filter: Option<&str>,
    ) -> QueryResult<Option<Self>> {
        let Some(description) = values::describe(client, name).await? else { return Ok(None) };
        let is_table = sql::is_table(name);
        let engine = format!("SELECT engine FROM information_schema.tables WHERE {is_table}");
        let engine: Option<Option<String>> = client.rows(&engine).await?.pop();
        let mut index: Vec<(bool, bool)> = Vec::new();
        if let Some(name) = description.key_index.as_deref().map(sql::literal) {
            let parts = format!(
                "SELECT collation <=> 'D', sub_part IS NOT NULL FROM information_schema.statistics
                 WHERE {is_table} AND index_name = {name} ORDER BY seq_in_index"
            );
            index = client.rows(&parts).await?;
        }
        let Table { columns, key, .. } = &*description.table;
        let parts = key.iter().filter_map(|&column| columns.get(column)).enumerate();
        let parts = parts.map(|(place, column)| KeyPart {
            column: column.clone(),
            name: sql::identifier(&column.name),
            is_descending: index.get(place).is_some_and(|&(is_descending, _)| is_descending),
        });
        let select = Self {
            has_snapshots: engine.flatten().is_some_and(|engine| engine == "InnoDB"),
            has_prefix: index.iter().any(|&(_, is_prefix)| is_prefix),
            parts: parts.collect(),
            filter: None,
            description,
        };
        Ok(Some(select.filtered(filter)))
    }

    /// The same statements, with this filter in place of any other.
    pub fn filtered(self, filter: Option<&str>) -> Self {
        Self { filter: filter.map(|filter| format!("({filter})")), ..self }
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.description.table
    }

    /// The same statements, for the keys alone.
    pub fn of_keys(&self) -> Self {
        Self { description: self.description.key_only(), filter: None, ..self.clone() }
    }

    /// Changes whenever the order of the keys may.
    pub fn key_shape(&self) -> String {
        let directions = self.parts.iter().map(|part| if part.is_descending { 'D' } else { 'A' });
        format!("{} {}", self.description.key_shape, String::from_iter(directions))
    }

    /// Makes sure that the server takes the key of a row in this transaction's snapshot for that
    /// row. A cursor that it read as another value would skip rows, or never move.
    pub async fn check_cursor(&self, client: &mut Client, key: &Key) -> QueryResult<()> {
        let select = self.of_keys();
        if let Some(statement) = select.keys(std::slice::from_ref(key))
            && let [row] = &select.all(client, &statement).await?[..]
            && row.key(&select.table().key) == *key
        {
            return Ok(());
        }
        Err(Halt::new(
            HaltCode::UnrepresentableValue,
            format!("table {} has a key by which its row cannot be found again", self.table().name),
            "correct the row, or leave the table out of snapshot.include.collection.list",
        )
        .into())
    }

    pub fn whole(&self) -> String {
        self.rows(self.filter.clone())
    }

    /// The first rows that meet the filter.
    pub fn first(&self, limit: usize) -> String {
        self.ordered(self.filter.clone(), Side::After, limit)
    }

    /// `None`, here and below, if a key is no value of its columns.
    pub fn range(&self, range: &KeyRange, limit: usize) -> Option<String> {
        let mut conditions = vec![self.beyond(&range.through, Side::Before, true)?];
        if let Some(after) = &range.after {
            conditions.push(self.beyond(after, Side::After, false)?);
        }
        Some(self.ordered(conditions.into_iter().chain(self.filter.clone()), Side::After, limit))
    }

    pub fn keys(&self, keys: &[Key]) -> Option<String> {
        let equals = |key| {
            let pairs = self.parts.iter().zip(self.literals(key)?);
            let terms = pairs.map(|(part, literal)| part.equals(&literal));
            Some(format!("({})", Vec::from_iter(terms).join(" AND ")))
        };
        let any: Vec<_> =
            keys.iter().map(equals).chain([Some("FALSE".into())]).collect::<Option<_>>()?;
        Some(self.rows([any.join(" OR ")]))
    }

    pub fn first_row(&self) -> String {
        self.ordered(None, Side::After, 1)
    }

    pub fn last_row(&self) -> String {
        self.ordered(None, Side::Before, 1)
    }

    /// The first row between two keys whose key begins with `leading` or something later.
    pub fn row_between(&self, after: &Key, leading: &str, before: &Key) -> Option<String> {
        let part = self.parts.first()?;
        let conditions = [
            part.beyond(&values::key_literal(&part.column, leading)?, Side::After, true),
            self.beyond(after, Side::After, false)?,
            self.beyond(before, Side::Before, false)?,
        ];
        Some(self.ordered(conditions, Side::After, 1))
    }

    /// Runs a statement that gives few rows.
    pub async fn all(&self, client: &mut Client, statement: &str) -> QueryResult<Vec<Row>> {
        let mut page = RowPage::default();
        client.query(statement).await?;
        while let Some(row) = client.next_row().await? {
            self.description.append(row, &mut page)?;
        }
        Ok(page.into_rows())
    }

    fn rows(&self, conditions: impl IntoIterator<Item = String>) -> String {
        let conditions: Vec<_> = conditions.into_iter().collect();
        let index = self.description.key_index.as_deref().map(sql::identifier);
        format!(
            "SELECT {}{} FROM {}{} WHERE {}",
            if self.has_prefix { LONG_SORT } else { "" },
            self.description.select_list(),
            sql::table(&self.table().name),
            index.map(|index| format!(" FORCE INDEX ({index})")).unwrap_or_default(),
            if conditions.is_empty() { "TRUE".to_owned() } else { conditions.join(" AND ") },
        )
    }

    fn ordered(
        &self,
        conditions: impl IntoIterator<Item = String>,
        towards: Side,
        limit: usize,
    ) -> String {
        let term = |part: &KeyPart| {
            format!("{} {}", part.name, if part.rises_towards(towards) { "ASC" } else { "DESC" })
        };
        let order = Vec::from_iter(self.parts.iter().map(term)).join(", ");
        let by = if order.is_empty() { "" } else { " ORDER BY " };
        format!("{}{by}{order} LIMIT {limit}", self.rows(conditions))
    }

    /// Spelled out column by column: for `(a, b) > (x, y)` the server scans the index from its start.
    fn beyond(&self, key: &Key, side: Side, is_inclusive: bool) -> Option<String> {
        let mut pairs = self.parts.iter().zip(self.literals(key)?).rev();
        let (last, literal) = pairs.next()?;
        Some(pairs.fold(last.beyond(&literal, side, is_inclusive), |rest, (part, literal)| {
            let strictly = part.beyond(&literal, side, false);
            format!("({strictly} OR ({} AND {rest}))", part.equals(&literal))
        }))
    }

    fn literals(&self, key: &Key) -> Option<Vec<String>> {
        if key.0.len() != self.parts.len() || key.0.is_empty() {
            return None;
        }
        let pairs = self.parts.iter().zip(&key.0);
        pairs.map(|(part, text)| values::key_literal(&part.column, text)).collect()
    }
}

impl KeyPart {
    fn rises_towards(&self, side: Side) -> bool {
        (side == Side::After) != self.is_descending
    }

    fn equals(&self, literal: &str) -> String {
        match self.enum_labels() {
            Some(_) => self.among(&[literal.to_owned()]),
            None => format!("{} = {literal}", self.name),
        }
    }

    /// Told that an ENUM equals one number, the server sorts rather than follow the index.
    fn among(&self, numbers: &[String]) -> String {
        match numbers {
            [] => "FALSE".to_owned(),
            [only] => format!("{} IN ({only}, {only})", self.name),
            _ => format!("{} IN ({})", self.name, numbers.join(", ")),
        }
    }

    fn beyond(&self, literal: &str, side: Side, is_inclusive: bool) -> String {
        let (name, rises) = (&self.name, self.rises_towards(side));
        // The index answers no comparison of an ENUM but equality.
        if let (Some(labels), Ok(own)) = (self.enum_labels(), literal.parse::<usize>()) {
            let is_beyond =
                |&other: &usize| if other == own { is_inclusive } else { (other > own) == rises };
            let numbers = Vec::from_iter((0..=labels).filter(is_beyond).map(|n| n.to_string()));
            return self.among(&numbers);
        }
        let (order, equal) = (if rises { ">" } else { "<" }, if is_inclusive { "=" } else { "" });
        format!("{name} {order}{equal} {literal}")
    }

    fn enum_labels(&self) -> Option<usize> {
        match self.column.kind.declared()? {
            SqlType::Enum { labels } if labels.len() <= ENUM_LABELS_TO_LIST_MAX => {
                Some(labels.len())
            }
            _ => None,
        }
    }
}
