//! The model's tables and rows in the forms that the engine takes, and back.

use std::sync::Arc;

use super::database::{Tuple, Write};
use super::setup::{Identity, TableSetup};
use crate::model::{ChangedRows, Column, ColumnType, Key, OldRow, Row, Table, TableName, Value};

const COLUMNS: [&str; 5] = ["key", "origin", "version", "large", "added"];
const NAMES: [&str; 3] = ["a", "b", "c"];

pub(super) fn name(table: usize) -> TableName {
    TableName::new("public", NAMES[table])
}

pub(super) fn index(name: &TableName) -> usize {
    NAMES.iter().position(|known| *known == name.table).unwrap()
}

/// Each table's schema before and after its column is added.
pub(super) struct Catalog(Vec<[Arc<Table>; 2]>);

impl Catalog {
    pub fn new(tables: &[TableSetup]) -> Self {
        let shape = |table: usize, width: usize| {
            let columns = COLUMNS[..width].iter().map(|&name| Column {
                name: name.into(),
                kind: ColumnType::builtin("int8", -1),
                nullable: name != "key",
                default: None,
                is_filled: false,
                former_kinds: Vec::new(),
                declaration: None,
                inherited: None,
            });
            let key = if tables[table].is_keyed() { vec![0] } else { vec![] };
            Arc::new(Table { name: name(table), columns: columns.collect(), key })
        };
        Self((0..tables.len()).map(|table| [shape(table, 4), shape(table, 5)]).collect())
    }

    pub fn shape(&self, table: usize, wide: bool) -> Arc<Table> {
        self.0[table][usize::from(wide)].clone()
    }
}

pub(super) fn key(number: u64) -> Key {
    Key(vec![number.to_string()])
}

pub(super) fn key_number(key: &Key) -> u64 {
    key.0[0].parse().unwrap()
}

pub(super) fn row(tuple: Tuple, wide: bool) -> Row {
    let mut packed = Vec::with_capacity(48);
    let mut pack = |number: Option<u64>, absent: Value<'_>| match number {
        Some(number) => Value::Text(number.to_string().as_bytes()).pack(&mut packed),
        None => absent.pack(&mut packed),
    };
    for number in [Some(tuple.key), Some(tuple.origin), Some(tuple.version), tuple.large] {
        pack(number, Value::Unchanged);
    }
    if wide {
        pack(tuple.added, Value::Null);
    }
    Row::from_packed(packed.into())
}

/// A row of the key alone gives zeros for the other columns.
pub(super) fn tuple(row: &Row) -> Tuple {
    let mut values = row.values();
    let mut next = || match values.next()? {
        Value::Text(digits) => Some(digits.iter().fold(0, |n, d| n * 10 + u64::from(d - b'0'))),
        Value::Null | Value::Unchanged => None,
    };
    let (key, origin, version) = (next().unwrap(), next().unwrap_or(0), next().unwrap_or(0));
    Tuple { key, origin, version, large: next(), added: next() }
}

/// A write as the log carries it.
pub(super) fn changed_rows(write: &Write, identity: Identity) -> ChangedRows {
    let whole = identity != Identity::Key;
    let old_row = |(key, tuple): (u64, Tuple)| {
        let key = key.to_string();
        let nulls = std::iter::repeat_n(Value::Null, 3 + usize::from(write.wide));
        let key_alone = || [Value::Text(key.as_bytes())].into_iter().chain(nulls).collect();
        OldRow { row: if whole { row(tuple, write.wide) } else { key_alone() }, whole }
    };
    let Some((place, mut new)) = write.after else {
        return ChangedRows::Delete { old: old_row(write.before.unwrap()) };
    };
    new.large.take_if(|_| write.keeps_large && !whole);
    let new = row(new, write.wide);
    match write.before {
        None => ChangedRows::Insert { new },
        Some(old) => {
            ChangedRows::Update { old: (whole || old.0 != place).then(|| old_row(old)), new }
        }
    }
}
