//! Whose a record is, by its `source`. Only our own tables' keys may be deleted.

use foldhash::HashMap;

use super::layout::TopicLayout;
use crate::config::ConnectorConfig;
use crate::format::{Datum, Decoder, sole_database};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner(pub(super) u32);

impl Owner {
    /// The record does not say, as a flat row or a tombstone does not.
    pub const UNKNOWN: Self = Self(u32::MAX);
    pub const OTHER_CONNECTOR: Self = Self(u32::MAX - 1);
    /// One that this connector does not capture now.
    pub const OTHER_TABLE: Self = Self(u32::MAX - 2);

    /// Its index among the layout's tables.
    pub fn table(self) -> Option<usize> {
        (self.0 < Self::OTHER_TABLE.0).then_some(self.0 as usize)
    }
}

pub(super) struct Owners<'a> {
    layout: &'a TopicLayout,
    connector: &'a str,
    database: Option<&'a str>,
    /// Whether the topic's name does not say which table a record is of.
    is_routed: bool,
    /// By the bytes of the fields that name it.
    known: HashMap<Vec<u8>, Owner>,
    scratch: Vec<u8>,
}

impl<'a> Owners<'a> {
    pub fn new(layout: &'a TopicLayout, config: &'a ConnectorConfig) -> Self {
        Self {
            layout,
            connector: &config.topic_prefix,
            database: sole_database(config),
            is_routed: layout.names.iter().any(|name| config.table_topic(name) != layout.topic),
            known: HashMap::default(),
            scratch: Vec::new(),
        }
    }

    #[inline]
    pub fn of(&mut self, decoder: &Decoder, source: Option<Datum<'_>>) -> Owner {
        let fields = source.and_then(|source| match self.is_routed {
            true => decoder.pick(source, ["name", "db", "schema", "table"]).ok(),
            false => {
                decoder.pick(source, ["name", "db"]).ok().map(|[name, db]| [name, db, None, None])
            }
        });
        let Some(fields) = fields else { return Owner::UNKNOWN };
        self.scratch.clear();
        for field in fields {
            self.scratch.extend(field.map_or(&[][..], |field| field.bytes));
            self.scratch.push(0);
        }
        if let Some(&owner) = self.known.get(&self.scratch) {
            return owner;
        }
        let owner = match fields.map(|field| decoder.to_text(field?).ok()) {
            [Some(name), ..] if name != self.connector => Owner::OTHER_CONNECTOR,
            [_, Some(database), ..] if self.database.is_some_and(|own| own != database) => {
                Owner::OTHER_CONNECTOR
            }
            [_, database, schema, Some(table)] => {
                let (schema, mut tables) =
                    (schema.or(database), self.layout.tables.iter().map(|it| &it.table.name));
                let index =
                    tables.position(|it| it.table == table && schema.as_ref() == Some(&it.schema));
                index.map_or(Owner::OTHER_TABLE, |index| Owner(index as u32))
            }
            _ => Owner::UNKNOWN,
        };
        *self.known.entry(self.scratch.clone()).or_insert(owner)
    }
}
