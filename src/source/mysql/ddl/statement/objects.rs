//! `CREATE`, `ALTER` and `DROP`, of tables, sequences, indexes and databases.

use super::super::definition::{Edit, Form};
use super::{Alteration, Body, Creation, Reader, Statement};

const DATABASE: &[&str] = &["DATABASE", "SCHEMA"];

impl Reader<'_> {
    pub(super) fn create(&mut self) -> Option<Statement> {
        let replaces = self.takes_all(&["OR", "REPLACE"]);
        let is_unique = self.takes("UNIQUE");
        self.skip(&["FULLTEXT", "SPATIAL", "VECTOR"]);
        let object = self.tokens.next()?;
        let creation = match self.condition() {
            true => Creation::UnlessExists,
            false if replaces => Creation::Replacing,
            false => Creation::New,
        };
        Some(if object.is("TEMPORARY") {
            Statement::Harmless
        } else if object.is("TABLE") {
            Statement::Create { table: self.table()?, creation, body: self.body() }
        } else if object.is("SEQUENCE") {
            let body = Some(Body::Edits(vec![Edit::Form(Form::Sequence)]));
            Statement::Create { table: self.table()?, creation, body }
        } else if object.is_any(DATABASE) {
            let name = self.name()?;
            self.database_options(name, Some(creation))?
        } else if object.is("INDEX") {
            let name = self.name()?;
            self.tokens.find(|token| token.is("ON"))?;
            let (table, is_conditional) = (self.table()?, creation == Creation::UnlessExists);
            let dropped = replaces.then(|| Edit::DropIndex(name.clone()));
            let added =
                self.index(name, is_unique).map(|index| Edit::AddIndex { index, is_conditional });
            Statement::Index(table, added.map(|added| dropped.into_iter().chain([added]).collect()))
        } else {
            Statement::Other
        })
    }

    pub(super) fn alter(&mut self) -> Option<Statement> {
        self.takes("ONLINE");
        // It deletes the rows that a new unique index would refuse.
        let ignores = self.takes("IGNORE");
        self.takes("ONLINE");
        Some(if self.takes("TABLE") {
            self.condition();
            let table = self.table()?;
            self.skip_wait();
            let (edits, mut alterations) = (self.clone().edits(), self.alterations()?);
            alterations.extend(ignores.then_some(Alteration::Rewrite));
            Statement::Alter(table, alterations, edits)
        } else if self.tokens.take_any(DATABASE) {
            let is_named = !self.tokens.peek()?.is_any(&[
                "DEFAULT",
                "CHARACTER",
                "CHAR",
                "CHARSET",
                "COLLATE",
            ]);
            let name = if is_named { self.name()? } else { self.database.to_owned() };
            self.database_options(name, None)?
        } else {
            Statement::Other
        })
    }

    pub(super) fn drop(&mut self) -> Option<Statement> {
        let object = self.tokens.next()?;
        self.condition();
        Some(if object.is("TEMPORARY") {
            Statement::Harmless
        } else if object.is_any(&["TABLE", "TABLES", "SEQUENCE"]) {
            Statement::Drop(self.list(Self::table)?)
        } else if object.is_any(DATABASE) {
            Statement::DropDatabase(self.name()?)
        } else if object.is("INDEX") {
            let name = self.name()?;
            let table = self.takes("ON").then(|| self.table())??;
            Statement::Index(table, Some(vec![Edit::DropIndex(name)]))
        } else {
            Statement::Other
        })
    }

    fn database_options(&mut self, name: String, creation: Option<Creation>) -> Option<Statement> {
        let mut options = Vec::new();
        self.options(&mut options)?;
        Some(Statement::Database { name, creation, options })
    }
}
