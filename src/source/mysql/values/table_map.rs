//! The event that announces a table before its rows.

use std::collections::HashMap;
use std::sync::Arc;

use super::catalog::{self, Collations};
use super::cell::Cell;
use super::charset::Charset;
use super::labels;
use super::layout::{Encoding, layout};
use super::metadata::{Logged, LoggedColumn, Unreadable, code};
use super::rows::RowDecoder;
use crate::model::{Column, Fault, Halt, HaltCode, SqlType, Table, TableName};
use crate::source::mysql::conn::{Client, Input, input::malformed};
use crate::source::mysql::ddl::definition::{Definition, essence};

/// Which table a table-map or rows event is about.
pub(in crate::source::mysql) fn table_id(body: &[u8]) -> Result<u64, Halt> {
    Input(body).little_endian(6).ok_or_else(|| malformed("an event"))
}

pub(in crate::source::mysql) struct TableMap {
    pub name: TableName,
    /// Read only for a captured table, so that no other can cause a halt.
    columns: Vec<u8>,
    is_mariadb: bool,
}

impl TableMap {
    pub fn parse(body: &[u8], is_mariadb: bool) -> Result<Self, Halt> {
        let read = |mut input: Input<'_>| {
            let _id_and_flags = input.take(8)?;
            let mut name = || {
                let name = str::from_utf8(input.packed_string()?).ok()?;
                (input.byte()? == 0).then_some(name)
            };
            Some(Self {
                name: TableName::new(name()?, name()?),
                columns: input.0.to_vec(),
                is_mariadb,
            })
        };
        read(Input(body)).ok_or_else(|| malformed("a table map"))
    }

    /// Whether it says all that is needed to read the rows.
    pub fn is_complete(&self) -> Result<bool, Halt> {
        Ok(!self.is_mariadb && self.logged()?.columns.iter().all(|column| column.name.is_some()))
    }

    /// `None` if the rows were not logged under this definition. A complete map needs none. The
    /// catalog adds only defaults and the like, and may well have another table of this name by now.
    pub async fn resolve(
        &self,
        client: &mut Client,
        collations: &Collations,
        definition: Option<&Definition>,
    ) -> Result<Option<RowDecoder>, Fault> {
        let Some((logged, hashes)) = self.logged_under(definition, collations)? else {
            return Ok(None);
        };
        let mut encodings = HashMap::new();
        for (index, column) in logged.columns.iter().enumerate() {
            if let Some((name, bytes_max)) = column.collation.and_then(|id| collations.charset(id))
            {
                let is_key = logged.key.contains(&index) && column.labels.is_none();
                encodings.insert(
                    index,
                    (Charset::load(client, name, bytes_max, is_key).await?, bytes_max),
                );
            }
        }
        let mut decoder =
            self.decoder((&logged, hashes), definition, |index| encodings.remove(&index))?;
        if let Some(decoder) = &mut decoder {
            catalog::complete(
                Arc::make_mut(&mut decoder.table),
                &catalog::columns(client, &self.name).await?,
            );
        }
        Ok(decoder)
    }

    /// How many columns the logged rows have.
    pub fn width(&self) -> usize {
        Input(&self.columns).packed().unwrap_or_default()
    }

    fn logged(&self) -> Result<Logged<'_>, Halt> {
        let name = &self.name;
        match Logged::read(Input(&self.columns), self.is_mariadb) {
            Ok(logged) => Ok(logged),
            Err(Unreadable::Malformed) => Err(malformed(format_args!("a table map of {name}"))),
            Err(Unreadable::UnknownType { column, code }) => Err(Halt::new(
                HaltCode::Protocol,
                format!("column {} of {name} has the unknown type {code}", column + 1),
                "exclude the table, or use a release of rowferry that knows this server's types",
            )),
        }
    }

    /// Fills in what the log lacks, unless the two disagree. Also gives the number of hashes.
    pub(super) fn logged_under<'a>(
        &'a self,
        definition: Option<&'a Definition>,
        collations: &Collations,
    ) -> Result<Option<(Logged<'a>, usize)>, Halt> {
        let mut logged = self.logged()?;
        let Some(definition) = definition else { return Ok(Some((logged, 0))) };
        let unique =
            definition.indexes.iter().filter(|index| index.is_unique && self.is_mariadb).count();
        let width = definition.columns.len();
        let extra = (width <= logged.columns.len()).then(|| logged.columns.split_off(width));
        let is_hash = |it: &LoggedColumn<'_>| {
            it.code == code::LONGLONG && it.name.is_none_or(|name| name.starts_with("DB_ROW_HASH_"))
        };
        let Some(hashes) = extra.filter(|it| it.len() <= unique && it.iter().all(is_hash)) else {
            return Ok(None);
        };
        for (column, defined) in logged.columns.iter_mut().zip(&definition.columns) {
            if *column.name.get_or_insert(&defined.name) != defined.name {
                return Ok(None);
            }
            let charset = match &defined.kind {
                SqlType::Enum { labels } | SqlType::Set { labels } => {
                    column.labels = Some(labels.iter().map(String::as_bytes).collect());
                    column.collation = None;
                    Some("utf8mb4")
                }
                SqlType::Binary { .. } | SqlType::VarBinary { .. } | SqlType::Blob { .. } => {
                    Some("binary")
                }
                _ => defined.charset.as_deref(),
            };
            column.collation = column.collation.or_else(|| collations.any_of(charset?));
            column
                .unsigned
                .get_or_insert(matches!(defined.kind, SqlType::Integer { unsigned: true, .. }));
            column.is_point |= self.is_mariadb && defined.kind == SqlType::Point;
            column.declared = Some(&defined.kind);
        }
        logged.key = definition.key();
        Ok(Some((logged, hashes.len())))
    }

    pub(super) fn decoder(
        &self,
        (logged, hashes): (&Logged<'_>, usize),
        definition: Option<&Definition>,
        encoding: impl FnMut(usize) -> Option<Encoding>,
    ) -> Result<Option<RowDecoder>, Halt> {
        let ((table, mut cells), definition) = match (self.lay_out(logged, encoding), definition) {
            (laid_out, None) => {
                return laid_out.map(|(table, cells)| Some(RowDecoder::new(table, cells)));
            }
            (Ok(laid_out), Some(definition)) => (laid_out, definition),
            (Err(_), Some(_)) => return Ok(None),
        };
        let mut doubtful_columns = Vec::new();
        for (place, (column, defined)) in table.columns.iter().zip(&definition.columns).enumerate()
        {
            let is_same = match (&mut cells[place], &defined.kind) {
                (Cell::Enum { labels, .. }, SqlType::Enum { .. })
                | (Cell::Set { labels, .. }, SqlType::Set { .. }) => {
                    for (index, label) in labels
                        .iter_mut()
                        .enumerate()
                        .filter(|it| defined.doubtful_labels.contains(&it.0))
                    {
                        *label = labels::stand_in(index);
                    }
                    doubtful_columns.extend(defined.doubtful_labels.first().map(|_| place));
                    true
                }
                _ => column.kind.declared().cloned().map(essence).as_ref() == Some(&defined.kind),
            };
            if !is_same {
                return Ok(None);
            }
        }
        let mut decoder = RowDecoder::new(table, cells);
        (decoder.hashes, decoder.doubtful_columns) = (hashes, doubtful_columns);
        Ok(Some(decoder))
    }

    fn lay_out(
        &self,
        logged: &Logged<'_>,
        mut encoding: impl FnMut(usize) -> Option<Encoding>,
    ) -> Result<(Table, Vec<Cell>), Halt> {
        let read = |(index, column): (usize, &LoggedColumn<'_>)| {
            let (name, nullable) = (column.name.unwrap_or_default().to_owned(), column.nullable);
            let (kind, cell) = layout(column, encoding(index)).ok_or_else(|| {
                malformed(format_args!("a type for column {name} of {}", self.name))
            })?;
            Ok((
                Column {
                    name,
                    kind: kind.into(),
                    nullable,
                    default: None,
                    is_filled: false,
                    former_kinds: Vec::new(),
                    declaration: None,
                    inherited: None,
                },
                cell,
            ))
        };
        let (columns, cells) =
            logged.columns.iter().enumerate().map(read).collect::<Result<_, Halt>>()?;
        Ok((Table { name: self.name.clone(), columns, key: logged.key.clone() }, cells))
    }
}
