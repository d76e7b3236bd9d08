//! What the stream has to ask the server, beside reading its log.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use super::events::{Event, Query, kind};
use super::scan::scan;
use crate::model::{Blocker, Fault, Position, Table, TableName};
use crate::source::driver::blocking::Waiter;
use crate::source::mysql::catalog::cascades::Cascades;
use crate::source::mysql::catalog::{access, discovery, watermarks};
use crate::source::mysql::conn::{BlockingClient, Client};
use crate::source::mysql::ddl::MARIADB;
use crate::source::mysql::ddl::definition::Definition;
use crate::source::mysql::ddl::statement::Statement;
use crate::source::mysql::position::{Coordinates, Origin};
use crate::source::mysql::values::{self, Collations, RowDecoder, TableMap};

pub(crate) type Definitions = BTreeMap<TableName, Option<Definition>>;

/// The tables, and each database's character set.
pub(crate) type Contents = (Vec<TableName>, Vec<(String, String)>);

/// Every call blocks. The fuzzer has one with no server behind it.
pub(crate) trait Catalog {
    fn is_mariadb(&self) -> bool;

    fn charset_of(&self, collation: u16) -> Option<String>;

    fn decode_text(&self, collation: u16, bytes: &[u8]) -> Result<String, Fault>;

    /// See [`TableMap::resolve`].
    fn decoder(
        &self,
        map: &TableMap,
        definition: Option<&Definition>,
    ) -> Result<Option<RowDecoder>, Fault>;

    /// Why the user may not read the table, and a position before which that was so.
    fn denial(&self, map: &TableMap) -> Result<Option<(Blocker, Position)>, Fault>;

    fn shape(&self, name: &TableName) -> Result<Option<Arc<Table>>, Fault>;

    fn cascades(&self) -> Result<Cascades, Fault>;

    /// The end of the log.
    fn head(&self) -> Result<Position, Fault>;

    /// Waits until the catalog shows all that lies before `position`.
    fn contents(&self, position: Position) -> Result<Contents, Fault>;

    fn definitions(&self, database: &str, table: Option<&str>) -> Result<Definitions, Fault>;

    fn learn_labels(
        &self,
        name: &TableName,
        definition: &mut Definition,
        doubts: &BTreeSet<(usize, usize)>,
    ) -> Result<(), Fault>;

    /// Gives `visit` each statement from `origin` on, with the start of its transaction.
    fn look_ahead(
        &self,
        origin: &Origin,
        visit: &mut dyn FnMut(Statement, &Coordinates),
    ) -> Result<(), Fault>;

    /// `None` if it starts as a statement that matters, and does not go on as one.
    fn statement(&self, query: &Query<'_>) -> Result<Option<Statement>, Fault> {
        if query.text == b"BEGIN" {
            return Ok(Some(Statement::Begin));
        }
        let (text, sql_mode) = self.text(query)?;
        Ok(Statement::read(&text, &String::from_utf8_lossy(query.database), sql_mode))
    }

    /// With the mode to read it in.
    fn text<'a>(&self, query: &Query<'a>) -> Result<(Cow<'a, str>, u64), Fault> {
        // In some character sets a backslash or a backtick can be the second byte of a character.
        let text = match query.collation.filter(|_| !query.text.is_ascii()) {
            Some(collation) => self.decode_text(collation, query.text)?.into(),
            None => String::from_utf8_lossy(query.text),
        };
        let sql_mode =
            if self.is_mariadb() { query.sql_mode | MARIADB } else { query.sql_mode & !MARIADB };
        Ok((text, sql_mode))
    }
}

pub(crate) struct ServerCatalog {
    pub client: RefCell<BlockingClient>,
    collations: Collations,
    is_mariadb: bool,
}

impl ServerCatalog {
    pub fn new(mut client: BlockingClient) -> Result<Rc<Self>, Fault> {
        let (collations, is_mariadb) = client
            .query(async |client| Ok((Collations::load(client).await?, client.is_mariadb)))?;
        Ok(Rc::new(Self { client: client.into(), collations, is_mariadb }))
    }

    fn query<T>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.client.borrow_mut().query(work)
    }
}

impl Catalog for ServerCatalog {
    fn is_mariadb(&self) -> bool {
        self.is_mariadb
    }

    fn charset_of(&self, collation: u16) -> Option<String> {
        self.collations.charset(collation.into()).map(|(name, _)| name.to_owned())
    }

    fn decode_text(&self, collation: u16, bytes: &[u8]) -> Result<String, Fault> {
        self.query(async |client| {
            values::decode_text(client, (&self.collations, collation), bytes).await
        })
    }

    fn decoder(
        &self,
        map: &TableMap,
        definition: Option<&Definition>,
    ) -> Result<Option<RowDecoder>, Fault> {
        self.query(async |client| map.resolve(client, &self.collations, definition).await)
    }

    fn denial(&self, map: &TableMap) -> Result<Option<(Blocker, Position)>, Fault> {
        self.query(async |client| {
            let low = watermarks::low(client).await?;
            let may_read = access::may_read(client, &map.name, map.width()).await?;
            Ok((!may_read).then(|| (access::blocker(client, &map.name), low)))
        })
    }

    fn shape(&self, name: &TableName) -> Result<Option<Arc<Table>>, Fault> {
        self.query(async |client| Ok(values::describe(client, name).await?.map(|it| it.table)))
    }

    fn cascades(&self) -> Result<Cascades, Fault> {
        self.query(Cascades::load)
    }

    fn head(&self) -> Result<Position, Fault> {
        self.query(async |client| Ok(watermarks::head(client).await?))
    }

    fn contents(&self, position: Position) -> Result<Contents, Fault> {
        self.query(async |client| {
            watermarks::await_visible(client, position).await?;
            Ok((discovery::visible(client).await?, values::database_charsets(client).await?))
        })
    }

    fn definitions(&self, database: &str, table: Option<&str>) -> Result<Definitions, Fault> {
        self.query(async |client| values::definitions(client, database, table).await)
    }

    fn learn_labels(
        &self,
        name: &TableName,
        definition: &mut Definition,
        doubts: &BTreeSet<(usize, usize)>,
    ) -> Result<(), Fault> {
        self.query(async |client| values::learn_labels(client, name, definition, doubts).await)
    }

    fn look_ahead(
        &self,
        origin: &Origin,
        visit: &mut dyn FnMut(Statement, &Coordinates),
    ) -> Result<(), Fault> {
        let (target, waiter) = {
            let own = self.client.borrow();
            (own.pool.target.clone(), Waiter::new(&own.waiter.runtime, &own.waiter.stop))
        };
        scan((&target, &waiter), origin, |event, start, _| {
            let inflated = (event.kind == kind::COMPRESSED_QUERY)
                .then(|| event.inflated(kind::QUERY))
                .flatten();
            let event = inflated.as_deref().map_or(*event, |body| Event {
                kind: kind::QUERY,
                body,
                ..*event
            });
            // The stream will halt at one that cannot be read.
            if let Some(query) = (event.kind == kind::QUERY && !start.is_without_effect)
                .then(|| event.query())
                .flatten()
            {
                self.statement(&query)?
                    .into_iter()
                    .for_each(|statement| visit(statement, &start.at));
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
