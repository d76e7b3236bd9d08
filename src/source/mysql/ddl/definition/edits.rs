//! Applies the clauses of a `CREATE TABLE` or an `ALTER TABLE`, as the server does.
//!
//! All of a statement's clauses refer to the table as it was, so `CHANGE a b …, CHANGE b a …` swaps
//! two names. Only `AFTER` and new indexes go by the new names.

use std::collections::BTreeSet;

use super::{BINARY, ColumnDefinition, Definition, Form, Index, PRIMARY, is_same_name};

#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Edit {
    Column {
        /// `None` adds it.
        replaces: Option<String>,
        column: ColumnDefinition,
        placement: Option<Placement>,
        /// MariaDB's `IF EXISTS` and `IF NOT EXISTS`, here and below.
        is_conditional: bool,
    },
    RenameColumn {
        from: String,
        to: String,
        is_conditional: bool,
    },
    DropColumn {
        name: String,
        is_conditional: bool,
    },
    AddIndex {
        index: Index,
        is_conditional: bool,
    },
    RenameIndex {
        from: String,
        to: String,
    },
    DropIndex(String),
    /// `None` stands for the database's, here and below.
    Charset(Option<String>),
    Convert(Option<String>),
    Form(Form),
    Default {
        column: String,
        value: Option<String>,
    },
    /// The table's.
    Comment(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    First,
    After(String),
}

impl Edit {
    /// Whether it has no bearing on how rows are read.
    pub fn is_detail(&self) -> bool {
        matches!(self, Self::Default { .. } | Self::Comment(_))
    }

    /// The old column that it changes or drops, and whether that may be absent.
    fn target(&self) -> Option<(&str, bool)> {
        match self {
            Self::Column { replaces: Some(name), is_conditional, .. }
            | Self::RenameColumn { from: name, is_conditional, .. }
            | Self::DropColumn { name, is_conditional } => Some((name, *is_conditional)),
            _ => None,
        }
    }
}

impl Definition {
    /// `None` if the edits cannot have been meant for this table.
    pub fn edited(&self, edits: &[Edit], database_charset: Option<&str>) -> Option<Self> {
        let mut next = match !edits.is_empty() && edits.iter().all(Edit::is_detail) {
            true => self.clone(),
            false => self.restructured(edits, database_charset)?,
        };
        next.comment.clone_from(&self.comment);
        for edit in edits {
            match edit {
                Edit::Comment(text) => {
                    next.comment = Some(text.clone()).filter(|it| !it.is_empty())
                }
                Edit::Default { column, value } => {
                    let details =
                        next.place(column).and_then(|it| next.columns[it].details.as_mut());
                    details.into_iter().for_each(|it| it.default.clone_from(value));
                }
                _ => {}
            }
        }
        Some(next)
    }

    fn restructured(&self, edits: &[Edit], database_charset: Option<&str>) -> Option<Self> {
        let mut next = Self { charset: self.charset.clone(), form: self.form, ..Self::default() };
        for edit in edits {
            match edit {
                // In whichever order the two come.
                Edit::Convert(_) if edits.iter().any(|it| matches!(it, Edit::Charset(_))) => {}
                Edit::Charset(name) | Edit::Convert(name) => {
                    next.charset = name.as_deref().or(database_charset).map(str::to_owned);
                }
                Edit::Form(form) => next.form = *form,
                _ => {}
            }
        }
        if next.form != Form::Table {
            return Some(next);
        } else if self.form != Form::Table {
            return None;
        }
        let new_names = self.edit_columns(edits, &mut next)?;
        let converted = edits.iter().find_map(|edit| match edit {
            Edit::Convert(name) => Some(name.as_deref().or(database_charset).map(str::to_owned)),
            _ => None,
        });
        for column in next.columns.iter_mut().filter(|it| it.charset.as_deref() != Some(BINARY)) {
            converted.iter().for_each(|charset| column.set_charset(charset.clone()));
        }
        self.edit_indexes(edits, &new_names, &mut next)?;
        let names = BTreeSet::from_iter(next.columns.iter().map(|column| &column.name));
        (!names.is_empty() && names.len() == next.columns.len()).then_some(next)
    }

    /// Gives the new name of each old column that stays.
    fn edit_columns(&self, edits: &[Edit], next: &mut Self) -> Option<Vec<Option<String>>> {
        let mut edit_of = vec![None; self.columns.len()];
        for (edit, (name, is_conditional)) in edits.iter().filter_map(|it| Some((it, it.target()?)))
        {
            match self.place(name).filter(|&place| edit_of[place].is_none()) {
                Some(place) => edit_of[place] = Some(edit),
                None if is_conditional => {}
                None => return None,
            }
        }
        let charset = next.charset.clone();
        let declared = |column: &ColumnDefinition| {
            let mut column = column.clone();
            column.set_charset(column.charset.clone().or(charset.clone()));
            column
        };
        let mut new_names = Vec::new();
        for (old, edit) in self.columns.iter().zip(&edit_of) {
            let new = match edit {
                Some(Edit::Column { column, .. }) => Some(declared(column)),
                Some(Edit::RenameColumn { to, .. }) => {
                    Some(ColumnDefinition { name: to.clone(), ..old.clone() })
                }
                Some(_) => None,
                None => Some(old.clone()),
            };
            new_names.push(new.as_ref().map(|column| column.name.clone()));
            next.columns.extend(new);
        }
        for edit in edits {
            let Edit::Column { replaces, column, placement, is_conditional } = edit else {
                continue;
            };
            let exists = self.place(&column.name).or(next.place(&column.name)).is_some();
            let column = match (replaces, placement) {
                (None, _) if *is_conditional && exists => continue,
                (None, _) if next.place(&column.name).is_some() => return None,
                (None, _) => declared(column),
                (Some(_), Some(_))
                    if edit_of.iter().flatten().any(|it| std::ptr::eq(*it, edit)) =>
                {
                    next.columns.remove(next.place(&column.name)?)
                }
                (Some(_), _) => continue,
            };
            let place = match placement {
                Some(Placement::First) => 0,
                Some(Placement::After(name)) => next.place(name)? + 1,
                None => next.columns.len(),
            };
            next.columns.insert(place, column);
        }
        Some(new_names)
    }

    /// An index that is dropped may be one that the server made for a foreign key.
    fn edit_indexes(
        &self,
        edits: &[Edit],
        new_names: &[Option<String>],
        next: &mut Self,
    ) -> Option<()> {
        for old in &self.indexes {
            let mut name = Some(&old.name);
            for edit in edits {
                match edit {
                    Edit::DropIndex(dropped) if is_same_name(dropped, &old.name) => name = None,
                    Edit::RenameIndex { from, to } if is_same_name(from, &old.name) => {
                        name = Some(to)
                    }
                    _ => {}
                }
            }
            let columns = Vec::from_iter(
                old.columns.iter().filter_map(|it| new_names[self.place(it)?].clone()),
            );
            if let Some(name) = name.filter(|_| !columns.is_empty() || old.columns.is_empty()) {
                next.indexes.push(Index { name: name.clone(), columns, ..*old });
            }
        }
        for edit in edits {
            let Edit::AddIndex { index, is_conditional } = edit else { continue };
            let places = index.columns.iter().map(|name| next.place(name));
            let places = match places.collect::<Option<Vec<_>>>() {
                None if *is_conditional => continue,
                places => places?,
            };
            let columns = Vec::from_iter(places.iter().map(|&it| next.columns[it].name.clone()));
            let is_taken = |name: &str| next.indexes.iter().any(|it| is_same_name(&it.name, name));
            let stem = Some(&index.name).filter(|name| !name.is_empty()).or(columns.first());
            let stem = stem.map_or("functional_index", String::as_str);
            if *is_conditional && is_taken(stem) {
                continue;
            }
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            let mut names = [stem.to_owned()].into_iter().chain(numbered);
            let name = names.find(|it| {
                !is_taken(it) && (index.name == PRIMARY || !is_same_name(it, PRIMARY))
            })?;
            next.indexes.push(Index { name, columns, ..*index });
        }
        for index in next.indexes.iter().filter(|index| index.name == PRIMARY) {
            next.columns
                .iter_mut()
                .for_each(|it| it.is_required |= index.columns.contains(&it.name));
        }
        let mut indexes = std::mem::take(&mut next.indexes);
        indexes.sort_by_key(|index| next.rank(index));
        next.indexes = indexes;
        Some(())
    }
}
