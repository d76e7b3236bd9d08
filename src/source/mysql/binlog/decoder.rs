//! Gathers events into transactions.
//!
//! A transaction starts with its GTID. It is one statement alone, or it runs from `BEGIN` or
//! `XA START` to a commit, a rollback or a prepare.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::ddl_effects::DdlEffects;
use super::events::{Event, Query, Start, kind};
use super::history;
use super::tables::{Mapped, Tables};
use super::transaction_buffer::{Origin, TransactionBuffer};
use crate::model::{Fault, Halt, HaltCode};
use crate::source::SpillArea;
use crate::source::mysql::ddl::statement::Statement;
use crate::source::mysql::gtid::BinlogPosition;
use crate::source::mysql::values::{self, RowsKind};

pub(crate) struct Decoder {
    pub tables: Tables,
    /// Where the stream was asked to start.
    resumed_at: BinlogPosition,
    area: SpillArea,
    file: Arc<str>,
    open: Option<Open>,
    /// The open transaction's tables, by id.
    mapped: HashMap<u64, Rc<Mapped>>,
    ended: Option<Ended>,
}

struct Open {
    start: Start,
    buffer: TransactionBuffer,
    wants_rows: bool,
    has_begun: bool,
    xa_name: Option<String>,
}

pub(crate) struct Ended {
    pub start: Start,
    pub buffer: TransactionBuffer,
    pub ending: Ending,
}

/// XA transactions go by a hash of their name, which is the application's data.
pub(crate) enum Ending {
    Commit,
    Rollback,
    Prepare(String),
    CommitPrepared(String),
    RollbackPrepared(String),
}

impl Decoder {
    pub fn new(tables: Tables, resumed_at: BinlogPosition, area: SpillArea) -> Self {
        let (file, mapped) = ("".into(), HashMap::default());
        Self { tables, resumed_at, area, file, open: None, mapped, ended: None }
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    /// To be called after each packet.
    pub fn take_ended(&mut self) -> Option<Ended> {
        self.ended.take()
    }

    pub fn accept(&mut self, event: &Event<'_>) -> Result<(), Fault> {
        self.dispatch(event).map_err(|fault| match &self.open {
            Some(open) => fault.at(format_args!("in transaction {}", open.start.gtid)),
            None => fault.at(format_args!("at {}:{}", self.file, event.offset)),
        })
    }

    fn dispatch(&mut self, event: &Event<'_>) -> Result<(), Fault> {
        let ending = match (event.kind, RowsKind::of(event.kind)) {
            (_, Some(rows)) => return self.rows(rows, event),
            (kind::TABLE_MAP, _) => {
                self.mapped.insert(values::table_id(event.body)?, self.tables.mapped(event.body)?);
                None
            }
            (kind::GTID | kind::TAGGED_GTID, _) => return Ok(self.begin(event)?),
            (kind::QUERY | kind::LOAD_QUERY, _) => self.query(event)?,
            (kind::COMMIT, _) => Some(Ending::Commit),
            (kind::XA_PREPARE, _) => {
                let name = self.open.as_mut().and_then(|open| open.xa_name.take());
                match (event.body.first(), name) {
                    (Some(0), Some(name)) => Some(Ending::Prepare(name)),
                    // It was committed in one phase.
                    (Some(1), _) => Some(Ending::Commit),
                    _ => {
                        return Err(
                            broken("an XA transaction was prepared that never began").into()
                        );
                    }
                }
            }
            (kind::ROTATE, _) => {
                self.file = event.next_file().ok_or_else(malformed)?.into();
                None
            }
            (kind::FORMAT | kind::HEARTBEAT, _) => None,
            (kind::ANONYMOUS, _) => return Err(without_gtid().into()),
            (kind::INCIDENT, _) => return Err(incident().into()),
            _ if event.is_without_rows() => None,
            (unknown, _) => {
                return Err(not_understood(&format!("an event of type {unknown}")).into());
            }
        };
        if let Some(ending) = ending {
            let Open { start, buffer, .. } = self.open.take().ok_or_else(outside)?;
            self.ended = Some(Ended { start, buffer, ending });
        }
        Ok(())
    }

    fn begin(&mut self, event: &Event<'_>) -> Result<(), Halt> {
        if self.open.is_some() || self.ended.is_some() {
            return Err(broken("a transaction began inside another"));
        }
        let (start, buffer) = (
            event.start().ok_or_else(malformed)?,
            TransactionBuffer::new(self.file.clone(), &self.area),
        );
        let wants_rows = history::wants_rows(&self.resumed_at, &start)?;
        self.open = Some(Open { start, buffer, wants_rows, has_begun: false, xa_name: None });
        self.mapped.clear();
        Ok(())
    }

    fn rows(&mut self, kind: RowsKind, event: &Event<'_>) -> Result<(), Fault> {
        let Open { start, buffer, wants_rows: true, .. } =
            self.open.as_mut().ok_or_else(outside)?
        else {
            return Ok(());
        };
        let mapped = self.mapped.get(&values::table_id(event.body)?);
        let mapped =
            mapped.ok_or_else(|| broken("rows came for a table that was never announced"))?;
        if event.checks_foreign_keys() {
            buffer.note_cascades(
                mapped.name(),
                self.tables.cascades_of_rows(mapped, kind, event.body)?,
                kind != RowsKind::Delete,
            );
        }
        if mapped.is_captured
            && let Some(blocker) = self.tables.blocker(mapped, start.gtid)?
        {
            buffer.denied.entry(mapped.name().clone()).or_insert(blocker);
        } else if mapped.is_captured || mapped.is_signal_table {
            buffer.add_rows(mapped, self.tables.decoder(mapped)?, event)?;
        }
        Ok(())
    }

    fn query(&mut self, event: &Event<'_>) -> Result<Option<Ending>, Fault> {
        let query = event.query().ok_or_else(malformed)?;
        let statement = self.statement(&query)?;
        let open = self.open.as_mut().ok_or_else(outside)?;
        if !open.has_begun {
            let (server_id, offset) = (event.server_id, event.offset);
            open.buffer.origin = Origin { thread: Some(query.thread), server_id, offset };
        }
        match statement {
            Statement::Begin => open.has_begun = true,
            Statement::XaStart(name) => (open.has_begun, open.xa_name) = (true, Some(hash(&name))),
            Statement::Commit => return Ok(Some(Ending::Commit)),
            Statement::Rollback => return Ok(Some(Ending::Rollback)),
            Statement::XaCommit(name) => return Ok(Some(Ending::CommitPrepared(hash(&name)))),
            Statement::XaRollback(name) => return Ok(Some(Ending::RollbackPrepared(hash(&name)))),
            Statement::Savepoint(name) => open.buffer.set_savepoint(&name)?,
            Statement::RollbackTo(name) => {
                if !open.buffer.roll_back_to(&name)? {
                    return Err(not_understood("a rollback to an unknown savepoint").into());
                }
            }
            Statement::Other if open.has_begun => {
                return Err(not_understood("a statement inside a transaction").into());
            }
            other => {
                let text = |name| String::from_utf8_lossy(name).into_owned();
                let used = query.databases_used.map(|used| used.into_iter().map(text).collect());
                DdlEffects { tables: &mut self.tables, buffer: &mut open.buffer }
                    .of(other, used)?;
            }
        }
        Ok((!open.has_begun).then_some(Ending::Commit))
    }

    fn statement(&mut self, query: &Query<'_>) -> Result<Statement, Fault> {
        if query.text == b"BEGIN" {
            return Ok(Statement::Begin);
        }
        // In some character sets a backslash or a backtick can be the second byte of a character.
        let text = match query.collation.filter(|_| !query.text.is_ascii()) {
            Some(collation) => (self.tables.catalog)
                .query(async |client| values::decode_text(client, collation, query.text).await)?
                .into(),
            None => String::from_utf8_lossy(query.text),
        };
        let database = String::from_utf8_lossy(query.database);
        let statement = Statement::read(&text, &database, query.sql_mode);
        Ok(statement.ok_or_else(|| not_understood("a statement"))?)
    }
}

fn hash(xa_name: &str) -> String {
    Sha256::digest(xa_name).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

fn not_understood(what: &str) -> Halt {
    Halt::new(
        HaltCode::UnknownEvent,
        format!("the binlog has {what} that could change rows, and that this release cannot read"),
        "use a release of rowferry that knows this server, with log_bin_use_v1_row_events off; \
         otherwise start afresh with `rowferry reset FILE`",
    )
}

fn incident() -> Halt {
    Halt::new(
        HaltCode::BinlogDamaged,
        "the server has marked its binlog as lacking changes that it made",
        "see the server's log for the cause, then start afresh with `rowferry reset FILE`",
    )
}

fn without_gtid() -> Halt {
    Halt::new(
        HaltCode::SourceSettings,
        "the binlog has a transaction with no GTID",
        "keep gtid_mode ON, and start afresh with `rowferry reset FILE`",
    )
}

fn broken(what: &str) -> Halt {
    let remedy = "connect to the database directly rather than through a proxy, then start again";
    Halt::new(HaltCode::Protocol, what, remedy)
}

fn malformed() -> Halt {
    broken("an event is malformed")
}

fn outside() -> Halt {
    broken("part of a transaction came with no GTID before it")
}
