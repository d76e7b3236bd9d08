//! The clauses of `CREATE TABLE` and `ALTER TABLE`, as edits of a table's definition.
//!
//! Each reader gives `None` where it is unsure, and the table's definition is then unknown.

use super::super::definition::{Edit, Form, Index, PRIMARY};
use super::super::tokens::{MARIADB, Token};
use super::{Body, Reader};

const INDEXES: &[&str] = &["INDEX", "KEY", "FULLTEXT", "SPATIAL"];
const CONSTRAINTS: &[&str] = &["PRIMARY", "UNIQUE", "FOREIGN", "CHECK"];

impl<'a> Reader<'a> {
    /// What follows the name in a `CREATE TABLE`.
    pub(super) fn body(&mut self) -> Option<Body> {
        let has_bracket = self.tokens.take_symbol('(');
        if self.takes("LIKE") {
            return self.table().map(Body::Like);
        }
        let mut edits = Vec::new();
        self.list(|reader| reader.element(false, &mut edits))?;
        (has_bracket && self.tokens.take_symbol(')')).then_some(())?;
        // Only a session that logs statements leaves a query there, which adds its columns.
        if self.tokens.clone().any(|it| it.is("SELECT")) {
            return None;
        }
        loop {
            self.options(&mut edits)?;
            if !self.tokens.take_symbol(',') {
                return Some(Body::Edits(edits));
            }
        }
    }

    /// What follows the name in an `ALTER TABLE`.
    pub(super) fn edits(&mut self) -> Option<Vec<Edit>> {
        let mut edits = Vec::new();
        self.list(|reader| reader.clause(&mut edits))?;
        Some(edits)
    }

    fn clause(&mut self, edits: &mut Vec<Edit>) -> Option<()> {
        if self.takes("ADD") {
            return self.addition(edits);
        } else if let Some(verb) = self.tokens.take_if(|it| it.is_any(&["MODIFY", "CHANGE"])) {
            self.takes("COLUMN");
            let is_conditional = self.condition();
            let old = if verb.is("CHANGE") {
                self.name()?
            } else {
                self.tokens.peek()?.as_name()?.to_owned()
            };
            return self.column(Some(old), is_conditional, edits);
        } else if self.takes("DROP") {
            edits.extend(self.removal()?);
        } else if self.takes_all(&["CONVERT", "TO"]) {
            let token = self.tokens.next()?;
            edits.push(Edit::Convert(self.charset(&token)?));
        } else if self.takes("RENAME") {
            if let Some(what) = self.tokens.take_if(|it| it.is_any(&["COLUMN", "INDEX", "KEY"])) {
                let is_conditional = self.condition();
                let (from, to) = (self.name()?, self.takes("TO").then(|| self.name())??);
                edits.push(match what.is("COLUMN") {
                    true => Edit::RenameColumn { from, to, is_conditional },
                    false => Edit::RenameIndex { from, to },
                });
            }
        } else if self.takes("ALTER") {
            edits.extend(self.clone().new_default());
        } else if !self.takes("ORDER") {
            return self.options(edits);
        }
        self.skip_clause()
    }

    fn new_default(mut self) -> Option<Edit> {
        self.takes("COLUMN");
        self.condition();
        let column = self.name()?;
        match self.takes_all(&["SET", "DEFAULT"]) {
            true => Some(Edit::Default { column, value: self.default_value() }),
            false => self
                .takes_all(&["DROP", "DEFAULT"])
                .then_some(Edit::Default { column, value: None }),
        }
    }

    fn addition(&mut self, edits: &mut Vec<Edit>) -> Option<()> {
        if self.takes_all(&["SYSTEM", "VERSIONING"]) {
            edits.push(Edit::Form(Form::SystemVersioned));
            return self.skip_clause();
        } else if self.takes("PARTITION") {
            return self.skip_clause();
        }
        self.takes("COLUMN");
        let is_conditional = self.condition();
        match self.tokens.peek()? {
            Token::Symbol('(') => {
                self.bracketed(|reader| reader.element(is_conditional, edits)).map(drop)
            }
            _ => self.element(is_conditional, edits),
        }
    }

    fn removal(&mut self) -> Option<Option<Edit>> {
        Some(if self.takes("PRIMARY") {
            Some(Edit::DropIndex(PRIMARY.to_owned()))
        } else if self.tokens.take_any(&["INDEX", "KEY", "CONSTRAINT"]) {
            self.condition();
            Some(Edit::DropIndex(self.name()?))
        } else if self.takes_all(&["SYSTEM", "VERSIONING"]) {
            Some(Edit::Form(Form::Table))
        } else if self.tokens.take_any(&["FOREIGN", "CHECK", "PARTITION"])
            || self.takes_all(&["PERIOD", "FOR"])
        {
            None
        } else {
            self.takes("COLUMN");
            let is_conditional = self.condition();
            Some(Edit::DropColumn { name: self.name()?, is_conditional })
        })
    }

    /// A column, an index or a constraint.
    fn element(&mut self, is_conditional: bool, edits: &mut Vec<Edit>) -> Option<()> {
        let mut name = None;
        if self.takes("CONSTRAINT") {
            self.condition();
            name = if self.tokens.peek()?.is_any(CONSTRAINTS) { None } else { self.name() };
        }
        if self.tokens.take_any(&["FOREIGN", "CHECK"]) || self.takes_all(&["PERIOD", "FOR"]) {
            return self.skip_clause();
        }
        let is_vector = self.takes_all(&["VECTOR", "INDEX"]) || self.takes_all(&["VECTOR", "KEY"]);
        let kind = self.tokens.take_if(|it| it.is_any(INDEXES) || it.is_any(CONSTRAINTS));
        if kind.is_none() && !is_vector {
            return self.column(None, is_conditional, edits);
        }
        self.tokens.take_any(&["INDEX", "KEY"]);
        let is_conditional = self.condition() || is_conditional;
        if !self.tokens.peek()?.is("USING") {
            name = self.name().or(name);
        }
        let is = |word| kind.as_ref().is_some_and(|kind| kind.is(word));
        let name = if is("PRIMARY") { PRIMARY.to_owned() } else { name.unwrap_or_default() };
        edits.push(Edit::AddIndex {
            index: self.index(name, is("PRIMARY") || is("UNIQUE"))?,
            is_conditional,
        });
        Some(())
    }

    /// Reads from after an index's name to the end of its clause.
    pub(super) fn index(&mut self, name: String, is_unique: bool) -> Option<Index> {
        let (mut is_hash, mut is_indirect) = (false, false);
        while let Some(word) = self.tokens.take_if(|it| *it != Token::Symbol('(')) {
            is_hash |= word.is("HASH");
        }
        let columns = self.bracketed(|reader| {
            let column = reader.name();
            is_indirect |= reader.tokens.peek() == Some(Token::Symbol('('));
            reader.skip_clause().map(|()| column)
        })?;
        while let Some(word) = self.in_clause() {
            is_hash |= word.is("HASH");
        }
        is_indirect |= is_hash && self.tokens.has_mode(MARIADB);
        Some(Index {
            name,
            columns: columns.into_iter().flatten().collect(),
            is_unique,
            is_indirect,
        })
    }

    /// The options of a table or a database, up to a comma.
    pub(super) fn options(&mut self, edits: &mut Vec<Edit>) -> Option<()> {
        while let Some(token) = self.in_clause() {
            if token.is("WITH") && self.takes("SYSTEM") {
                edits.push(Edit::Form(Form::SystemVersioned));
            } else if token.is("SEQUENCE") && self.tokens.take_symbol('=') {
                return None;
            } else if token.is("COMMENT") {
                self.tokens.take_symbol('=');
                edits.extend(self.tokens.take_text().map(Edit::Comment));
            }
            edits.extend(self.charset(&token).map(Edit::Charset));
        }
        Some(())
    }

    /// The next token of the clause that is not in brackets. Partitioning ends the last clause.
    pub(super) fn in_clause(&mut self) -> Option<Token<'a>> {
        match self.tokens.peek()? {
            Token::Symbol(',' | ')' | ';') => None,
            Token::Symbol('(') => self.outside_brackets(),
            token if token.is("PARTITION") => self.tokens.by_ref().last().and(None),
            _ => self.tokens.next(),
        }
    }

    fn skip_clause(&mut self) -> Option<()> {
        while self.in_clause().is_some() {}
        Some(())
    }

    pub(super) fn bracketed<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let items = self.tokens.take_symbol('(').then(|| self.list(item))??;
        self.tokens.take_symbol(')').then_some(items)
    }
}

impl Body {
    pub fn lacks_charset(&self) -> bool {
        matches!(self, Self::Edits(edits) if !edits.iter().any(|it| matches!(it, Edit::Charset(_))))
    }
}
