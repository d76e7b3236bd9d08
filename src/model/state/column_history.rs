//! What is stored so that a mask or an exclusion can follow its column to another name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Inherited, Stored, TableName};

/// One table's columns as they were last seen. It is kept only if something is protected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ColumnHistory {
    pub table: TableName,
    /// Each name in row order, with its type's once a row has been seen.
    pub columns: Vec<(String, Option<String>)>,
    /// The protected columns that it no longer has.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub former: BTreeSet<String>,
    /// By column.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inherited: BTreeMap<String, BTreeSet<Inherited>>,
    /// The columns of the tables that have taken its name, until a row shows what became of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arrived: Vec<Vec<(String, Option<String>)>>,
    /// The source's id for it, if it is excluded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    /// The excluded table that it seems to be, renamed or copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excluded_as: Option<TableName>,
    /// Whether the stored one is to be deleted.
    #[serde(skip)]
    pub is_forgotten: bool,
}

impl Stored for ColumnHistory {
    const NAME: &'static str = "column history";
}

impl ColumnHistory {
    pub fn new(table: TableName) -> Self {
        let (columns, former, inherited, arrived, id, excluded_as) = Default::default();
        Self { table, columns, former, inherited, arrived, id, excluded_as, is_forgotten: false }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> + Clone {
        self.columns.iter().map(|(name, _)| name)
    }
}

/// A captured or excluded table's columns, as the catalog has them.
#[derive(Clone, Debug)]
pub(crate) struct ColumnListing {
    pub table: TableName,
    /// `None` if the source's tables have no ids.
    pub id: Option<u32>,
    /// Empty for an excluded table that has gone.
    pub columns: Vec<String>,
    /// Its parents and partitions, under whose names the same rows can be read.
    pub relatives: Vec<TableName>,
}

impl ColumnListing {
    pub fn gone(table: TableName) -> Self {
        Self { table, id: None, columns: Vec::new(), relatives: Vec::new() }
    }
}
