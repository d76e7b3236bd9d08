//! The clauses of `ALTER TABLE` that move, change or remove rows.

use super::super::tokens::Token;
use super::{Alteration, Reader};

const NO_COLUMN: &[&str] = &[
    "INDEX",
    "KEY",
    "PRIMARY",
    "UNIQUE",
    "FULLTEXT",
    "SPATIAL",
    "FOREIGN",
    "CHECK",
    "CONSTRAINT",
    "PARTITION",
    "DEFAULT",
];

impl Reader<'_> {
    pub(super) fn alterations(&mut self) -> Option<Vec<Alteration>> {
        if self.takes_all(&["CONVERT", "TABLE"]) {
            return Some(vec![Alteration::Attach(self.table()?)]);
        } else if self.takes_all(&["CONVERT", "PARTITION"]) {
            self.tokens.find(|token| token.is("TABLE"))?;
            return Some(vec![Alteration::DropRows, Alteration::Detach(self.table()?)]);
        }
        let mut found = Vec::from_iter(self.rewrite());
        let mut is_reorganized = false;
        // Each of these is told by a reserved word, which no name can be without quotes.
        while let Some(token) = self.outside_brackets() {
            found.extend(if token == Token::Symbol(',') {
                self.rewrite()
            } else if token.is("RENAME") && self.takes("COLUMN") {
                Some(Alteration::RenameColumn)
            } else if token.is("RENAME") && !self.tokens.take_any(&["INDEX", "KEY"]) {
                let _ = self.tokens.take_any(&["TO", "AS"]) || self.tokens.take_symbol('=');
                Some(Alteration::RenameTo(self.table()?))
            } else if token.is_any(&["DROP", "TRUNCATE"]) && self.takes("PARTITION") {
                Some(Alteration::DropRows)
            } else if token.is("DROP") && !self.tokens.take_any(NO_COLUMN) {
                Some(Alteration::DropColumn)
            } else if token.is("DISCARD") && self.tokens.take_any(&["PARTITION", "TABLESPACE"]) {
                Some(Alteration::DropRows)
            } else if token.is("IMPORT") && self.tokens.take_any(&["PARTITION", "TABLESPACE"]) {
                Some(Alteration::Import(None))
            } else if token.is("WITH") && self.takes("TABLE") {
                Some(Alteration::Import(Some(self.table()?)))
            } else if !is_reorganized && token.is("REORGANIZE") && self.takes("PARTITION") {
                // This reads all the rest, so once is enough.
                is_reorganized = true;
                // Rows that no new list has a place for are deleted. Ranges must cover the old ones.
                self.tokens.clone().any(|token| token.is("IN")).then_some(Alteration::DropRows)
            } else {
                None
            });
        }
        Some(found)
    }

    /// What the clause that starts here does to values. It takes no token.
    fn rewrite(&self) -> Option<Alteration> {
        let (mut depth, mut tokens) = (0, self.tokens.clone());
        let verb = tokens.next()?;
        if verb.is_any(&["MODIFY", "CHANGE", "CONVERT"]) {
            return Some(Alteration::Rewrite);
        }
        if !verb.is("ADD") || tokens.take_any(NO_COLUMN) {
            return None;
        }
        tokens.take_any(&["COLUMN"]);
        if tokens.take_any(&["IF"]) {
            tokens.take_any(&["NOT"]);
        }
        while let Some(token) =
            tokens.next().filter(|token| depth > 0 || *token != Token::Symbol(','))
        {
            depth +=
                i32::from(token == Token::Symbol('(')) - i32::from(token == Token::Symbol(')'));
            if token.is_any(&["NOT", "AS", "AUTO_INCREMENT", "SERIAL", "KEY"])
                || (token.is("DEFAULT") && !tokens.take_any(&["NULL"]))
            {
                return Some(Alteration::FillColumn);
            }
        }
        None
    }
}
