//! Classifies a logged statement by what it does to transactions and tables.
//!
//! That takes only its first words and the names after them, so syntax that we do not know cannot
//! trip it. What it does to a table's columns is read apart, and may be unknown.

mod alterations;
mod clauses;
mod columns;
mod details;
mod objects;

use std::collections::BTreeSet;

pub(crate) use details::{implied_declaration, jdbc_type, listed_declaration};

use super::definition::Edit;
use super::tokens::{Token, Tokens};
use crate::model::TableName;

#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Statement {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// Each has the transaction's name, which the server always spells the same way.
    XaStart(String),
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Create {
        table: TableName,
        creation: Creation,
        body: Option<Body>,
    },
    /// With no `creation` it is altered. Its character set is among the options.
    Database {
        name: String,
        creation: Option<Creation>,
        options: Vec<Edit>,
    },
    Truncate(TableName),
    Drop(Vec<TableName>),
    DropDatabase(String),
    /// From and to, in order.
    Rename(Vec<(TableName, TableName)>),
    Alter(TableName, Vec<Alteration>, Option<Vec<Edit>>),
    /// `CREATE INDEX` or `DROP INDEX`.
    Index(TableName, Option<Vec<Edit>>),
    Write {
        /// All that it writes to by name. For a join, other words as well.
        targets: BTreeSet<TableName>,
        /// Every word that stands before a dot, unless it is a function's database.
        qualifiers: BTreeSet<String>,
    },
    /// It is known to change no row of a lasting table.
    Harmless,
    /// Alone it is about accounts, routines or the like. In a transaction it may be a write.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Creation {
    New,
    /// The server logs `IF NOT EXISTS` even if it does.
    UnlessExists,
    Replacing,
}

#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Body {
    Like(TableName),
    Edits(Vec<Edit>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Alteration {
    RenameTo(TableName),
    DropColumn,
    RenameColumn,
    /// A new column gives the rows that are there a value.
    FillColumn,
    /// Values may be converted or computed anew.
    Rewrite,
    DropRows,
    /// Rows come from outside, and with a partition those that were there go to this table.
    Import(Option<TableName>),
    /// A partition becomes this new table.
    Detach(TableName),
    /// This table becomes a partition.
    Attach(TableName),
}

#[derive(Clone)]
struct Reader<'a> {
    tokens: Tokens<'a>,
    database: &'a str,
}

impl Statement {
    /// `None` if it starts as one of those above and does not go on as one.
    pub fn read(text: &str, database: &str, sql_mode: u64) -> Option<Self> {
        Reader { tokens: Tokens::new(text, sql_mode), database }.statement()
    }

    /// The tables whose rows may read otherwise after it. A database has no table's name.
    pub fn redefined(mut self) -> Vec<TableName> {
        let leaves_rows = |edit: &Edit| {
            edit.is_detail() || matches!(edit, Edit::AddIndex { index, .. } if !index.is_unique)
        };
        match &self {
            Self::Create { creation: Creation::UnlessExists, .. }
            | Self::Database { creation: Some(Creation::UnlessExists) | None, .. } => Vec::new(),
            Self::Index(_, Some(edits)) if edits.iter().all(leaves_rows) => Vec::new(),
            Self::Alter(_, alterations, Some(edits))
                if alterations.is_empty() && edits.iter().all(leaves_rows) =>
            {
                Vec::new()
            }
            Self::DropDatabase(name) | Self::Database { name, .. } => {
                vec![TableName::new(name, "")]
            }
            Self::Create { table, .. } => vec![table.clone()],
            _ => self.tables_mut().into_iter().map(|name| name.clone()).collect(),
        }
    }

    /// Whether it defines a table, an index or a database.
    pub fn is_ddl(&self) -> bool {
        use Statement::*;
        matches!(
            self,
            Create { .. }
                | Alter(..)
                | Index(..)
                | Rename(_)
                | Drop(_)
                | Database { .. }
                | DropDatabase(_)
        )
    }

    pub fn drop_comments(&mut self) {
        let (Self::Create { body: Some(Body::Edits(edits)), .. } | Self::Alter(_, _, Some(edits))) =
            self
        else {
            return;
        };
        edits.retain(|edit| !matches!(edit, Edit::Comment(_)));
        for edit in edits {
            if let Edit::Column { column, .. } = edit {
                column.details.iter_mut().for_each(|it| it.declaration.comment = None);
            }
        }
    }

    /// The tables that it defines, alters, renames, drops or takes as a model.
    pub fn tables_mut(&mut self) -> Vec<&mut TableName> {
        match self {
            Self::Create { table, body: Some(Body::Like(model)), .. } => vec![table, model],
            Self::Create { table, .. } | Self::Index(table, _) => vec![table],
            Self::Drop(tables) => tables.iter_mut().collect(),
            Self::Rename(pairs) => pairs.iter_mut().flat_map(|(from, to)| [from, to]).collect(),
            Self::Alter(table, alterations, _) => {
                let others = alterations.iter_mut().filter_map(|alteration| match alteration {
                    Alteration::RenameTo(name)
                    | Alteration::Detach(name)
                    | Alteration::Attach(name) => Some(name),
                    _ => None,
                });
                [table].into_iter().chain(others).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Reader<'_> {
    fn statement(&mut self) -> Option<Statement> {
        let Some(first) = self.tokens.next() else { return Some(Statement::Harmless) };
        let Token::Word(verb) = first else { return Some(Statement::Other) };
        Some(match verb.to_ascii_uppercase().as_str() {
            "BEGIN" => Statement::Begin,
            "COMMIT" => Statement::Commit,
            "ROLLBACK" if self.takes("TO") => Statement::RollbackTo(self.name()?.to_lowercase()),
            "ROLLBACK" => Statement::Rollback,
            "SAVEPOINT" => Statement::Savepoint(self.name()?.to_lowercase()),
            "RELEASE" => Statement::Harmless,
            "XA" => self.xa()?,
            // MariaDB logs these variables with the statement that they are for.
            "SET" if self.takes("STATEMENT") => {
                while !self.outside_brackets()?.is("FOR") {}
                self.tokens.peek().filter(|verb| !verb.is("SET"))?;
                self.statement()?
            }
            "CREATE" => self.create()?,
            "DROP" => self.drop()?,
            "ALTER" => self.alter()?,
            "TRUNCATE" => {
                self.skip(&["TABLE"]);
                Statement::Truncate(self.table()?)
            }
            "RENAME" if self.tokens.take_any(&["TABLE", "TABLES"]) => {
                self.condition();
                Statement::Rename(self.list(|reader| {
                    let from = reader.table()?;
                    reader.skip_wait();
                    reader.takes("TO").then_some(from).zip(reader.table())
                })?)
            }
            "INSERT" | "REPLACE" => {
                self.skip(&["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO"]);
                self.write_to_one()?
            }
            "LOAD" => {
                self.tokens.find(|token| token.is("TABLE"))?;
                self.write_to_one()?
            }
            "UPDATE" | "DELETE" => self.write_to_many(),
            "WITH" => {
                while !self.outside_brackets()?.is_any(&["UPDATE", "DELETE"]) {}
                self.write_to_many()
            }
            // A stored function that writes is logged as a call of it.
            "SELECT" | "DO" | "CALL" => self.write(BTreeSet::new()),
            _ => Statement::Other,
        })
    }

    fn xa(&mut self) -> Option<Statement> {
        let verb = self.name()?.to_ascii_uppercase();
        let name = self.tokens.rest().trim();
        Some(match (verb.as_str(), name.ends_with("ONE PHASE")) {
            ("START" | "BEGIN", _) => Statement::XaStart(name.to_owned()),
            ("END", _) => Statement::XaEnd(name.to_owned()),
            ("COMMIT", true) => Statement::Commit,
            ("COMMIT", false) => Statement::XaCommit(name.to_owned()),
            ("ROLLBACK", _) => Statement::XaRollback(name.to_owned()),
            _ => return None,
        })
    }

    fn write_to_one(&mut self) -> Option<Statement> {
        let target = self.table()?;
        Some(self.write([target].into()))
    }

    /// Which of the joined tables it changes is not worked out, so all of them count.
    fn write_to_many(&mut self) -> Statement {
        let (mut targets, mut depth) = (BTreeSet::new(), 0);
        while depth > 0 || !self.tokens.take_any(&["SET", "WHERE"]) {
            if let Some(table) = self.table() {
                targets.insert(table);
                continue;
            }
            match self.tokens.next() {
                Some(Token::Symbol('(')) => depth += 1,
                Some(Token::Symbol(')')) => depth -= 1,
                Some(_) => {}
                None => break,
            }
        }
        self.write(targets)
    }

    fn write(&mut self, targets: BTreeSet<TableName>) -> Statement {
        let (mut qualifiers, mut of_functions) = (BTreeSet::new(), BTreeSet::new());
        while let Some(token) = self.tokens.next() {
            let is_number = |name: &&str| name.bytes().all(|byte| byte.is_ascii_digit());
            let name = token.as_name().filter(|name| !is_number(name));
            if let Some(name) = name.filter(|_| self.tokens.take_symbol('.')) {
                let is_call = self.tokens.clone().nth(1) == Some(Token::Symbol('('));
                if is_call { &mut of_functions } else { &mut qualifiers }.insert(name.to_owned());
            }
        }
        Statement::Write { targets, qualifiers: &qualifiers - &of_functions }
    }

    fn takes(&mut self, keyword: &str) -> bool {
        self.tokens.take_any(&[keyword])
    }

    /// Takes all of these keywords, or none.
    fn takes_all(&mut self, keywords: &[&str]) -> bool {
        let mut ahead = self.tokens.clone();
        let has_all = keywords.iter().all(|keyword| ahead.take_any(&[keyword]));
        if has_all {
            self.tokens = ahead;
        }
        has_all
    }

    /// Takes an `IF EXISTS` or an `IF NOT EXISTS`.
    fn condition(&mut self) -> bool {
        self.takes_all(&["IF", "EXISTS"]) || self.takes_all(&["IF", "NOT", "EXISTS"])
    }

    /// MariaDB's limit on the wait for a table's lock.
    fn skip_wait(&mut self) {
        if !self.takes("NOWAIT") && self.takes("WAIT") {
            self.tokens.next();
        }
    }

    fn skip(&mut self, keywords: &[&str]) {
        while self.tokens.take_any(keywords) {}
    }

    fn name(&mut self) -> Option<String> {
        self.tokens.take_if(|token| token.as_name().is_some())?.as_name().map(str::to_owned)
    }

    fn table(&mut self) -> Option<TableName> {
        let first = self.name()?;
        let second = if self.tokens.take_symbol('.') { self.name() } else { None };
        Some(match second {
            Some(table) => TableName::new(first, table),
            None => TableName::new(self.database, first),
        })
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.tokens.take_symbol(',') {
            items.push(item(self)?);
        }
        Some(items)
    }
}

impl<'a> Reader<'a> {
    fn outside_brackets(&mut self) -> Option<Token<'a>> {
        let mut depth = 0;
        self.tokens.find(|token| {
            depth +=
                i32::from(*token == Token::Symbol('(')) - i32::from(*token == Token::Symbol(')'));
            depth <= 0
        })
    }
}

#[cfg(test)]
mod tests;
