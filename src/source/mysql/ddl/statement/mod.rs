//! Classifies a logged statement by what it does to transactions and tables.
//!
//! This is no parser of DDL: columns come from the table maps. It reads a statement's first words
//! and the names after them, so syntax that it does not know cannot trip it.

mod alterations;

use std::collections::BTreeSet;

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
    XaCommit(String),
    XaRollback(String),
    Create {
        table: TableName,
        /// The server logs `IF NOT EXISTS` even if it does.
        may_exist: bool,
    },
    Truncate(TableName),
    Drop(Vec<TableName>),
    DropDatabase(String),
    /// From and to, in order.
    Rename(Vec<(TableName, TableName)>),
    Alter(TableName, Vec<Alteration>),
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
}

struct Reader<'a> {
    tokens: Tokens<'a>,
    database: &'a str,
}

impl Statement {
    /// `None` if it starts as one of those above and does not go on as one.
    pub fn read(text: &str, database: &str, sql_mode: u64) -> Option<Self> {
        Reader { tokens: Tokens::new(text, sql_mode), database }.statement()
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
            "CREATE" | "DROP" if self.takes("TEMPORARY") => Statement::Harmless,
            "CREATE" if self.takes("TABLE") => {
                let may_exist = self.takes("IF");
                self.skip(&["NOT", "EXISTS"]);
                Statement::Create { table: self.table()?, may_exist }
            }
            "TRUNCATE" => {
                self.skip(&["TABLE"]);
                Statement::Truncate(self.table()?)
            }
            "DROP" if self.tokens.take_any(&["TABLE", "TABLES"]) => {
                self.skip(&["IF", "EXISTS"]);
                Statement::Drop(self.list(Self::table)?)
            }
            "DROP" if self.tokens.take_any(&["DATABASE", "SCHEMA"]) => {
                self.skip(&["IF", "EXISTS"]);
                Statement::DropDatabase(self.name()?)
            }
            "RENAME" if self.tokens.take_any(&["TABLE", "TABLES"]) => {
                Statement::Rename(self.list(|reader| {
                    let from = reader.table()?;
                    reader.takes("TO").then_some(from).zip(reader.table())
                })?)
            }
            "ALTER" if self.takes("TABLE") => Statement::Alter(self.table()?, self.alterations()?),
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
            ("END", _) => Statement::Harmless,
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

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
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
